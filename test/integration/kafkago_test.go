package integration

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/test/rig"
)

func isMarker(m kafka.Message) bool {
	return len(m.Headers) == 0 && len(m.Value) == 6 && bytes.HasPrefix(m.Value, []byte{0, 0}) &&
		(bytes.Equal(m.Key, []byte{0, 0, 0, 0}) || bytes.Equal(m.Key, []byte{0, 0, 0, 1}))
}

// A kafkaGoConsumer counts what it is handed.
type kafkaGoConsumer struct {
	records, markers atomic.Int64
	stop             func()
}

func consumeWithKafkaGo(r *rig.Rig, topic string) *kafkaGoConsumer {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: r.Brokers, GroupID: r.Workers, Topic: topic, IsolationLevel: kafka.ReadCommitted,
		MaxWait: 500 * time.Millisecond,
	})
	ctx, cancel := context.WithCancel(r.Context())
	var reading sync.WaitGroup
	c := &kafkaGoConsumer{stop: sync.OnceFunc(func() {
		cancel()
		reading.Wait()
		assert.NoError(r.T, reader.Close())
	})}
	reading.Go(func() {
		for ctx.Err() == nil {
			if m, err := reader.ReadMessage(ctx); err == nil && isMarker(m) {
				c.markers.Add(1)
			} else if err == nil {
				c.records.Add(1)
			}
		}
	})
	r.T.Cleanup(c.stop)
	return c
}

func TestKafkaGoIsRefusedUntilItIsSaidToSkipMarkers(t *testing.T) {
	r := setup(t, 1)
	r.Send("p", 0, 10)
	before := consumeWithKafkaGo(r, r.Source)
	r.Until("it has read the source", func() bool { return before.records.Load() == 10 })

	const refusal = "list the group in target.kafkaGoGroups"
	relay := r.NewRelay()
	out, code := relay.Doctor()
	assert.Equal(t, 3, code)
	require.Contains(t, out, refusal)
	relay.Start().AwaitLog(refusal)
	before.stop()
	r.Send("p", 0, 20)
	after := consumeWithKafkaGo(r, r.Target)
	r.Until("it has joined on the target", func() bool {
		groups, _ := r.Admin.DescribeGroups(r.Context(), r.Workers)
		return len(groups.AssignedPartitions()[r.Target]) > 0
	})
	require.Zero(t, relay.Stop())
	relay.Start().AwaitMetric(1, "fairway_partition_state", `state="awaiting_consumers"`)
	assert.Zero(t, r.Ends(r.Target)[0])

	require.Zero(t, relay.Stop())
	relay.Settings = []string{"target.kafkaGoGroups=" + r.Workers}
	out, code = relay.Doctor()
	assert.Zero(t, code, out)
	relay.Start()
	r.Until("all is released and committed", func() bool {
		return r.Lag(r.Group, r.Source) == 0 && after.records.Load() >= 20 && after.markers.Load() > 0 &&
			after.records.Load()+after.markers.Load() == r.Ends(r.Target)[0]
	})
	assert.Equal(t, int64(20), after.records.Load())
}
