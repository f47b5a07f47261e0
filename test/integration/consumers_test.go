package integration

import (
	"context"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/proc"
	"github.com/fairway/fairway/test/realkafka"
	"github.com/fairway/fairway/test/rig"
)

const (
	uncommitted = "fairway_relay_pacer_uncommitted_records"
	// firstWindow is how many records of a dump go to a group that has never committed.
	firstWindow = 4
)

func TestAGroupGetsExactlyWhatItHadNotRead(t *testing.T) {
	r := setup(t, 2)
	send := func() { r.SendEach(1000, func(i int) *kgo.Record { return r.Record("p", int32(i%2)) }) }
	send()
	before := r.Consume(rig.ConsumerOptions{Topic: r.Source})
	r.Until("the first half is read", func() bool { return before.Count() == 1000 })

	relay := r.Relay()
	relay.AwaitMetric(2, "fairway_partition_state", `state="awaiting_consumers"`)
	relay.AwaitLog("still reads the source")
	before.Stop()
	send()

	// The consumer comes late and starts at the end, as Java's does by default.
	relay.AwaitMetric(1000, "fairway_records_in_total")
	r.Until("records are released", func() bool { return relay.Metric("fairway_records_out_total") >= firstWindow })
	after := r.Consume(rig.ConsumerOptions{Options: []kgo.Opt{kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd())}})
	r.Drain()
	assert.Equal(t, 1000, after.Count())
}

func TestAConsumerThatWaitsForTheTargetMissesNothing(t *testing.T) {
	r := setup(t, 1)
	r.Send("p", 0, 500)
	r.Create(r.Source+".other", 1)
	assigned := make(chan struct{}, 10)
	r.Consume(rig.ConsumerOptions{Options: []kgo.Opt{
		kgo.ConsumeTopics(r.Target, r.Source+".other"), kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { assigned <- struct{}{} }),
	}})
	<-assigned
	r.Relay()
	r.Drain()
}

func TestJavasConsoleConsumerGetsThinRecordsFirst(t *testing.T) {
	needsRealServers(t)
	r := setup(t, 1)
	text := func(record *kgo.Record) { record.Value = nil }
	r.Send("fat", 0, 200_000, text)
	r.Send("thin", 0, 10, text)
	r.Relay().AwaitMetric(200_010, "fairway_records_in_total")

	java, err := realkafka.Java(r.Context(), "org.apache.kafka.tools.consumer.ConsoleConsumer",
		"--bootstrap-server", brokers[0], "--topic", r.Target, "--group", r.Workers, "--max-messages", "1000",
		"--timeout-ms", "100000")
	require.NoError(t, err)
	out, err := java.Output()
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(string(out), "0/0/fat;\n"), "it starts at the first record")
	assert.Equal(t, 10, strings.Count(string(out), "thin;"))
}

func TestAGroupOnTheNewProtocolIsWaitedForToo(t *testing.T) {
	needsRealServers(t)
	r := setup(t, 1)
	r.Send("read", 0, 1)
	java, err := realkafka.Java(r.Context(), "org.apache.kafka.tools.consumer.ConsoleConsumer",
		"--bootstrap-server", brokers[0],
		"--topic", r.Source, "--group", r.Workers, "--from-beginning", "--consumer-property", "group.protocol=consumer")
	require.NoError(t, err)
	consumer, err := proc.Start(java, filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	r.Until("it has read the source", func() bool { return r.Lag(r.Workers, r.Source) == 0 })

	relay := r.Relay()
	relay.AwaitLog("still reads the source")
	consumer.Stop()
	relay.AwaitLog("first start, at offset 1")
}

func TestAThinProducerOvertakesADump(t *testing.T) {
	r := setup(t, 1)
	r.Send("fat", 0, 20_000)
	relay := r.Relay()
	var thin atomic.Int64
	consumer := r.Consume(rig.ConsumerOptions{Rate: 200, Handle: func(record *kgo.Record) {
		if rig.ProducerOf(record) == "thin" {
			thin.Add(1)
		}
	}})
	r.Until("the consumer is at work", func() bool { return consumer.Count() > 200 })
	r.Send("thin", 0, 30)
	r.Until("the thin records have come", func() bool { return thin.Load() == 30 })
	assert.Greater(t, relay.Metric(backlog), 10_000.0)
}

func TestAGroupThatNeverCommitsGetsAFirstWindowAndIsNamed(t *testing.T) {
	r := setup(t, 1)
	r.Send("p", 0, 1000)
	relay := r.Relay("target.consumerGroups=" + r.Workers + ",wrokers")
	r.Consume(rig.ConsumerOptions{})
	relay.AwaitLog(`consumer group "wrokers" has never committed`)
	assert.Equal(t, firstWindow, int(relay.Metric("fairway_records_out_total")))
	assert.Equal(t, 1, int(relay.Metric("fairway_relay_consumer_never_committed", `group="wrokers"`)))
	assert.Equal(t, 1, int(relay.Metric("fairway_relay_consumer_never_committed")))
}

func TestAConsumerThatCommitsOnlyAfterMoreThanAFirstWindowIsFed(t *testing.T) {
	r := setup(t, 1)
	r.Send("p", 0, 300)
	r.Relay()
	r.Consume(rig.ConsumerOptions{CommitAfter: 10})
	r.Drain()
}

func TestAConsumerThatCommitsSeldomAndIsNoMemberIsFed(t *testing.T) {
	r := setup(t, 1)
	const records = 60
	r.Send("p", 0, records)
	relay := r.Relay()
	relay.AwaitMetric(firstWindow, "fairway_records_out_total")

	// Like Flink, it reads what is there and then commits from outside the group.
	for r.Checker.Pending() > 0 {
		released := r.Read(r.Target, int(relay.Metric("fairway_records_out_total")))
		for _, record := range released[records-r.Checker.Pending():] {
			r.Checker.Saw(record)
		}
		r.Commit(r.Workers, r.Target, 0, released[len(released)-1].Offset+1)
		time.Sleep(2 * time.Second) // its interval
	}
	r.Drain()
}

func TestAStuckPartitionHoldsUpNoOther(t *testing.T) {
	r := setup(t, 2)
	relay := r.Relay().AwaitWorking(2)
	consumer := r.Consume(rig.ConsumerOptions{})
	r.Send("p", 0, 10)
	r.Until("the first records are committed", func() bool {
		return consumer.Count() == 10 && r.Lag(r.Workers, r.Target) <= 1
	})

	stuck := map[string][]int32{r.Target: {0}}
	consumer.Client.PauseFetchPartitions(stuck)
	r.Send("p", 0, 20_000)
	r.Send("p", 1, 3000)
	r.Until("the other partition is through", func() bool { return consumer.Count() == 3010 })
	const stalled = "fairway_relay_consumer_stalled_seconds"
	r.Until("the stall shows", func() bool { return relay.Metric(stalled, `partition="0"`) > 2 })
	relay.AwaitMetric(0, stalled, `partition="1"`)
	assert.Greater(t, relay.Metric(backlog, `partition="0"`), 10_000.0)

	consumer.Client.ResumeFetchPartitions(stuck)
	r.Drain()
	relay.AwaitMetric(0, uncommitted)
}

func TestAGroupThatIsAddedLaterGetsAllThatItHadNotRead(t *testing.T) {
	r := setup(t, 1)
	late := r.Workers + "-late"
	r.Send("p", 0, 600)
	r.Begin("p", 0, 60).End(true) // a consumer that has read everything stops short of its marker
	r.Commit(late, r.Source, 0, 100)
	relay := r.Relay()
	r.Consume(rig.ConsumerOptions{})
	r.Drain()
	require.Zero(t, relay.Stop())

	// It is moved at once, and has offsets of its own on the target before the relay hears of it.
	r.Commit(late, r.Target, 0, r.Ends(r.Target)[0])
	relay.Settings = []string{"target.consumerGroups=" + r.Workers + "," + late}
	const refusal = "has yet to read the source's offsets from 100 to 660"
	out, code := relay.Doctor()
	assert.Equal(t, 3, code)
	require.Contains(t, out, refusal)
	relay.Start().AwaitLog(refusal)
	r.Until("status says so too", func() bool {
		out, code := rig.Outcome(relay.Ctl("status"))
		return code == 3 && strings.Contains(out, refusal)
	})

	before := r.Consume(rig.ConsumerOptions{Group: late, Topic: r.Source, Unchecked: true})
	r.Until("it has caught up on the source", func() bool { return before.Count() == 560 })
	before.Stop()
	r.Send("p", 0, 40)
	after := r.Consume(rig.ConsumerOptions{Group: late, Unchecked: true})
	r.Drain()
	r.Until("it has read the target", func() bool { return after.Count() >= 40 })
	assert.Equal(t, 40, after.Count())

	// From now on, its old offset on the source means nothing.
	require.Zero(t, relay.Stop())
	relay.Start().AwaitWorking(1)
	out, code = relay.Doctor()
	assert.Zero(t, code, out)
}
