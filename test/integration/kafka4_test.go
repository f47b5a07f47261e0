package integration

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/proc"
	"github.com/fairway/fairway/test/realkafka"
	"github.com/fairway/fairway/test/rig"
)

// A shareGroup is the members of the share group Workers, and what they have been given. Kafka hands records out in
// any order, and again if a lease runs out, so the checker sees them afterwards, as they lie in the target.
type shareGroup struct {
	*rig.Rig
	mu  sync.Mutex
	got map[place]*kgo.Record
}

type place struct {
	partition int32
	offset    int64
}

func newShareGroup(r *rig.Rig, partitions int32) *shareGroup {
	r.Share = true
	r.Create(r.Target, partitions)
	return &shareGroup{Rig: r, got: map[place]*kgo.Record{}}
}

// join starts members, which acknowledge a poll's records once work has returned.
func (g *shareGroup) join(members int, work func([]*kgo.Record)) {
	ctx, cancel := context.WithCancel(g.Context())
	var polling sync.WaitGroup
	for range members {
		client := g.NewClient(kgo.ConsumeTopics(g.Target), kgo.ShareGroup(g.Workers),
			kgo.FetchMaxWait(100*time.Millisecond))
		polling.Go(func() {
			for ctx.Err() == nil {
				polled := client.PollFetches(ctx)
				work(polled.Records())
				polled.EachRecord(g.note)
			}
		})
	}
	g.T.Cleanup(func() {
		cancel()
		polling.Wait()
	})
	g.AwaitShareMembers(members)
}

func (g *shareGroup) note(record *kgo.Record) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.got[place{partition: record.Partition, offset: record.Offset}] = record
}

// drain waits for every record that has been sent, and has them checked.
func (g *shareGroup) drain() {
	var got []*kgo.Record
	g.Until("the members have had every record", func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		got = slices.Collect(maps.Values(g.got))
		return len(got) >= g.Checker.Pending()
	})
	slices.SortFunc(got, func(a, b *kgo.Record) int { return cmp.Compare(a.Offset, b.Offset) })
	for _, record := range got {
		g.Checker.Saw(record)
	}
	g.Drain()
}

func TestAShareGroupMissesNothingAndGetsNoAbortedRecord(t *testing.T) {
	needsRealServers(t)
	t.Parallel()
	for name, joinsFirst := range map[string]bool{"it joins after the relay": false, "it is there before": true} {
		t.Run(name, func(t *testing.T) {
			r := setup(t, 2)
			group, noWork := newShareGroup(r, 2), func([]*kgo.Record) {}
			for partition := range int32(2) {
				r.Send("p", partition, 300)
			}
			if joinsFirst {
				group.join(1, noWork)
			}
			relay := r.Relay(rig.Steerable).AwaitWorking(2)
			if !joinsFirst {
				r.Until("a first window is in the target", func() bool {
					return relay.Metric("fairway_records_out_total") > 0
				})
				group.join(1, noWork)
			}

			// Such records are what a replica leaves when it is killed.
			aborter := r.NewClient(kgo.TransactionalID(r.Target), kgo.DefaultProduceTopic(r.Target))
			require.NoError(t, aborter.BeginTransaction())
			require.NoError(t, aborter.ProduceSync(t.Context(), &kgo.Record{Value: []byte("aborted")}).FirstErr())
			require.NoError(t, aborter.EndTransaction(t.Context(), kgo.TryAbort))
			r.Send("p", 0, 10)
			group.drain()
			r.Until("the companion has no lag", func() bool { return r.Lag(r.Workers+".backlog", r.Source) == 0 })

			out, code := relay.Doctor()
			assert.Zero(t, code, out)
			assert.Regexp(t, `(?m)^ok +consumers `, out)
			r.Share = false
			out, _ = r.NewRelay().Doctor()
			assert.Regexp(t, `fault +consumers .*move it from target.consumerGroups to target.shareGroups`, out)
		})
	}
}

// Members finish in any order, so the other producer's acknowledgements mustn't be taken for the capped one's.
func TestACapOnUncommittedRecordsHoldsForAShareGroup(t *testing.T) {
	needsRealServers(t)
	const members, most, slowJob = 4, 1, time.Second
	r := setup(t, 1)
	group := newShareGroup(r, 1)
	var mu sync.Mutex
	var atWork, highest int
	change := func(by int) {
		mu.Lock()
		defer mu.Unlock()
		atWork += by
		highest = max(highest, atWork)
	}
	group.join(members, func(records []*kgo.Record) {
		capped := slices.DeleteFunc(records, func(record *kgo.Record) bool { return rig.ProducerOf(record) == "free" })
		change(len(capped))
		time.Sleep(slowJob * time.Duration(len(capped)))
		change(-len(capped))
	})
	r.Relay(fmt.Sprintf("rules=[{producer: capped, maxUncommitted: %d}, {producer: free, maxRecords: 40}]", most)).
		AwaitWorking(1)
	r.Send("free", 0, 160)
	r.Send("capped", 0, 8) // the last of these go when nothing else does
	group.drain()
	mu.Lock()
	defer mu.Unlock()
	assert.Equal(t, most, highest)
}

func TestAConsumerGroupIsNotTakenForAShareGroup(t *testing.T) {
	needsRealServers(t)
	r := setup(t, 1)
	r.Commit(r.Workers, r.Source, 0, 0)
	r.Share = true
	r.Relay().AwaitLog("a group of another kind has that name")
}

func TestAStreamsGroupIsFedFromItsFirstStart(t *testing.T) {
	needsRealServers(t)
	const records, partitions = 100, 2
	r := setup(t, partitions)
	r.Create(r.Target, partitions)
	r.SendEach(records, func(i int) *kgo.Record {
		return r.Record("p", int32(i%partitions), func(record *kgo.Record) { record.Value = fmt.Append(nil, i) })
	})
	dir := t.TempDir()
	cmd, err := realkafka.Application(t.Context(), "testdata/StreamsPrint.java", dir,
		strings.Join(brokers, ","), r.Workers, r.Target, dir)
	require.NoError(t, err)
	app, err := proc.Start(cmd, filepath.Join(dir, "log"))
	require.NoError(t, err)
	t.Cleanup(app.Kill)
	r.Until("the application runs", func() bool { return strings.Contains(app.Log(), "RUNNING") })

	relay := r.Relay()
	r.Until("it has had every record", func() bool { return strings.Count(app.Log(), "got ") == records })
	consumers := relay.Overview().GetStatus().GetConsumers()
	require.Len(t, consumers, 1)
	assert.NotEmpty(t, consumers[0].GetMember())
}
