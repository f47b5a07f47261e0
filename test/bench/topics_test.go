package bench

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/rig"
)

var manyTopics = flag.Int("topics", 2000, "the larger number of topics in BenchmarkTopicsGrowth")

// createTopics returns the rigs of so many more sources, whose names begin with that of the rig's own and a dash.
func createTopics(b *testing.B, r *rig.Rig, n int, partitions int32) (all []*rig.Rig) {
	for i := range n {
		all = append(all, r.Sibling(fmt.Sprint("-", i)))
		_, err := r.Admin.CreateTopic(b.Context(), partitions, 1, nil, all[i].Source)
		require.NoError(b, err)
	}
	b.Cleanup(func() {
		topics, _ := r.Admin.ListTopics(context.Background())
		for name := range topics {
			if strings.Contains(name, r.Source+"-") {
				_, _ = r.Admin.DeleteTopic(context.Background(), name)
			}
		}
	})
	return all
}

func BenchmarkTopicsOneShare(b *testing.B) {
	const partitions = 4
	r := setup(b, 1)
	topics := createTopics(b, r, 3, partitions)
	startOn(r, 3*partitions, r.Source+"-*")
	var tally rig.Tally
	topics[0].Consume(rig.ConsumerOptions{Rate: 200, Unchecked: true, Handle: tally.Handle, Also: topics[1:]})
	time.Sleep(5 * sec)
	fill(r, 80_000, func(i int) *kgo.Record {
		return topics[i%4%3].Record([]string{"three", "three", "three", "one"}[i%4], int32(i/4%partitions))
	})
	time.Sleep(60 * sec)
	counts := tally.Of("one", "three")
	share := 100 * float64(counts[0]) / float64(counts[0]+counts[1])
	judge(b, "share of the tenant that floods one topic, beside one that floods three", fmt.Sprintf("%.1f%%", share),
		"45 to 55%", 45 <= share && share <= 55)
}

// needs is what a replica needs.
type needs struct {
	connections        int
	transactions, cpu  float64 // a second
	peak               float64
	start, takeOverAll time.Duration
}

// measureNeeds has two replicas serve topics, the first of which have a backlog on every partition.
// Then it kills one. The peak is that of the other, with all the partitions.
func measureNeeds(b *testing.B, topics, busy int, partitions int32) (f needs) {
	const warmUp, measured = 15 * sec, 20 * sec
	r := setup(b, 1)
	all := createTopics(b, r, topics, partitions)
	for _, topic := range all[:busy] {
		topic.SendEach(240_000/busy, func(i int) *kgo.Record {
			return topic.Record(fmt.Sprint("p", i/int(partitions)%3), int32(i)%partitions)
		})
	}
	began := time.Now()
	relays := startOn(r, topics*int(partitions), r.Source+"-*")
	f.start = time.Since(began)
	consumer := all[0].Consume(rig.ConsumerOptions{Rate: consumerRate, Also: all[1:]})
	r.Until("records flow", func() bool { return consumer.Count() > 0 })
	time.Sleep(warmUp)

	const commits = "fairway_transaction_seconds_count"
	stays := relays[0]
	transactions, cpu := stays.Metric(commits), cpuSeconds(b, stays.Pid())
	began = time.Now()
	time.Sleep(measured)
	f.transactions = (stays.Metric(commits) - transactions) / time.Since(began).Seconds()
	f.cpu = (cpuSeconds(b, stays.Pid()) - cpu) / time.Since(began).Seconds()
	files, err := process(b, stays.Pid()).FileDescriptorTargets()
	require.NoError(b, err)
	f.connections = strings.Count(strings.Join(files, " "), "socket:")

	began = time.Now()
	relays[1].Kill()
	awaitShares(r, topics*int(partitions), stays)
	f.takeOverAll = time.Since(began)
	consumer.Hurry(true)
	for _, topic := range all[:busy] {
		topic.Drain()
	}
	f.peak = peakMiB(b, stays.Pid())
	stays.Stop()
	report(b, fmt.Sprintf("%d topics of %d", topics, partitions), fmt.Sprintf(
		"%d sockets, %.0f transactions a second, %.2f cores, %.0f MiB, first start %s, takeover %s",
		f.connections, f.transactions, f.cpu, f.peak, seconds(f.start), seconds(f.takeOverAll)))
	return f
}

// The one topic has as many busy partitions as the twenty.
func BenchmarkTopicsTwoHundred(b *testing.B) {
	one, many := measureNeeds(b, 1, 1, 120), measureNeeds(b, 200, 20, 6)
	judge(b, "sockets, beyond those with one topic", fmt.Sprint(many.connections-one.connections), "none",
		many.connections <= one.connections)
	judge(b, "transactions, over those with one topic", fmt.Sprintf("%.2f", many.transactions/one.transactions),
		"1 or less", many.transactions <= one.transactions)
	judge(b, "peak MiB", fmt.Sprintf("%.0f", many.peak), "under 512", many.peak < 512)
	atMost(b, "from kill -9 until the other replica is at work on all", many.takeOverAll, 30*sec)
}

// Each topic has one partition, since one broker has three for it: of the source, the target and the ledger.
func BenchmarkTopicsGrowth(b *testing.B) {
	const factor = 10
	few, many := measureNeeds(b, *manyTopics/factor, 20, 1), measureNeeds(b, *manyTopics, 20, 1)
	grows := func(name string, ratio float64) {
		judge(b, name+" of ten times the topics", fmt.Sprintf("%.1f times", ratio), "10 or less", ratio <= factor)
	}
	grows("memory", many.peak/few.peak)
	grows("CPU", many.cpu/few.cpu)
	grows("first start", many.start.Seconds()/few.start.Seconds())
	grows("takeover", many.takeOverAll.Seconds()/few.takeOverAll.Seconds())
}
