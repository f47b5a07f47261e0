package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/checker"
	"github.com/fairway/fairway/test/rig"
)

// gather returns a function that gives the target's records, once the samplers have settled all that was sent.
func gather(s rig.Sampling, replicas []*rig.Service) func() []*kgo.Record {
	var mu sync.Mutex
	var records []*kgo.Record
	s.Watch(s.Target, func(r *kgo.Record) {
		mu.Lock()
		defer mu.Unlock()
		records = append(records, r)
	})
	return func() []*kgo.Record {
		require.NoError(s.T, s.Client.Flush(s.Context()))
		s.Until("the source is settled", func() bool { return s.Lag(s.Group, s.Source) == 0 })
		written := 0
		for _, replica := range replicas {
			written += int(replica.Metric("fairway_records_out_total"))
		}
		s.Until("all that was kept has come", func() bool { _, kept := s.Samples.Peak(); return kept == written })
		mu.Lock()
		defer mu.Unlock()
		return records
	}
}

func TestThreeSamplersKeepTracesWhole(t *testing.T) {
	needsRealServers(t)
	// Two traces start in each tick, and have a span in every fifth. The rate is steady from the sixth second.
	const spans, apart, steadyFrom, ticks = 10, 5, 500, 2500
	s := setup(t, 6).Sampling()
	replicas := s.Samplers(oneRedis(t), patientRedis,
		"categories=[{name: all, eventType: {header: type}, unit: {key: true, rate: 400}}]")
	kept := gather(s, replicas)
	s.Play(6, rig.For(ticks*rig.LoadTick), func(tick int, rng *rand.Rand, _ func(string)) {
		for i := range 2 * spans {
			if first := tick - i/2*apart; first >= 0 {
				s.Emit(fmt.Sprint("span-", i/2), rng.Int32N(6), fmt.Append(nil, 2*first+i%2))
			}
		}
	})

	counts, weight := map[int]int{}, 0.0
	starts := map[float64][]int{} // by the weight of a span, the ticks in which its trace began
	for _, r := range kept() {
		if trace, _ := strconv.Atoi(string(r.Key)); trace/2 >= steadyFrom && trace/2 < ticks-spans*apart {
			counts[trace]++
			weight += checker.Weight(r)
			starts[checker.Weight(r)] = append(starts[checker.Weight(r)], trace/2)
		}
	}
	// A machine that stalls makes a burst, which may move the ratio. That excuses only the traces that are under way.
	judged := 0
	for trace, count := range counts {
		ratios := 0
		for _, began := range starts {
			if trace/2 >= slices.Min(began)-spans*apart && trace/2 <= slices.Max(began)+spans*apart {
				ratios++
			}
		}
		if ratios == 1 && trace/2 >= steadyFrom+spans*apart && trace/2 < ticks-2*spans*apart {
			judged++
			assert.Equal(t, spans, count, "the spans of trace %d", trace)
		}
	}
	const sent = 2 * spans * (ticks - spans*apart - steadyFrom)
	t.Logf("%d of %d traces met one ratio, of %d; they weigh %.0f, for %d spans", judged, len(counts), len(starts),
		weight, sent)
	require.Greater(t, judged, len(counts)/3, "the replicas agree on a ratio")
	assert.InEpsilon(t, 5, slices.Min(slices.Collect(maps.Keys(starts))), 0.3, "a fifth of the spans make the rate")
	assert.InEpsilon(t, sent, weight, 0.15)
}

func TestASharedBudgetKeepsEveryRareEvent(t *testing.T) {
	s := setup(t, 6).Sampling()
	kept := gather(s,
		s.Samplers(oneRedis(t), patientRedis, "categories=[{name: all, eventType: {header: type}, totalRate: 50}]"))
	s.Play(6, rig.For(6*time.Second), rig.Steady, rig.Periodic, func(tick int, _ *rand.Rand, emit func(string)) {
		if tick%20 == 0 {
			emit("rare")
		}
	})
	s.Judge(50)
	together, rare := checker.Tallies{}, 0
	for _, r := range kept() {
		at, _ := strconv.ParseInt(checker.Header(r, "sampled-at"), 10, 64)
		together.Kept("", checker.Weight(r), at)
		if checker.Header(r, "type") == "rare" {
			rare++
		}
	}
	peak, _ := together.Summary("")
	assert.LessOrEqual(t, peak, 50)
	assert.Equal(t, 30, rare)
}

func TestASinkThatReadsOnlyValuesGetsTheTotals(t *testing.T) {
	s := setup(t, 1).Sampling()
	sampler := s.NewSampler(oneRedis(t), patientRedis, "weight.from.json=SampleRate", "weight.to.json=SampleRate",
		"weight.tracestate.header=tracestate",
		"categories=[{name: all, match: {json: ms}, maxRate: 10, alwaysKeep: {json: ms, above: 500}}]").Start()
	kept := gather(s, []*rig.Service{sampler})
	send := func(n int, value string, headers ...kgo.RecordHeader) {
		for range n {
			s.Client.Produce(t.Context(), &kgo.Record{Value: []byte(value), Headers: headers}, nil)
		}
	}
	send(1000, `{"ms": 20.0, "SampleRate": 10}`)
	send(100, `{"ms": 20.0}`, kgo.RecordHeader{Key: "tracestate", Value: []byte("ot=th:c")})
	send(40, `{"ms": 9e2}`)
	send(7, `{"in no": "category"}`)

	total, values := 0.0, map[string]int{}
	for _, r := range kept() {
		var event struct{ SampleRate float64 }
		require.NoError(t, json.Unmarshal(r.Value, &event))
		total += event.SampleRate
		values[string(r.Value)]++
	}
	assert.InEpsilon(t, 1000*10+100*4+40+7, total, 1e-9)
	assert.Equal(t, 40, values[`{"ms": 9e2,"SampleRate":1}`])
	assert.Equal(t, 7, values[`{"in no": "category","SampleRate":1}`])
}

func TestAnyReplicaShowsWhatAllHaveDropped(t *testing.T) {
	s := setup(t, 3).Sampling()
	replicas := s.Samplers(oneRedis(t), patientRedis,
		`categories=[{name: all, eventType: {header: type}, maxRate: 1000, overrides: {type: "health*", maxRate: 0}}]`)
	for i := range int32(600) {
		s.Emit([]string{"healthz", "healthz", "healthz", "login", "login", "\x1b[2J"}[i%6], i/6%3, nil)
	}
	var out string
	s.Until("every replica's figures are in", func() bool {
		out, _ = rig.Outcome(replicas[0].Ctl("status"))
		return strings.Contains(out, "seen: 600   kept: 300 (50.0%)") && !strings.Contains(out, "!")
	})
	assert.Contains(t, out, "partitions: 3   replicas: 3")
	assert.Regexp(t, `all +healthz +300 +0 +0.0% +300 +0 +drop all\n`+
		`all +login +200 +200 +100.0% +200 +200 +1000 in 1s\n`+
		`all +"\\x1b\[2J" +100 `, out)

	top := replicas[0].Ctl("top", "--sampler", replicas[1].Address, "--search", "log", "--output", "json")
	frames, err := top.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, top.Start())
	defer func() { _, _ = top.Process.Kill(), top.Wait() }()
	var frame struct{ Types []struct{ Type string } }
	require.NoError(t, json.NewDecoder(frames).Decode(&frame))
	assert.Equal(t, []struct{ Type string }{{Type: "login"}}, frame.Types)
}
