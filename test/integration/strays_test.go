package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/realkafka"
	"github.com/fairway/fairway/test/rig"
)

// strayInto has a consumer read the whole source in the relay's own group: on real Kafka, the console consumer.
func strayInto(r *rig.Rig, records int) {
	if !*onRealServers {
		stray := r.Consume(rig.ConsumerOptions{Topic: r.Source, Group: r.Group, Unchecked: true})
		r.Until("the stray has read it all", func() bool { return r.Lag(r.Group, r.Source) == 0 })
		stray.Stop()
		return
	}
	_, err := realkafka.Tool(r.Context(), "org.apache.kafka.tools.consumer.ConsoleConsumer",
		"--bootstrap-server", brokers[0],
		"--topic", r.Source, "--group", r.Group, "--from-beginning", "--max-messages", fmt.Sprint(records))
	require.NoError(r.T, err)
	require.Zero(r.T, r.Lag(r.Group, r.Source))
}

func TestNoForeignCommitWritesRecordsOff(t *testing.T) {
	r := setup(t, 1)
	r.Send("p", 0, 100)
	relay := r.Relay()
	relay.AwaitMetric(firstWindow, released)
	require.Zero(t, relay.Stop())
	strayInto(r, 100-firstWindow)
	relay.Start().AwaitLog("to offset 100, but the ledger's 4 stands")

	relay.AwaitWorking(1)
	require.Zero(t, relay.Stop())
	r.Commit(r.Group, r.Source, 0, 90) // as Kafka's tool does
	relay.Start().AwaitLog("to offset 90, but the ledger's")
	r.Consume(rig.ConsumerOptions{})
	r.Drain()
}

func TestAStrayMemberGetsNoneOfTheRelaysPartitions(t *testing.T) {
	r := setup(t, 4)
	r.SendEach(400, func(i int) *kgo.Record { return r.Record("p", int32(i%4)) })
	relay := r.Relay().AwaitWorking(4)
	stray := r.Consume(rig.ConsumerOptions{Topic: r.Source, Group: r.Group, Unchecked: true})
	r.Until("the relay has rebalanced", func() bool { return strings.Count(relay.Log(), "joined the group") > 1 })
	r.Consume(rig.ConsumerOptions{})
	r.Drain()
	assert.Zero(t, stray.Count())
	assert.Equal(t, 4, int(relay.Metric("fairway_takeovers_total")))
}

func TestAFirstStartDoesNotTrustAStraysCommit(t *testing.T) {
	r := setup(t, 1)
	r.Send("p", 0, 100)
	strayInto(r, 100)
	relay := r.Relay()
	relay.AwaitLog("a consumer has read up to offset 100")
	require.Zero(t, relay.Stop())
	reset(r, 0, "--to-earliest")
	relay.Start()
	r.Consume(rig.ConsumerOptions{})
	r.Drain()
}

func TestTheSamplerSkipsOnlyByCommand(t *testing.T) {
	r := setup(t, 1)
	sampler := r.Sampling().NewSampler(oneRedis(t), patientRedis).Start().AwaitWorking(1)
	out, _ := rig.Outcome(sampler.CtlWithSettings("skip", "--to-end", "--yes"))
	assert.Contains(t, out, "nothing to skip")
	require.Zero(t, sampler.Stop())
	r.Send("p", 0, 20)
	r.Commit(r.Group, r.Source, 0, 20)
	sampler.Start().AwaitMetric(20, released)
	require.Zero(t, sampler.Stop())

	r.Send("p", 0, 30)
	require.NoError(t, sampler.CtlWithSettings("skip", "--to-end", "--yes").Run())
	r.Send("p", 0, 5)
	sampler.Start().AwaitWorking(1)
	r.Until("it is through", func() bool { return r.Lag(r.Group, r.Source) == 0 })
	assert.Equal(t, 5, int(sampler.Metric("fairway_records_in_total")))
}

// readByAssign reads the source's first records and commits them from outside the group, as assign() does.
func readByAssign(r *rig.Rig, from, to int) {
	for _, record := range r.Read(r.Source, to)[from:] {
		r.Checker.Saw(record)
	}
	r.Commit(r.Workers, r.Source, 0, int64(to))
}

func TestCommitsThatMoveOnTheSourceCountAsReading(t *testing.T) {
	r := setup(t, 1)
	r.Send("p", 0, 200)
	readByAssign(r, 0, 50)
	relay := r.Relay()
	relay.AwaitLog("may still read the source without being a member")
	readByAssign(r, 50, 150)
	r.Consume(rig.ConsumerOptions{Options: startsAtTheEnd})
	r.Drain()
}

func TestAConsumerThatOnlySeemedToHaveStoppedGetsNothingTwice(t *testing.T) {
	r := setup(t, 1)
	r.SendEach(200, func(i int) *kgo.Record { return r.Record(fmt.Sprint("p", i/100), 0) })
	readByAssign(r, 0, 50)
	relay := r.Relay("target.maxLag=40")
	relay.AwaitMetric(40, released)
	readByAssign(r, 50, 110)
	relay.AwaitMetric(1, "fairway_partition_state", `state="awaiting_consumers"`)
	r.Consume(rig.ConsumerOptions{Options: startsAtTheEnd})
	r.Drain()
}

func TestConsumersThatWentBackToTheSourceAreNamed(t *testing.T) {
	r := setup(t, 1)
	relay := leaveUnread(r)
	const back = "reads the source in place of topic"
	var offset int64
	r.Until("commits from outside the group are noticed", func() bool {
		offset++
		r.Commit(r.Workers, r.Source, 0, offset)
		return strings.Contains(relay.Log(), back)
	})
	assert.Len(t, relay.AwaitProblem(back), 1)

	stray := r.Consume(rig.ConsumerOptions{Topic: r.Source, Unchecked: true})
	r.Until("the doctor names it", func() bool { out, _ := relay.Doctor(); return strings.Contains(out, back) })
	stray.Stop()
	r.Consume(rig.ConsumerOptions{})
	r.Drain()
	r.Until("the status is clean", func() bool { return len(relay.Overview().GetStatus().GetProblems()) == 0 })
}

func TestOpenTransactionsAreNamed(t *testing.T) {
	r := setup(t, 2)
	relay := r.Relay().AwaitWorking(2)
	r.Consume(rig.ConsumerOptions{})
	onSource := r.Begin("slow", 0, 1)
	onTarget := r.NewClient(kgo.TransactionalID(r.Target), kgo.TransactionTimeout(rig.Patience))
	require.NoError(t, onTarget.BeginTransaction())
	require.NoError(t, onTarget.ProduceSync(t.Context(), &kgo.Record{Topic: r.Target, Partition: 1}).FirstErr())
	r.Send("p", 0, 5)
	r.Send("p", 1, 5)

	source, target := "hides every later record of the source", "hides every later record of the target"
	out, _ := relay.Doctor()
	assert.Regexp(t, "warning +source .*"+source+".*--partition 0", out)
	assert.Regexp(t, "warning +target .*"+target+".*--partition 1", out)
	relay.AwaitProblem(source)
	r.Until("the consumer is late", func() bool {
		return relay.Overview().GetStatus().GetPartitions()[1].GetPacers()[0].GetState() == "never committed"
	})
	assert.Len(t, relay.AwaitProblem(target), 2, "it isn't blamed")

	onSource.End(true)
	require.NoError(t, onTarget.EndTransaction(t.Context(), kgo.TryAbort))
	r.Drain()
	r.Until("the status is clean", func() bool { return len(relay.Overview().GetStatus().GetProblems()) == 0 })
}
