package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/rig"
)

const producerBacklog = "fairway_relay_producer_backlog_records"

// shares counts the producers of 3,000 records that were released when everyone was backlogged.
func shares(r *rig.Rig, records int, settings ...string) map[string]int {
	relay := r.Relay(append(settings, "target.maxLag=500")...)
	relay.AwaitMetric(float64(records), "fairway_records_in_total")
	r.Consume(rig.ConsumerOptions{})
	counts := map[string]int{}
	for _, record := range r.Read(r.Target, 3500)[500:] {
		counts[rig.ProducerOf(record)]++
	}
	return counts
}

func TestBackloggedProducersShareByWeight(t *testing.T) {
	r := setup(t, 1)
	for _, name := range []string{"a", "b", "Big.Co"} {
		r.Send(name, 0, 4000)
	}
	counts := shares(r, 12_000, byRecords, "rules=[{producer: Big.Co, weight: 3}]")
	assert.InDelta(t, 600, counts["a"], 10)
	assert.InDelta(t, 600, counts["b"], 10)
	assert.InDelta(t, 1800, counts["Big.Co"], 30)
}

func TestProducersCanShareBytes(t *testing.T) {
	r := setup(t, 1)
	r.Send("small", 0, 4000)
	r.Send("large", 0, 2000, func(record *kgo.Record) { record.Value = rig.Noise(839) })
	counts := shares(r, 6000, "scheduler.pageBytes=4KiB")
	assert.InDelta(t, 600, counts["large"], 10, "its records, with their header, are four times the size")
}

func TestNamesComeFromTheKeyOrJSON(t *testing.T) {
	for _, setting := range []string{"producer.key=true", "producer.json=meta.tenant"} {
		t.Run(setting, func(t *testing.T) {
			r := setup(t, 1)
			records := []*kgo.Record{{}}
			for range 4 {
				records = append(records, &kgo.Record{Key: []byte("42"), Value: []byte(`{"meta": {"tenant": 42}}`)})
			}
			require.NoError(t, r.Client.ProduceSync(r.Context(), append(records, &kgo.Record{})...).FirstErr())
			relay := r.Relay(setting, "target.maxLag=1")
			relay.AwaitMetric(4, producerBacklog, `producer="42"`)
			relay.AwaitMetric(1, producerBacklog, `kind="unnamed"`)
		})
	}
}

func TestAWrongProducerSettingShows(t *testing.T) {
	r := setup(t, 1)
	r.Send("p", 0, 500)
	relay := r.Relay("producer.header=tenant")
	relay.AwaitLog(`nearly all records lack the header "tenant"`)
	relay.AwaitMetric(1, "fairway_relay_producer_setting_suspect")

	r.Send("q", 0, 500, func(record *kgo.Record) { record.Headers[0].Key = "tenant" })
	relay.AwaitMetric(0, "fairway_relay_producer_setting_suspect")
	r.Consume(rig.ConsumerOptions{})
	r.Drain()
}

func TestAChangeOfTheProducerSettingLosesNothing(t *testing.T) {
	r := setup(t, 1)
	r.SendEach(3000, func(i int) *kgo.Record {
		return r.Record(fmt.Sprint(i%3), 0, func(record *kgo.Record) { record.Key = fmt.Append(nil, i%3, "k") })
	})
	relay := r.Relay("producer.header=wrong")
	relay.AwaitMetric(3000, "fairway_records_in_total")
	require.Zero(t, relay.Stop())

	relay.Settings = []string{"producer.key=true"}
	relay.Start().AwaitMetric(3, "fairway_relay_backlogged_producers")
	r.Consume(rig.ConsumerOptions{})
	r.Drain()
}

func TestProducersPastTheLimitShareQueuesInOrder(t *testing.T) {
	r := setup(t, 1)
	long := strings.Repeat("n", 1000)
	send := func() { r.SendEach(4000, func(i int) *kgo.Record { return r.Record(fmt.Sprint(long, i%800), 0) }) }
	send()
	relay := r.Relay("scheduler.maxProducers=300")
	relay.AwaitMetric(1, "fairway_relay_sharing_queues")
	assert.LessOrEqual(t, relay.Metric("fairway_relay_backlogged_producers"), 300.0+256)
	require.Zero(t, relay.Stop())

	relay.Start()
	r.Consume(rig.ConsumerOptions{Rate: 2000})
	send()
	r.Drain()
	relay.AwaitMetric(0, "fairway_relay_sharing_queues")
}

func TestMetricsAreBounded(t *testing.T) {
	r := setup(t, 2)
	r.Send("largest", 0, 300)
	r.Send("largest", 1, 200)
	r.SendEach(2000, func(i int) *kgo.Record { return r.Record(fmt.Sprint(i/2), int32(i%2)) })
	relay := r.Relay("target.maxLag=1", "metrics.producers=3")
	relay.AwaitMetric(2498, backlog)
	relay.AwaitMetric(2498, producerBacklog)
	assert.InDelta(t, 500, relay.Metric(producerBacklog, `producer="largest"`), 2)
	assert.Positive(t, relay.Metric("fairway_relay_oldest_record_age_seconds"))
	assert.Greater(t, relay.Metric("fairway_bytes_in_total"), 2500.0*rig.ValueBytes)

	_, page := relay.Get("/metrics")
	assert.Equal(t, 3+1, strings.Count(page, producerBacklog+"{"))
}
