package bench

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/realkafka"
	"github.com/fairway/fairway/test/realredis"
	"github.com/fairway/fairway/test/rig"
)

// throughProxies is the setting that puts SetRoundTrip's distance between a service and the brokers.
func (s site) throughProxies() string { return "kafka.brokers=" + s.Brokers[0].Proxy.Address() }

const consumerRate = 2000

// judgeBusy measures how busy a consumer of consumerRate is, once the relay has had time to learn its pace.
func judgeBusy(b *testing.B, r *rig.Rig, consumer *rig.Consumer) {
	const warmUp, measured = 25 * sec, 15 * sec
	r.Until("records flow", func() bool { return consumer.Count() > 0 })
	time.Sleep(warmUp)
	began, before := time.Now(), consumer.Count()
	time.Sleep(measured)
	busy := 100 * float64(consumer.Count()-before) / time.Since(began).Seconds() / consumerRate
	judge(b, "consumer busy", fmt.Sprintf("%.1f%%", busy), "95% or more", busy >= 95)
}

func BenchmarkRuntimeRoundTrips(b *testing.B) {
	const partitions = 12
	s := startSite(b, realkafka.Options{Proxied: true})
	for _, roundTrip := range []time.Duration{10 * ms, 60 * ms, 100 * ms} {
		b.Run(roundTrip.String(), func(b *testing.B) {
			s.SetRoundTrip(roundTrip)
			r := s.setup(b, partitions)
			fill(r, 200_000, inTurn("producer", 3, partitions))
			relay := r.Relay(s.throughProxies()).AwaitWorking(partitions)
			defer relay.Stop()
			judgeBusy(b, r, r.Consume(rig.ConsumerOptions{Rate: consumerRate, Unchecked: true}))
		})
	}

	b.Run("sampler", func(b *testing.B) {
		const records, types = 20_000, 1000 // so that every type is under its cap
		s.SetRoundTrip(60 * ms)
		r := s.setup(b, 1)
		r.Create(r.Target, 1, "max.message.bytes=10000")
		fill(r, records, inTurn("type", types, 1))
		sampler := r.Sampling().NewSampler(s.throughProxies(), realredis.Servers{realredis.Start(b)}.Setting()).
			Start().AwaitWorking(1)
		began := time.Now()
		sampler.AwaitMetric(records, "fairway_records_out_total")
		atMost(b, "20,000 records at 60 ms, in batches of 10,000 bytes", time.Since(began), 90*sec)
	})
}

func BenchmarkRuntimeThousandPartitions(b *testing.B) {
	const partitions = 1000
	r := setup(b, partitions)
	r.SendEach(400_000, func(i int) *kgo.Record {
		return r.Record(fmt.Sprint("p", i/partitions%3), int32(i%partitions))
	})
	began := time.Now()
	first := r.Relay().AwaitWorking(partitions)
	report(b, "first start", seconds(time.Since(began)))
	consumer := r.Consume(rig.ConsumerOptions{Rate: consumerRate})
	judgeBusy(b, r, consumer)
	report(b, "peak MiB", fmt.Sprintf("%.0f", peakMiB(b, first.Pid())))

	began = time.Now()
	first.Kill()
	r.Relay().AwaitWorking(partitions)
	atMost(b, "from kill -9 until another replica is at work on all", time.Since(began), 30*sec)
	consumer.Hurry(true)
	r.Drain()
}

// The topic to divert to has one replica, on a broker that has nothing else of the pipeline's.
func BenchmarkRuntimeDivertTopicDown(b *testing.B) {
	const doomed = 2
	s := startSite(b, realkafka.Options{Brokers: 3})
	r := rig.New(b, s.Addresses()[:doomed])
	b.ReportMetric(0, "ns/op")
	r.Create(r.Source, 4)
	divert := r.Source + ".diverted"
	r.Create(divert, 1)
	relay := r.Relay(rig.Steerable).AwaitWorking(4)
	relay.Steer("divert", "noisy", divert, "--yes")
	placeReplicas(b, r, func(topic string) []int32 {
		if topic == divert {
			return []int32{doomed}
		}
		return []int32{0, 1}
	})

	var mu sync.Mutex
	var longest time.Duration
	consumer := r.Consume(rig.ConsumerOptions{Unchecked: true, Handle: func(record *kgo.Record) {
		mu.Lock()
		defer mu.Unlock()
		longest = max(longest, time.Since(record.Timestamp))
	}})
	sent := 0
	worstWait := func(length time.Duration) time.Duration {
		for began := time.Now(); time.Since(began) < length; time.Sleep(10 * ms) {
			for _, producer := range []string{"noisy", "quiet"} {
				r.Client.Produce(b.Context(), r.Record(producer, int32(sent%4)), nil)
			}
			sent++
		}
		r.Until("the other producer's records have arrived", func() bool { return consumer.Count() == sent })
		mu.Lock()
		defer mu.Unlock()
		worst := longest
		longest = 0
		return worst
	}
	worstWait(10 * sec)
	s.Brokers[doomed].Kill()
	atMost(b, "another producer's worst wait: as the broker dies", worstWait(15*sec), 10*sec)
	atMost(b, "in the 30 s after that", worstWait(30*sec), sec)

	require.NoError(b, s.Brokers[doomed].Start())
	// A replica that was killed may have lost records, so Kafka leaves it to an operator to make it the leader.
	r.Until("the topic has a leader again", func() bool {
		_, _ = r.Admin.ElectLeaders(b.Context(), kadm.ElectLiveReplica, kadm.TopicsSet{divert: {0: {}}}) // judged below
		topics, err := r.Admin.ListTopics(b.Context(), divert)
		return err == nil && topics[divert].Partitions[0].Leader == doomed
	})
	relay.AwaitMetric(float64(sent), "fairway_relay_diverted_records_total")
}

// placeReplicas moves every partition of the cluster to the brokers that are given for its topic.
func placeReplicas(b *testing.B, r *rig.Rig, brokersOf func(topic string) []int32) {
	topics, err := r.Admin.ListTopicsWithInternal(b.Context())
	require.NoError(b, err)
	var moves kadm.AlterPartitionAssignmentsReq
	topics.EachPartition(func(p kadm.PartitionDetail) { moves.Assign(p.Topic, p.Partition, brokersOf(p.Topic)) })
	results, err := r.Admin.AlterPartitionAssignments(b.Context(), moves)
	require.NoError(b, errors.Join(err, results.Error()))
	r.Until("the replicas have moved", func() bool {
		moving, err := r.Admin.ListPartitionReassignments(b.Context(), topics.TopicsSet())
		return err == nil && len(moving.Sorted()) == 0
	})
}
