package bench

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/realredis"
	"github.com/fairway/fairway/test/rig"
)

// BenchmarkSamplerModes times each way of sampling, once, on one topic: spans of 200 bytes of JSON, ten to a trace,
// that were written over the last ten minutes.
// Their two headers give 10 types, which are over their caps, or 1,000 that aren't.
func BenchmarkSamplerModes(b *testing.B) {
	const records, partitions, history = 4 * million, 4, 10 * time.Minute
	r, began := setup(b, partitions), time.Now().Add(-history)
	fill(r, records, func(i int) *kgo.Record {
		few, many := strconv.Itoa(i/partitions%10), strconv.Itoa(i/partitions%1000)
		return &kgo.Record{
			Partition: int32(i % partitions), Timestamp: began.Add(history / records * time.Duration(i)),
			Headers: []kgo.RecordHeader{{Key: "type", Value: []byte(few)}, {Key: "many", Value: []byte(many)}},
			Value: fmt.Appendf(nil, `{"trace":"%032x","type":"span-%s","ms":%4d,"text":"%0117d"}`,
				i/10, few, i%1000, i),
		}
	})
	const unit = "categories=[{name: all, eventType: {header: type}, unit: {json: trace, %s}}]"
	for _, mode := range []struct {
		name     string
		settings []string
	}{
		{"fresh, by type", []string{onTheClock}},
		{
			"fresh, under a budget",
			[]string{onTheClock, "categories=[{name: all, eventType: {header: many}, totalRate: 1000}]"},
		},
		{"fresh, by unit at a rate", []string{onTheClock, fmt.Sprintf(unit, "rate: 1000")}},
		{"by unit at a ratio", []string{fmt.Sprintf(unit, "ratio: 0.01")}},
		{"fresh, with types, a bound and weights in JSON", []string{
			onTheClock, "weight.from.json=SampleRate", "weight.to.json=SampleRate",
			"categories=[{name: all, eventType: {json: type}, alwaysKeep: {json: ms, above: 989}}]",
		}},
		{"catch-up, over the caps", nil},
		{"catch-up, under the caps", []string{"categories=[{name: all, eventType: {header: many}}]"}},
		{"catch-up, under a budget", []string{"categories=[{name: all, eventType: {header: type}, totalRate: 1000}]"}},
		{
			"catch-up, under a budget for many types",
			[]string{"categories=[{name: all, eventType: {header: many}, totalRate: 1000}]"},
		},
		{"catch-up, by unit at a rate", []string{fmt.Sprintf(unit, "rate: 1000")}},
	} {
		b.Run(mode.name, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			bare := bareConsumer(b, r, records)
			ours := runSampler(b, r, records, mode.settings...)
			judge(b, "rate over a bare consumer's; records a second",
				fmt.Sprintf("%.2f; %.0f", ours.rate/bare.rate, ours.rate), "0.5 or more", ours.rate >= bare.rate/2)
			report(b, "the same ratio until the last record is read",
				fmt.Sprintf("%.2f", records/(records/ours.rate-ours.drain.Seconds())/bare.rate))
			report(b, "CPU seconds for a million", fmt.Sprintf("%.2f against %.2f", ours.cpu, bare.cpu))
			report(b, "kept; peak MiB; Redis's cores",
				fmt.Sprintf("%.1f%%; %.0f; %.2f", 100*ours.kept/records, ours.peak, ours.redisCores))
			report(b, "from the last record read until all is committed", seconds(ours.drain))
		})
	}
}

// BenchmarkSamplerManyTypes has long windows and many quiet types on many partitions, where nothing should wait.
func BenchmarkSamplerManyTypes(b *testing.B) {
	const types, partitions, perTick = 5000, 48, 80
	s := setup(b, partitions).Sampling()
	sampler := s.NewSampler(realredis.Servers{realredis.Start(b)}.Setting(),
		"categories=[{name: all, eventType: {header: type}, window: 1m}]").Start().AwaitWorking(partitions)
	var mu sync.Mutex
	var waits []time.Duration
	s.Watch(s.Target, func(r *kgo.Record) {
		mu.Lock()
		defer mu.Unlock()
		waits = append(waits, time.Since(r.Timestamp))
	})
	s.Play(partitions, rig.For(75*time.Second), func(_ int, rng *rand.Rand, emit func(string)) {
		for range perTick {
			emit(strconv.Itoa(rng.IntN(types)))
		}
	})
	s.Judge(rig.Cap)
	mu.Lock()
	defer mu.Unlock()
	report(b, "a record's wait, p99", seconds(quantile(waits, 0.99)))
	atMost(b, "the longest", quantile(waits, 1), 5*time.Second)
	report(b, "peak MiB", fmt.Sprintf("%.0f", peakMiB(b, sampler.Pid())))
}
