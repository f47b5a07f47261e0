package table_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/services/sampler/internal/category"
	"github.com/fairway/fairway/services/sampler/internal/place"
	"github.com/fairway/fairway/services/sampler/internal/table"
)

func TestTheCapHoldsAndTheWeightsAddUpInAnyWindow(t *testing.T) {
	for seed, window := range []time.Duration{time.Second, 200 * time.Millisecond, 3 * time.Second} {
		w, sent := newWorld(t, uint64(seed), 3, 6, roomy, byKey(100, window)), map[string]int{}
		w.inOrder = true
		w.run(200, func(tick int) {
			for name, n := range map[string]int{
				"steady": 50, "bursty": 5000 * max(2-tick%60, 0) / 2, "fitful": w.rng.IntN(1 + w.rng.IntN(40)),
			} {
				w.send(n, typed(name))
				sent[name] += n
			}
		})
		for name, n := range sent {
			assert.InEpsilon(t, n, total(w.keptOf(name)), 1e-12, name)
			assert.LessOrEqual(t, peak(w.keptOf(name), window), int(100*window.Seconds()), name)
		}
		assert.Greater(t, len(w.keptOf("steady")), 750, "most of the budget is used, with a window of %v", window)
		assert.LessOrEqual(t, w.longest, window*3/2+3*tick) // time moves in ticks, so a wait can be just that
	}
}

func TestUnderTheCapEverythingIsKeptAtItsOwnWeight(t *testing.T) {
	for seed := range uint64(5) {
		w, sent := newWorld(t, seed, 3, 5, roomy, byKey(100, time.Second)), 0
		w.inOrder, w.slowRedis = true, seed%2 == 1
		var recent []int
		w.run(200, func(int) {
			room := 100 // arrivals right up to the cap, in clumps
			for _, n := range recent[max(len(recent)-21, 0):] {
				room -= n
			}
			n := w.rng.IntN(room+1) * w.rng.IntN(2)
			recent, sent = append(recent, n), sent+n
			w.send(n, typed("a"))
		})
		assert.Len(t, w.kept, sent)
		assert.LessOrEqual(t, peak(w.kept, time.Second), 100)
	}
}

func TestAQuietReplicaIsNotStarvedByBusyOnes(t *testing.T) {
	w := newWorld(t, 1, 3, 3, roomy, byKey(100, time.Second))
	w.run(200, func(tick int) {
		for i := range 600 {
			w.sendTo(i%2, typed("a"))
		}
		if tick%30 == 7 {
			w.sendTo(2, typed("a"))
		}
	})
	assert.Less(t, w.longest, 1300*time.Millisecond)
}

func TestPartitionsTakeTurnsWhenTheyOutnumberTheCap(t *testing.T) {
	w := newWorld(t, 1, 3, 12, roomy, byKey(3, time.Second))
	w.run(300, func(int) { w.send(30, typed("a")) })
	assert.InEpsilon(t, 9000, total(w.kept), 1e-12)
	assert.Equal(t, 3, peak(w.kept, time.Second))
	assert.Less(t, w.longest, 2*(12/3)*time.Second, "a replica's turn may cover only some of its partitions")
}

func TestWithoutRedisTheBoundIsTheCapAndWithHalfOfItTwice(t *testing.T) {
	for cutOff, bound := range map[int]int{3: 100, 1: 200} {
		w := newWorld(t, 1, 3, 6, roomy, byKey(100, time.Second))
		for _, r := range w.replicas[:cutOff] {
			r.cutOff = true
		}
		w.run(200, func(int) { w.send(100, typed("a")) })
		assert.InEpsilon(t, 20_000, total(w.kept), 1e-12)
		assert.LessOrEqual(t, peak(w.kept, time.Second), bound)
		assert.Greater(t, len(w.kept), 750)
	}
}

func weighing(name, weight string) stream.Record {
	r := typed(name)
	r.Headers = []*stream.Header{
		{Key: []byte(table.WeightHeader), Value: []byte(weight)}, {Key: []byte("own"), Value: nil},
	}
	return r
}

func TestIncomingWeightsAreCarriedAndBadOnesCountAsOne(t *testing.T) {
	w := newWorld(t, 1, 1, 1, roomy, byKey(5, time.Second))
	bad := []string{"", "x", "0", "0.5", "-3", "NaN", "Inf", "1e400", "1e200"}
	w.run(1, func(int) {
		w.send(100, weighing("a", "2.5"))
		w.send(1, weighing("a", "1000000"))
		for _, text := range bad {
			w.send(1, weighing("a", text))
		}
	})
	assert.InEpsilon(t, 1_000_250+len(bad), total(w.kept), 1e-12)
	assert.EqualValues(t, len(bad), w.replicas[0].Catalog.Counts("c").Unreadable)
	heavy := w.kept[slices.IndexFunc(w.kept, func(r stream.Record) bool { return r.Offset == 100 })]
	var headers []string
	for _, h := range heavy.Headers {
		headers = append(headers, fmt.Sprintf("%s=%s", h.Key, h.Value))
	}
	assert.Equal(t,
		[]string{"own=", "sample-weight=1000000", "sampling-percentage=0.000001", "sampled-at=1800000000050"}, headers)
	assert.Nil(t, heavy.Headers[0].Value)
}

func TestRulesThatNeedNoBudget(t *testing.T) {
	c, unlimited := byKey(1, time.Second), category.Rate(0)
	require.NoError(t, unlimited.UnmarshalText([]byte("Unlimited")))
	c.Match = []category.Condition{{Place: place.Place{Field: extract.Field{Key: true}}, Prefix: "app."}}
	c.AlwaysKeep = []category.Condition{{Place: inJSON("level"), Is: []string{"error"}}}
	c.Overrides = []category.Override{
		{Type: "app.n*", MaxRate: new(category.Rate)}, {Type: "app.audit", MaxRate: &unlimited},
	}
	w := newWorld(t, 1, 1, 1, roomy, c)
	w.run(1, func(int) {
		w.send(50, typed("app.noise"))
		w.send(3, stream.Record{Key: []byte("app.noise"), Value: []byte(`{"level":"error"}`)})
		w.send(50, weighing("app.audit", "2"))
		w.send(50, typed("other"))
	})
	assert.Zero(t, w.longest, "nothing waits for Redis")
	assert.InDelta(t, 3, total(w.keptOf("app.noise")), 0)
	assert.EqualValues(t, 50, w.replicas[0].Catalog.Counts("c").Refused)
	assert.Len(t, w.keptOf("app.audit"), 50)
	assert.InDelta(t, 100, total(w.keptOf("app.audit")), 0)
	require.Len(t, w.keptOf("other"), 50)
	assert.InDelta(t, 50, total(w.keptOf("other")), 0, "records that match no category count too")
	figures := map[string]table.Tally{}
	for _, f := range w.replicas[0].Catalog.Figures(w.now.Add(4*time.Minute), w.categories) {
		figures[f.Type] = f.Recent
	}
	assert.Equal(t, map[string]table.Tally{
		"app.noise": {Seen: 53, Kept: 3, SeenWeight: 53, KeptWeight: 3},
		"app.audit": {Seen: 50, Kept: 50, SeenWeight: 100, KeptWeight: 100},
		"":          {Seen: 50, Kept: 50, SeenWeight: 50, KeptWeight: 50},
	}, figures)
	assert.Empty(t, w.replicas[0].Catalog.Figures(w.now.Add(6*time.Minute), w.categories))
}

func TestADryRunKeepsEverythingAndLeavesTheWeightsAlone(t *testing.T) {
	c := byKey(10, time.Second)
	c.DryRun = true
	w := newWorld(t, 1, 1, 2, roomy, c)
	w.run(1, func(int) { w.send(1000, weighing("a", "3")) })
	marks, wouldWeigh := map[string]int{}, 0.0
	for _, r := range w.kept {
		marks[string(r.Header(table.DryRunHeader))]++
		wouldWeigh += number(r, table.DryRunWeightHeader)
	}
	assert.Equal(t, map[string]int{"keep": 10, "drop": 990}, marks)
	assert.InEpsilon(t, 3000, wouldWeigh, 1e-12)
	assert.InDelta(t, 3000, total(w.kept), 0)
}

func TestTypesPastTheLimitShareOneCappedWindow(t *testing.T) {
	w := newWorld(t, 1, 1, 2, table.Limits{Bytes: roomy.Bytes, Types: 10}, byKey(100, time.Second))
	w.run(40, func(int) {
		for i := range 500 {
			w.send(1, typed(fmt.Sprint(i)))
		}
		assert.LessOrEqual(t, w.replicas[0].Usage().Types, 10)
	})
	marked := slices.DeleteFunc(slices.Clone(w.kept), func(r stream.Record) bool {
		return r.Header(table.OverflowHeader) == nil
	})
	assert.InEpsilon(t, 490*40, total(marked), 1e-12)
	assert.Equal(t, 100, peak(marked, time.Second))
	assert.Len(t, w.kept, len(marked)+10*40)
}

func TestMemoryStaysInItsBudgetAndIntakeKeepsUp(t *testing.T) {
	const budget, size = 8 << 20, 200 << 10
	w := newWorld(t, 1, 1, 2, table.Limits{Bytes: budget, Types: 1000}, byKey(100, time.Second))
	value := make([]byte, size)
	w.run(200, func(int) { w.send(50, stream.Record{Key: []byte("large"), Value: value}) })
	assert.Less(t, w.mostUsed, budget+2*size)
	assert.InEpsilon(t, 10_000, total(w.kept), 1e-12)
	assert.Less(t,
		number(w.kept[len(w.kept)-1], table.SampledAtHeader)-number(w.kept[0], table.SampledAtHeader), 12_000.0)
}

func TestAReloadAppliesToNewRecordsAndLosesNoOldOne(t *testing.T) {
	w, before := newWorld(t, 1, 2, 2, roomy, byKey(100, time.Second)), 0
	w.run(150, func(tick int) {
		w.send(100, typed("a"))
		switch tick {
		case 50:
			w.categories = category.Compile([]category.Config{byKey(10, time.Second)}, nil)
		case 80:
			before = len(w.kept)
		}
	})
	assert.InEpsilon(t, 15_000, total(w.kept), 1e-12)
	assert.Equal(t, 100, peak(w.kept, time.Second))
	assert.Equal(t, 10, peak(w.kept[before:], time.Second))
}

func TestAReloadKeepsEachTypesOrder(t *testing.T) {
	w := newWorld(t, 1, 2, 2, roomy, byKey(20, time.Second))
	w.inOrder = true
	rates := []category.Rate{1000, 20, category.Rate(math.Inf(1)), 5, 50}
	w.run(200, func(tick int) {
		w.send(30, typed("a"))
		if tick%37 == 36 {
			w.categories = category.Compile([]category.Config{byKey(rates[tick/37], time.Second)}, nil)
		}
	})
	assert.InEpsilon(t, 6000, total(w.kept), 1e-12)
}

func TestManyQuietTypesOnManyPartitionsNeverHoldIntakeUp(t *testing.T) {
	// A tenth of 5,000 types at 8,000 records a second, in an eighth of the default memory.
	w := newWorld(t, 1, 1, 48, table.Limits{Bytes: 8 << 20, Types: 1000}, byKey(100, time.Minute))
	for range 100 {
		for range 40 {
			w.send(1, typed(fmt.Sprint(w.rng.IntN(500))))
		}
		w.step()
	}
	assert.Len(t, w.kept, 100*40)
	assert.Less(t, w.mostUsed, 1<<20)
}

func TestASlowAnswerAppliesOnlyToTheRecordsThatItWasAskedFor(t *testing.T) {
	w := newWorld(t, 1, 3, 6, roomy, byKey(100, time.Second))
	w.inOrder, w.slowRedis = true, true
	w.run(200, func(int) { w.send(100, typed("a")) })
	assert.InEpsilon(t, 20_000, total(w.kept), 1e-12)
	assert.LessOrEqual(t, peak(w.kept, time.Second), 100)
	assert.Greater(t, len(w.kept), 750)
	for _, r := range w.kept {
		require.LessOrEqual(t, float64(r.Timestamp), number(r, table.SampledAtHeader))
	}
}

func TestClosingAPartitionFreesItsMemory(t *testing.T) {
	w := newWorld(t, 1, 1, 1, roomy, byKey(10, time.Second))
	for range 3 {
		w.send(100, typed("a"))
		w.step()
	}
	p := w.partitions[0]
	p.owner.Close(p.Partition)
	p.settled = nil
	w.run(0, nil)
	assert.Len(t, w.kept, 10)
}

func TestMinutesAddUpThoughTimesLagAtRandom(t *testing.T) {
	for seed, config := range []category.Config{byKey(100, time.Second), byKey(10, 5*time.Second), sharing(50)} {
		w := newWorld(t, uint64(seed), 2, 4, roomy, config)
		w.inOrder, w.slowRedis = true, seed == 0
		w.now = w.now.Add(55 * time.Second)
		w.run(400, func(int) {
			for _, name := range slices.Concat(slices.Repeat([]string{"over"}, 50), []string{"under"}) {
				w.send(1, stream.Record{Key: []byte(name), Timestamp: w.now.UnixMilli() + 1000 - w.rng.Int64N(11_000)})
			}
		})
		w.assertTotals("over", time.Minute)
		w.assertTotals("under", time.Minute)
		assert.LessOrEqual(t, peak(w.keptOf("over"), w.categories[0].Window), w.categories[0].Cap)
	}
}
