package rig

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/checker"
)

// Cap is the sampler's default.
const Cap = 100

// A Sampling is a rig whose service is the sampler.
type Sampling struct {
	*Rig
	Samples *checker.Samples
}

// Sampling returns the rig with a checker for samples.
func (r *Rig) Sampling() Sampling { return Sampling{Rig: r, Samples: checker.NewSamples()} }

// NewSampler returns a replica with one category, typed by the header "type". It isn't running yet.
func (s Sampling) NewSampler(settings ...string) *Service {
	return s.newService("sampler", "categories: [{name: all, eventType: {header: type}}]\n",
		append([]string{"target.topic=" + s.Target}, settings...))
}

// Samplers starts three replicas, and waits until they share the source's partitions evenly.
func (s Sampling) Samplers(settings ...string) []*Service {
	replicas := []*Service{
		s.NewSampler(settings...).Start(), s.NewSampler(settings...).Start(), s.NewSampler(settings...).Start(),
	}
	s.AwaitShares(replicas...)
	return replicas
}

// AwaitShares waits until replicas share the source's partitions evenly.
func (r *Rig) AwaitShares(replicas ...*Service) {
	for _, replica := range replicas {
		replica.AwaitWorking(len(r.Ends(r.Source)) / len(replicas))
	}
}

// Watch shows the checker, and then handle, each record of a topic.
func (s Sampling) Watch(topic string, handle func(*kgo.Record)) {
	next := map[int32]int64{} // a consumer may itself read an offset again after a broker's death
	s.Consume(ConsumerOptions{Topic: topic, Unchecked: true, Handle: func(record *kgo.Record) {
		if record.Offset >= next[record.Partition] {
			next[record.Partition] = record.Offset + 1
			if handle != nil {
				handle(record)
			}
			s.Samples.Saw(record)
		}
	}})
}

// Emit sends an event, and doesn't wait for Kafka.
func (s Sampling) Emit(eventType string, partition int32, key []byte) {
	s.EmitAt(time.Now(), eventType, partition, key)
}

// EmitAt is Emit with a timestamp.
func (s Sampling) EmitAt(at time.Time, eventType string, partition int32, key []byte) {
	record := &kgo.Record{
		Partition: partition, Key: key, Value: filler, Timestamp: at.Truncate(time.Millisecond),
		Headers: []kgo.RecordHeader{{Key: "type", Value: []byte(eventType)}},
	}
	s.Samples.Stamp(record)
	s.Client.Produce(s.Context(), record, func(_ *kgo.Record, err error) {
		if s.Context().Err() == nil {
			assert.NoError(s.T, err)
		}
	})
}

// LoadTick is how often a Load sends.
const LoadTick = 10 * time.Millisecond

// A Load emits the types of one tick's events.
type Load func(tick int, rng *rand.Rand, emit func(eventType string))

func times(n int, eventType string, emit func(string)) {
	for range n {
		emit(eventType)
	}
}

// Steady is 1,000 events a second.
func Steady(_ int, _ *rand.Rand, emit func(string)) { times(10, "steady", emit) }

// Bursty is 10,000 events in 0.1 s, every 3 s.
func Bursty(tick int, _ *rand.Rand, emit func(string)) {
	if tick%300 < 10 {
		times(1000, "bursty", emit)
	}
}

// Periodic is 500 events at the start of each second, in step with the window.
func Periodic(tick int, _ *rand.Rand, emit func(string)) {
	if tick%100 < 10 {
		times(50, "periodic", emit)
	}
}

// Zipf is 3,000 events a second, over 200 types.
func Zipf(_ int, rng *rand.Rand, emit func(string)) {
	zipf := rand.NewZipf(rng, 1.1, 1, 199)
	for range 30 {
		emit(fmt.Sprint("zipf", zipf.Uint64()))
	}
}

// UnderAndOver is 5 events a second of one type, and 100 of another.
func UnderAndOver(tick int, _ *rand.Rand, emit func(string)) {
	emit("over")
	if tick%20 == 0 {
		emit("under")
	}
}

// Play sends the loads together to random partitions, for as long as more says.
func (s Sampling) Play(partitions int32, more func(tick int) bool, loads ...Load) {
	rng := rand.New(rand.NewPCG(1, 1))
	for tick, began := 0, time.Now(); more(tick); tick++ {
		time.Sleep(time.Until(began.Add(time.Duration(tick) * LoadTick)))
		for _, load := range loads {
			load(tick, rng, func(eventType string) { s.Emit(eventType, rng.Int32N(partitions), nil) })
		}
	}
}

// Replay sends what the loads would have sent between some time ago and now, as fast as Kafka takes it.
func (s Sampling) Replay(partitions int32, ago time.Duration, loads ...Load) {
	rng := rand.New(rand.NewPCG(2, 2))
	for tick, at := 0, time.Now().Add(-ago); at.Before(time.Now()); tick, at = tick+1, at.Add(LoadTick) {
		for _, load := range loads {
			load(tick, rng, func(eventType string) { s.EmitAt(at, eventType, rng.Int32N(partitions), nil) })
		}
	}
	require.NoError(s.T, s.Client.Flush(s.Context()))
}

// For is a length of time to Play.
func For(d time.Duration) func(int) bool {
	return func(tick int) bool { return time.Duration(tick)*LoadTick < d }
}

// Judge waits for all the weight, and wants no anomaly under a cap for each second.
func (s Sampling) Judge(limit int) {
	s.T.Helper()
	require.NoError(s.T, s.Client.Flush(s.Context()))
	AwaitNone(s.Samples.Pending)
	require.Empty(s.T, s.Samples.Findings(limit))
	s.Until("the sampler's group has no lag", func() bool { return s.Lag(s.Group, s.Source) == 0 })
	require.Empty(s.T, s.Samples.Findings(limit))
	peak, kept := s.Samples.Peak()
	s.T.Logf("%d records were kept, and at most %d of a type in a second", kept, peak)
}
