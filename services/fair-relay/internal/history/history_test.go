package history

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/figures"
	"github.com/fairway/fairway/services/fair-relay/internal/rules"
)

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

const (
	own  = relayv1.Cause_CAUSE_OWN_BACKLOG
	busy = relayv1.Cause_CAUSE_BUSY_CONSUMER
	rule = relayv1.Cause_CAUSE_RULE
)

func waiting(name string, seconds float64, cause relayv1.Cause) figures.Wait {
	return figures.Wait{
		Name: name, Tenant: name, Seconds: seconds, Cause: cause, Backlog: 10, UnderShare: cause == busy,
	}
}

// record returns the interval with that number, of one look.
func record(r *Recorder, number int, waits ...figures.Wait) *storagev1.HistoryInterval {
	start := noon.Add(time.Duration(number) * Interval)
	r.Look(start, &figures.Waits{Producers: waits}, Coverage{Partitions: 1, Covered: 1})
	return r.Finish(start, roomFor(2))
}

func ask(name *string, intervals int, stored ...*storagev1.HistoryInterval) *relayv1.GetHistoryResponse {
	answer := NewAnswer(noon, noon.Add(time.Duration(intervals)*Interval), name)
	for _, in := range stored {
		answer.Add(in)
	}
	return answer.Finish()
}

func TestWhoeverIsLeftOutHasABoundAndVictimsArentCrowdedOut(t *testing.T) {
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		waits := []figures.Wait{waiting("acme", 44, busy)}
		for i := range 500 + rng.IntN(5000) {
			name := fmt.Sprintf("%0*d", rng.IntN(60), i)
			waits = append(waits, waiting(name, 100+1000*rng.Float64(), own))
			waits[i+1].Tenant = fmt.Sprint("tenant", i%300)
		}
		in := record(&Recorder{}, 0, append([]figures.Wait(nil), waits...)...)
		require.LessOrEqual(t, proto.Size(in), roomFor(2)+10)
		assert.Contains(t, ask(new("acme"), 1, in).GetVerdict(),
			`"acme" waited up to 44s, because the consumers were busy`)
		for _, w := range waits[1:100] {
			if h := ask(&w.Name, 1, in); h.GetFound() {
				assert.InEpsilon(t, w.Seconds, h.GetSpells()[0].GetWaitSeconds(), 1e-6)
			} else {
				assert.Contains(t, h.GetVerdict(), "it may have waited up to")
				assert.GreaterOrEqual(t, in.GetUnlistedSeconds(), float32(w.Seconds))
			}
		}
	}
}

func TestAShortPauseIsNoExcuseForALongBacklog(t *testing.T) {
	var r Recorder
	h := ask(new("big"), 3,
		record(&r, 0, waiting("big", 600, own)), record(&r, 1, waiting("big", 610, rule)),
		record(&r, 2, waiting("big", 620, own)))
	require.Len(t, h.GetSpells(), 2)
	assert.Contains(t, h.GetVerdict(), "10m20s, because it had sent more than its share")
}

func TestReplicasAddUpAndARepeatedRecordDoesnt(t *testing.T) {
	first, second := record(&Recorder{}, 0, waiting("a", 5, own)), record(&Recorder{}, 0, waiting("a", 7, own))
	second.Replica = 2
	h := ask(new("a"), 1, first, second, second)
	require.Len(t, h.GetSpells(), 1)
	assert.EqualValues(t, 20, h.GetSpells()[0].GetBacklog())
	assert.EqualValues(t, 20, h.GetPoints()[0].GetBacklog())
	assert.InDelta(t, 7, h.GetPoints()[0].GetOwnWaitSeconds(), 0)
}

func TestATimeWithoutFiguresIsntCalledGood(t *testing.T) {
	var r Recorder
	assert.Equal(t, `No producer or tenant called "a" waited as long as 2s.`,
		ask(new("a"), 1, record(&r, 0, waiting("a", 1, busy))).GetVerdict())
	assert.Contains(t, ask(new("a"), 4, record(&r, 0), record(&r, 3)).GetVerdict(),
		"For up to 20s of that time no replica")
	assert.Contains(t, ask(new("a"), 4).GetVerdict(), "There are no figures")
}

func TestRuleChangesAreToldOnce(t *testing.T) {
	entry := func(r *relayv1.Rule) *relayv1.RuleEntry {
		r.Selector = &relayv1.Rule_OfTenant{OfTenant: "acme"}
		return &relayv1.RuleEntry{Rule: r, Origin: rules.Live, ChangedAt: timestamppb.New(noon), ChangedBy: "ops"}
	}
	none, some := rules.NewSet(nil, ""), rules.NewSet([]*relayv1.RuleEntry{
		entry(&relayv1.Rule{Weight: new(2.0)}),
		entry(&relayv1.Rule{Paused: new(true), ExpiresAt: timestamppb.New(noon.Add(30 * time.Second))}),
	}, "")
	var all events
	for _, skew := range []time.Duration{0, time.Second} {
		all.add(ruleChanges(noon.Add(skew), none, some)...)
		all.add(ruleChanges(noon.Add(time.Minute+skew), some, none)...)
	}
	var texts []string
	for _, e := range all.finish() {
		texts = append(texts, e.GetText())
	}
	assert.ElementsMatch(t, []string{
		`tenant "acme" got weight=2, by ops`, `tenant "acme" got paused=true for 30s, by ops`,
		`the time was up for paused=true of tenant "acme"`, `tenant "acme" no longer has weight=2`,
	}, texts)
}

func TestFormat1StillOpens(t *testing.T) {
	sample, err := os.ReadFile("testdata/format1.bin")
	require.NoError(t, err)
	in := &storagev1.HistoryInterval{}
	require.NoError(t, storagev1.Unmarshal(sample, Format, in))
	h := ask(new("acme"), 1, in)
	assert.Equal(t, `"acme" waited up to 44s, because a rule held it (paused).`, h.GetVerdict())
	assert.Len(t, h.GetSpells(), 2)
	assert.Len(t, h.GetEvents(), 2)
	assert.EqualValues(t, 20, h.GetPoints()[0].GetBacklog())
}

// BenchmarkAFullDay answers from as much as the topic can hold.
func BenchmarkAFullDay(b *testing.B) {
	rng, intervals := rand.New(rand.NewPCG(1, 0)), int(day/Interval)
	var stored [][]byte
	for i := range 2 * intervals {
		var waits []figures.Wait
		for j := range 200 {
			waits = append(waits, waiting(fmt.Sprint("customer-", 500*j+rng.IntN(500)), 2+100*rng.Float64(), own))
		}
		in := record(&Recorder{}, i/2, waits...)
		in.Replica = uint64(i % 2)
		value, _ := proto.Marshal(in)
		stored = append(stored, value)
	}
	for b.Loop() {
		answer := NewAnswer(noon, noon.Add(day), new("customer-7"))
		for _, value := range stored {
			in := &storagev1.HistoryInterval{}
			require.NoError(b, proto.Unmarshal(value, in))
			answer.Add(in)
		}
		require.True(b, answer.Finish().GetFound())
	}
}
