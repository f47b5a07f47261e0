package integration

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/rig"
)

// sendSteadily sends so many records a second, each of the producer that name returns, until the test ends.
func sendSteadily(t *testing.T, r *rig.Rig, perSecond int, name func() string) {
	ctx, cancel := context.WithCancel(r.Context())
	var sending sync.WaitGroup
	t.Cleanup(func() { cancel(); sending.Wait() })
	sending.Go(func() {
		for sent, began := 0, time.Now(); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			for ; sent < int(time.Since(began).Seconds()*float64(perSecond)); sent++ {
				r.Client.Produce(ctx, r.Record(name(), int32(sent%2)), nil)
			}
		}
	})
}

// secondsShown reads a time such as "21 s" or "2 min" from the page.
func (o operator) secondsShown(selector string) (seconds float64, shown bool) {
	text := strings.NewReplacer(" min", "m", " s", "s").Replace(o.text(selector))
	d, err := time.ParseDuration(text)
	return d.Seconds(), err == nil
}

// A witness is what the consumer really did.
type witness struct {
	mu        sync.Mutex // the test holds it to freeze the consumer
	dumped    int
	lastDump  time.Time
	worstWait time.Duration // of the small producers
}

func (w *witness) handle(record *kgo.Record) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if name := rig.ProducerOf(record); name == "dump" {
		w.dumped, w.lastDump = w.dumped+1, time.Now()
	} else if strings.HasPrefix(name, "small") {
		w.worstWait = max(w.worstWait, time.Since(record.Timestamp))
	}
}

func (w *witness) look() (dumped int, lastDump time.Time, worstWait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.dumped, w.lastDump, w.worstWait
}

// 44 steady producers take half of the consumer.
func TestThePagesHeadlinesAreWhatTheConsumerDid(t *testing.T) {
	needsRealServers(t)
	const rate, dump, lastStretch = 60, 1500, 10 * time.Second
	r := setup(t, 2)
	relay, w := r.Relay().AwaitWorking(2), &witness{}
	consumer := r.Consume(rig.ConsumerOptions{Rate: rate, Unchecked: true, Handle: w.handle})
	sendSteadily(t, r, rate/2, func() string { return fmt.Sprint("small-", rand.N(44)) })
	o := operator{window: openWindow(startBrowser(t), t, desktop, relay.Address), t: t}
	r.Until("records flow", func() bool { return consumer.Count() > 3*rate })

	spread(r, "dump", 2, dump)
	promises := map[time.Time]float64{}
	r.Until("the dump is done", func() bool {
		o.watches(1)
		if seconds, shown := o.secondsShown("#clear .value"); shown {
			promises[time.Now()] = seconds
		}
		dumped, _, _ := w.look()
		return dumped == dump
	})
	var misses []float64
	_, end, _ := w.look()
	for at, seconds := range promises {
		if left := end.Sub(at); left > lastStretch && left < dump/(rate/2)*time.Second-5*time.Second {
			misses = append(misses, math.Abs(seconds/left.Seconds()-1))
		}
	}
	slices.Sort(misses)
	t.Logf(`"Clear in" was off by %.2f`, misses)
	require.GreaterOrEqual(t, len(misses), 5)
	assert.LessOrEqual(t, misses[len(misses)*9/10], 0.25)

	sendSteadily(t, r, rate, func() string { return "flood" })
	o.sees("#flood", "flood")
	for range 10 {
		o.watches(1)
		assert.Regexp(t, "not clearing|unknown", o.text("#clear .value"))
		assert.Contains(t, o.text("#under-share .detail"), "small-")
		if seconds, shown := o.secondsShown("#under-share .value"); shown {
			_, _, worst := w.look()
			assert.Less(t, seconds, 2*worst.Seconds()+0.5)
		}
	}
	o.sees("#problems", "isn't clearing")

	w.mu.Lock()
	defer w.mu.Unlock()
	o.sees("#problems", r.Workers)
	o.sees("#under-share .value", "unknown")
	o.hadNoMishap()
}
