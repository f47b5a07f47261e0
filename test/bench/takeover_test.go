package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/rig"
)

// Each figure runs from kill -9 to the arrival of a thin record that is sent right after it.
// BenchmarkRuntimeLargeSegments has takeovers with long ledgers.
func BenchmarkFairnessAfterAKill(b *testing.B) {
	r := setup(b, 1)
	// With a ledger chunk to each producer and turns of one record, every transaction changes hundreds of chunks.
	r.SendEach(2*million, func(i int) *kgo.Record { return r.Record(fmt.Sprint("fat", i/4000), 0) })
	th := newThin(r)
	const turn = "scheduler.pageRecords=1"
	owner := r.Relay(turn).AwaitWorking(1)
	consumer := r.Consume(rig.ConsumerOptions{Rate: 8000, Handle: th.handle})

	measure := func(figure string, recovery func()) {
		before := consumer.Count()
		r.Until("the relay has settled down", func() bool { return consumer.Count() > before+30_000 })
		killed := time.Now()
		owner.Kill()
		recovery()
		sent := time.Since(killed)
		atMost(b, figure, sent+th.probe(0), 15*sec)
	}
	measure("restarted with its spool", func() { owner.Start() })
	measure("restarted without it", func() { owner.LoseDisk(); owner.Start() })
	r.Relay(turn).AwaitLog("joined the group")
	measure("taken by another", func() {})
	report(b, "records left in the backlog", fmt.Sprint(r.Checker.Pending()))
	requireSound(b, r)
}
