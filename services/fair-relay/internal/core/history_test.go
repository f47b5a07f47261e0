//go:build !race

package core_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/figures"
	"github.com/fairway/fairway/services/fair-relay/internal/history"
)

// A past is a world whose replicas keep a history, and in which a flood runs beside small producers.
type past struct {
	*world
	began     time.Time
	intervals []*storagev1.HistoryInterval
}

func newPast(seed uint64) *past {
	w := &past{world: newWorld(defaults(), 6, 1+int(seed%2), seed)}
	w.Groups[0].Start([]client{spring, java.Quickly(), java}[seed%3], 1)
	w.setRules()
	w.began = w.Clock().Truncate(history.Interval)
	for i, replica := range w.Replicas {
		var recorder history.Recorder
		var waits figures.Waits
		start := w.began
		w.Every(func() float64 { return 2.5 }, func() {
			replica.Waits(w.Clock(), &waits)
			recorder.Look(w.Clock(), &waits, history.Coverage{Partitions: 6, Covered: int32(6 / len(w.Replicas))})
			if w.Clock().Sub(start) >= history.Interval {
				in := recorder.Finish(start, 4000)
				in.Replica, start = uint64(i), start.Add(history.Interval)
				w.intervals = append(w.intervals, in)
			}
		})
	}
	w.trickle(5, 10*ms)
	w.Run(40)
	w.dump(job{Producer: "big", Cost: 10 * ms}, 60_000)
	w.Run(40)
	return w
}

func (w *past) ask(name *string) *relayv1.GetHistoryResponse {
	answer := history.NewAnswer(w.began, w.Clock().Add(-2*history.Interval), name)
	for _, in := range w.intervals {
		answer.Add(in)
	}
	return answer.Finish()
}

// realWait is the longest of a producer's small jobs.
func (w *past) realWait(producer string) (seconds float64) {
	for _, j := range w.small {
		if j.Producer == producer {
			seconds = max(seconds, j.Started-j.Sent)
		}
	}
	return seconds
}

// requireTold wants every long spell of a name to have one cause, and the longest to be about as long as it really was.
func requireTold(t *testing.T, h *relayv1.GetHistoryResponse, cause relayv1.Cause, seconds float64) {
	require.True(t, h.GetFound(), h.GetVerdict())
	longest := 0.0
	for _, s := range h.GetSpells() {
		if longest = max(longest, s.GetWaitSeconds()); s.GetWaitSeconds() > seconds/2 {
			assert.Equal(t, cause, s.GetCause(), "%v", s)
		}
	}
	assert.InEpsilon(t, seconds, longest, 0.2, h.GetVerdict())
}

func eachPast(t *testing.T, test func(t *testing.T, w *past)) {
	for seed := range 3 * *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, newPast(seed)) })
	}
}

func TestTheHistoryTellsOfAPause(t *testing.T) {
	eachPast(t, func(t *testing.T, w *past) {
		seconds := 20 + 60*w.Rng.Float64()
		w.setRules(&relayv1.Rule{Selector: &relayv1.Rule_OfTenant{OfTenant: "acme"}, Paused: new(true)})
		w.sendSmall("acme/web", 1+w.Rng.IntN(200), 10*ms)
		w.Run(seconds)
		w.setRules()
		w.Run(60)
		for _, name := range []string{"acme", "acme/web"} {
			requireTold(t, w.ask(&name), relayv1.Cause_CAUSE_RULE, w.realWait("acme/web"))
		}
	})
}

func TestTheHistoryTellsOfAStallThoughTheRecordsWereInTheTarget(t *testing.T) {
	eachPast(t, func(t *testing.T, w *past) {
		w.sendSmall("hog", 1, 2*(20+30*w.Rng.Float64()))
		w.Run(1)
		w.sendSmall("acme", 3, 10*ms)
		w.Run(220)
		requireTold(t, w.ask(new("acme")), relayv1.Cause_CAUSE_STALLED_CONSUMER, w.realWait("acme"))
	})
}

func TestTheHistoryBlamesAFloodOnItself(t *testing.T) {
	eachPast(t, func(t *testing.T, w *past) {
		w.Run(100)
		h := w.ask(nil)
		assert.Contains(t, h.GetVerdict(), `producer "big" waited longest`)
		require.Len(t, h.GetEvents(), 1)
		assert.Regexp(t, `^producer "big" flooded for .*, with up to (59|60),\d+ records waiting$`,
			h.GetEvents()[0].GetText())

		big := w.ask(new("big"))
		requireTold(t, big, relayv1.Cause_CAUSE_OWN_BACKLOG, big.GetTo().AsTime().Sub(w.Clock()).Seconds()+140)
		assert.InDelta(t, 0.95, big.GetPoints()[len(big.GetPoints())-1].GetOwnTimeShare(), 0.05)
		for _, s := range h.GetSpells() {
			if s.GetName() != "big" {
				assert.Equal(t, relayv1.Cause_CAUSE_BUSY_CONSUMER, s.GetCause(), "%v", s)
				assert.Less(t, s.GetWaitSeconds(), 2*w.realWait(s.GetName())+history.Noteworthy, "%v", s)
			}
		}
	})
}
