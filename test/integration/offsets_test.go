package integration

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/checker"
	"github.com/fairway/fairway/test/realkafka"
	"github.com/fairway/fairway/test/rig"
)

// sendUnwanted sends records that must never reach the target.
func sendUnwanted(r *rig.Rig, n int) {
	var records []*kgo.Record
	r.SendEach(n, func(i int) *kgo.Record {
		records = append(records, r.Record("p", 0))
		return records[i]
	})
	for _, record := range records {
		r.Checker.Sent(record, checker.Withdrawn)
	}
}

// reset moves the relay's group on partition 0: on real Kafka, with the command that the relay's messages give.
func reset(r *rig.Rig, offset int64, how ...string) {
	if !*onRealServers {
		r.Commit(r.Group, r.Source, 0, offset)
		return
	}
	_, err := realkafka.Tool(r.Context(), "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
		append([]string{
			"--bootstrap-server", brokers[0], "--group", r.Group, "--topic", r.Source + ":0",
			"--reset-offsets", "--execute",
		}, how...)...)
	require.NoError(r.T, err)
}

func TestAResetReplaysOnce(t *testing.T) {
	r := setup(t, 1)
	r.Send("p", 0, 50)
	relay := r.Relay()
	consumer := r.Consume(rig.ConsumerOptions{})
	r.Drain()
	require.Zero(t, relay.Stop())

	reset(r, 20, "--to-offset", "20")
	relay.Start().AwaitLog("reset at offset 50: replaying everything from 20")
	r.Until("the replay is through", func() bool { return consumer.Count() == 80 })
	require.Zero(t, relay.Stop())
	relay.Start()
	r.Send("p", 0, 1)
	r.Until("the next record is through", func() bool { return r.Checker.Pending() == 0 })
	assert.Equal(t, 30, r.Checker.Findings()[checker.Repeated].Count)
}

func TestASkipPassesOverWhatIsSpooled(t *testing.T) {
	r := setup(t, 1)
	r.Send("first", 0, 1)
	relay := r.Relay("target.maxLag=1")
	relay.AwaitMetric(1, "fairway_records_out_total")
	sendUnwanted(r, 99)
	r.Send("p", 0, 50)
	relay.AwaitMetric(149, backlog)
	require.Zero(t, relay.Stop())

	out, code := rig.Outcome(relay.CtlWithSettings("skip", "--partition", "0", "--to-offset", "100"))
	assert.Equal(t, 1, code, "it asks first")
	assert.Contains(t, out, "up to 99 records")
	require.NoError(t, relay.CtlWithSettings("skip", "--partition", "0", "--to-offset", "100", "--yes").Run())
	relay.Settings = nil
	relay.Start().AwaitLog("reset at offset 1: skipping what lies between there and 100")
	r.Consume(rig.ConsumerOptions{})
	r.Drain()
}

func TestWhatRetentionTookUnreadIsCounted(t *testing.T) {
	r := setup(t, 1)
	relay := r.Relay()
	r.Consume(rig.ConsumerOptions{})
	r.Send("p", 0, 10)
	r.Drain()
	require.Zero(t, relay.Stop())

	sendUnwanted(r, 40)
	r.Send("p", 0, 10)
	r.Expire(r.Source, 0, 50)
	relay.Start().AwaitLog("the source deleted 40 offsets from 10 to 49")
	r.Drain()
	assert.Equal(t, 40, int(relay.Metric("fairway_lost_offsets_total")))
}

func TestRetentionThatOvertakesARunningReaderIsCounted(t *testing.T) {
	needsRealServers(t)
	r := setup(t, 1)
	relay := r.Relay().AwaitWorking(1)
	r.Consume(rig.ConsumerOptions{})
	relay.Signal(syscall.SIGSTOP)
	time.Sleep(time.Second) // for its open fetch to come back empty
	sendUnwanted(r, 40)
	r.Send("p", 0, 10)
	r.Expire(r.Source, 0, 40)
	relay.Signal(syscall.SIGCONT)
	r.Drain()
	assert.Equal(t, 40, int(relay.Metric("fairway_lost_offsets_total")))
}

// outliveRetention leaves a backlog that only the stopped relay's disk has.
func outliveRetention(r *rig.Rig, send func()) *rig.Relay {
	r.Send("first", 0, 1)
	relay := r.Relay("target.maxLag=1")
	relay.AwaitMetric(1, "fairway_records_out_total")
	send()
	relay.AwaitMetric(500, backlog)
	r.Expire(r.Source, 0, 501)
	require.Zero(r.T, relay.Stop())
	relay.Settings = nil
	r.Consume(rig.ConsumerOptions{})
	return relay
}

func TestABacklogThatOutlivesRetentionWaitsForItsDisk(t *testing.T) {
	r := setup(t, 1)
	holder := outliveRetention(r, func() { r.Send("p", 0, 500) })
	r.Send("p", 0, 10)

	other := r.Relay()
	other.AwaitMetric(1, "fairway_partition_state", `state="stranded"`)
	other.AwaitLog("the source no longer has offsets 1 to 500")
	require.Zero(t, other.Stop())

	holder.Start()
	r.Drain()
	assert.Zero(t, holder.Metric("fairway_lost_offsets_total"))
}

func TestOnlyAnOperatorWritesOffALostDisk(t *testing.T) {
	r := setup(t, 1)
	relay := outliveRetention(r, func() { sendUnwanted(r, 500) })
	r.Send("p", 0, 10)
	relay.LoseDisk()
	relay.Start().AwaitLog("--write-off-missing")
	require.Zero(t, relay.Stop())

	require.NoError(t, relay.CtlWithSettings("skip", "--partition", "0", "--to-offset", "501", "--yes").Run())
	relay.Start()
	r.Drain()
	assert.Equal(t, 500, int(relay.Metric("fairway_lost_offsets_total")))
}

func TestAResetToTheEarliestDropsNothingThatIsSpooled(t *testing.T) {
	r := setup(t, 1)
	relay := outliveRetention(r, func() { r.Send("p", 0, 500) })
	reset(r, 501, "--to-earliest")
	relay.Start()
	r.Drain()
}
