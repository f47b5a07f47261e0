package table_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/services/sampler/internal/category"
	"github.com/fairway/fairway/services/sampler/internal/table"
	"github.com/fairway/fairway/services/sampler/internal/weight"
)

func sharing(totalRate category.Rate) category.Config {
	return category.Config{Name: "c", EventType: typeInKey, TotalRate: &totalRate}
}

func TestABudgetIsDividedMaxMin(t *testing.T) {
	rates := map[string]int{"rare": 1, "modest": 8, "hot": 200, "hotter": 1000}
	for _, when := range []string{"live", "in a backlog"} {
		t.Run(when, func(t *testing.T) {
			w := newWorld(t, 1, 3, 6, roomy, sharing(50))
			w.inOrder = true
			if when == "live" {
				w.run(600, func(int) { w.history(tick, 0, rates) })
			} else {
				w.history(90*time.Second, time.Minute, rates)
				w.run(0, nil)
			}
			w.assertCap(w.kept, 50)
			assert.Len(t, w.keptOf("rare"), 30)
			assert.Len(t, w.keptOf("modest"), 30*8)
			for _, name := range []string{"hot", "hotter"} {
				w.assertTotals(name, time.Minute)
				assert.InEpsilon(t, 30*(50-9)/2, len(w.keptOf(name)), 0.2, name)
			}
		})
	}
}

func TestTypesThatOutnumberABudgetTakeTurns(t *testing.T) {
	w, rates := newWorld(t, 1, 3, 3, roomy, sharing(20)), map[string]int{}
	for i := range 40 {
		rates[fmt.Sprint(i)] = 20
	}
	w.run(400, func(int) { w.history(tick, 0, rates) })
	w.assertCap(w.kept, 20)
	for name := range rates {
		w.assertTotals(name, time.Minute)
	}
	assert.Less(t, w.longest, 15*time.Second, "120 cells need six windows for a turn each")
}

// catchUpUnderATightBudget has four cells for each place, and returns how many records were sampled on the clock.
func catchUpUnderATightBudget(t *testing.T, memory int) (displaced int64) {
	w, rates := newWorld(t, 1, 1, 4, table.Limits{Bytes: memory, Types: 1000}, sharing(41)), map[string]int{}
	for i := range 41 {
		rates[fmt.Sprint(i)] = 7
	}
	ago := w.now.Sub(w.now.Truncate(time.Minute)) + time.Minute
	w.history(ago+3*time.Minute, ago, rates)
	w.run(0, nil)
	for name := range rates {
		w.assertTotals(name, time.Minute)
	}
	return w.replicas[0].Catalog.Counts("c").Displaced
}

// A few windows are judged at a time, so a minute's last cells often come without one that has a place.
func TestACatchUpWithMoreCellsThanPlacesNeverWaitsForTheClock(t *testing.T) {
	assert.Zero(t, catchUpUnderATightBudget(t, 768<<10))
}

func TestACatchUpEndsThoughCellsWithoutAPlaceFillTheMemory(t *testing.T) {
	assert.Positive(t, catchUpUnderATightBudget(t, 256<<10))
}

// logLines sends one tick's share of so many lines a second that each have an id, and three rare lines a second.
func (w *world) logLines(tick, rate int, began time.Time, id func() string) {
	at := began.UnixMilli() + int64(tick)*50
	for range rate / 20 {
		line := fmt.Appendf(nil, []string{"request %s done", "user %s came", "cache miss for %s"}[w.rng.IntN(3)], id())
		w.send(1, stream.Record{Key: line, Timestamp: at})
	}
	if tick%7 == 0 {
		line := []string{"disk full", "disk full", "lost lease " + id()}[w.rng.IntN(3)]
		w.send(1, stream.Record{Key: []byte(line), Value: []byte("rare"), Timestamp: at})
	}
}

func TestLinesWithIdsInThemCostABudgetNoRareLine(t *testing.T) {
	const ticks = 630
	for _, c := range []struct {
		replicas, rate int
		inBacklog      bool
	}{{1, 300, false}, {3, 300, false}, {1, 60, false}, {3, 100, false}, {2, 2000, false}, {1, 300, true}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			w := newWorld(t, 1, c.replicas, 6, roomy, sharing(50))
			id := func() string { return fmt.Sprintf("%016x", w.rng.Uint64()) }
			for tick := 0; c.inBacklog && tick < ticks; tick++ {
				w.logLines(tick, c.rate, start.Add(-time.Hour), id)
			}
			crowded := false
			w.run(ticks, func(tick int) {
				if !c.inBacklog {
					w.logLines(tick, c.rate, start, id)
				}
				crowded = crowded || len(w.replicas[0].Health(w.now).Crowded) > 0
			})
			rare := slices.DeleteFunc(slices.Clone(w.kept), func(r stream.Record) bool { return r.Value == nil })
			assert.Len(t, rare, ticks/7)
			assert.InEpsilon(t, ticks*c.rate/20+ticks/7, total(w.kept), 1e-9)
			w.assertCap(w.kept, 50)
			assert.Less(t, w.longest, 10*time.Second)
			assert.True(t, crowded)
		})
	}
}

func TestTypesThatABudgetHasPlacesForAreNotGroupedHoweverManyTheReplicas(t *testing.T) {
	w, rates := newWorld(t, 1, 6, 6, roomy, sharing(200)), map[string]int{}
	for i := range 180 {
		rates[fmt.Sprint(i)] = 20
	}
	w.run(40, func(int) { w.history(tick, 0, rates) })
	for name := range rates {
		w.assertTotals(name, time.Minute)
	}
}

func TestTypesThatNoMaskCanGroupDoNotWaitLong(t *testing.T) {
	const ticks = 630
	w := newWorld(t, 1, 2, 6, roomy, sharing(50))
	word := func() string { return strings.Map(func(rune) rune { return 'g' + w.rng.Int32N(20) }, "letters") }
	w.run(ticks, func(tick int) { w.logLines(tick, 300, start, word) })
	assert.InEpsilon(t, ticks*15+ticks/7, total(w.kept), 1e-9)
	assert.Less(t, w.longest, 15*time.Second)
}

func byTrace(unit category.Unit) category.Config {
	unit.Header = "trace"
	return category.Config{Name: "c", EventType: typeInKey, Unit: unit}
}

// traces sends the spans of one tick, of 200 traces a second that each have ten spans in a second.
func (w *world) traces(tick int, began time.Time) {
	for span := range 10 {
		for i := range 10 {
			if first := tick - 2*span; first >= 0 {
				w.send(1, stream.Record{
					Key: fmt.Append(nil, "span-", span), Timestamp: began.UnixMilli() + int64(tick)*50,
					Headers: []*stream.Header{{Key: []byte("trace"), Value: fmt.Appendf(nil, "%d.5", first*10+i)}},
				})
			}
		}
	}
}

// whole returns the share of the kept traces that have all their spans, of those that began between two ticks.
func whole(kept []stream.Record, from, to int) float64 {
	spans, n := map[float64]int{}, 0.0
	for _, r := range kept {
		if trace := number(r, "trace"); int(trace)/10 >= from && int(trace)/10 < to {
			spans[trace]++
		}
	}
	for _, count := range spans {
		if count == 10 {
			n++
		}
	}
	return n / float64(len(spans))
}

func TestUnitsAreKeptWholeAtARateThatAdapts(t *testing.T) {
	const ticks = 1200
	for _, when := range []string{"live", "in a backlog"} {
		t.Run(when, func(t *testing.T) {
			w := newWorld(t, 1, 3, 6, roomy, byTrace(category.Unit{Rate: new(category.Rate(200))}))
			if when == "live" {
				w.run(ticks, func(tick int) { w.traces(tick, start) })
			} else {
				for tick := range ticks {
					w.traces(tick, start.Add(-time.Hour))
				}
				w.run(0, nil)
			}
			assert.GreaterOrEqual(t, whole(w.kept, 100, ticks-20), 0.99)
			assert.InEpsilon(t, 60*200, len(w.kept), 0.2)
			assert.InEpsilon(t, ticks*100, total(w.kept), 0.1, "three standard errors, for 1,200 traces")
		})
	}
}

// A partition's allowance is for about 1,300 records, and a span of 15 s has 7,500 on each and keeps 3,000 or 12,000.
func TestACatchUpByUnitKeepsToItsRateWhenMemoryIsShort(t *testing.T) {
	const seconds, firstSpans = 120, 30
	for _, rate := range []float64{200, 800} {
		t.Run(fmt.Sprint(rate), func(t *testing.T) {
			limits := table.Limits{Bytes: 4 << 20, Types: 100}
			w := newWorld(t, 1, 1, 4, limits, byTrace(category.Unit{Rate: new(category.Rate(rate))}))
			began := start.Add(-time.Hour)
			for tick := range seconds * 20 {
				w.traces(tick, began)
			}
			w.run(0, nil)
			later := slices.DeleteFunc(slices.Clone(w.kept), func(r stream.Record) bool {
				return r.Timestamp < began.Add(firstSpans*time.Second).UnixMilli()
			})
			assert.InEpsilon(t, (seconds-firstSpans)*rate, len(later), 0.1)
			assert.GreaterOrEqual(t, whole(w.kept, firstSpans*20, seconds*20-20), 0.98)
			assert.InEpsilon(t, seconds*2000, total(w.kept), 0.1)
		})
	}
}

// A broker may stall, and an exporter may send all that it has every few seconds. Neither changes the rate.
func TestUnitsStayWholeThoughTheirRecordsComeInBursts(t *testing.T) {
	const ticks = 1200
	for seed := range uint64(6) {
		w := newWorld(t, seed, 1+int(seed%3), 6, roomy, byTrace(category.Unit{Rate: new(category.Rate(200))}))
		period := 40 + w.rng.IntN(160)
		pause, sent := 10+w.rng.IntN(period/2), 0
		w.run(ticks, func(tick int) {
			if tick%period >= period-pause {
				return
			}
			for due := min(tick, sent+3); sent <= due; sent++ { // what was held back comes at four times the rate
				w.traces(sent, start)
			}
		})
		scene := fmt.Sprintf("a pause of %d ticks in every %d", pause, period)
		assert.GreaterOrEqual(t, whole(w.kept, 300, sent-20), 0.98, scene)
		assert.InEpsilon(t, sent*10, len(w.kept), 0.35, scene)
		assert.InEpsilon(t, sent*100, total(w.kept), 0.15, scene)
	}
}

func TestTheRatioFollowsTheLoadUpAndDown(t *testing.T) {
	w := newWorld(t, 1, 3, 6, roomy, byTrace(category.Unit{}))
	var marks []int
	w.run(1200, func(tick int) {
		if tick%200 == 0 {
			marks = append(marks, len(w.kept))
		}
		w.send([]int{2, 500, 500, 2, 2, 2}[tick/200], typed("a"))
	})
	assert.Equal(t, 400, marks[1], "under the rate, everything is kept")
	assert.Less(t, marks[2]-marks[1], 4*1000, "of a surge to 100 times the rate")
	assert.InEpsilon(t, 1000, marks[3]-marks[2], 0.2)
	assert.Equal(t, 400, len(w.kept)-marks[5], "and afterwards everything is kept again")
}

func TestChainedSamplersAgreeOnUnits(t *testing.T) {
	sample := func(ratio float64, load func(w *world)) []stream.Record {
		w := newWorld(t, 1, 2, 2, roomy, byTrace(category.Unit{Ratio: &ratio}))
		w.run(1, func(int) { load(w) })
		return w.kept
	}
	source := func(w *world) {
		for tick := range 200 {
			w.traces(tick, start)
		}
	}
	again := func(ratio float64, records []stream.Record) []stream.Record {
		return sample(ratio, func(w *world) {
			for _, r := range records {
				w.send(1, r)
			}
		})
	}
	describe := func(records []stream.Record) (lines []string) {
		for _, r := range records {
			lines = append(lines, fmt.Sprintf("%s %s %s", r.Header("trace"), r.Key, r.Header(table.WeightHeader)))
		}
		return slices.Sorted(slices.Values(lines))
	}
	direct := sample(0.125, source)
	require.InDelta(t, 1, whole(direct, 0, 180), 0)
	assert.InEpsilon(t, 19_100, total(direct), 0.2)
	assert.Equal(t, describe(direct), describe(again(0.125, sample(0.5, source))))
	assert.Equal(t, describe(direct), describe(again(0.5, direct)))
}

func TestRecordsWithAPlaceholderForAUnitAreUnitsOfTheirOwn(t *testing.T) {
	for _, id := range []string{
		strings.Repeat("0", 32), "00000000-0000-0000-0000-000000000000", string(make([]byte, 16)),
		"AAAAAAAAAAAAAAAAAAAAAA==", "0", "0x0", "-", "None", "null", "",
	} {
		w := newWorld(t, 1, 1, 1, roomy, byTrace(category.Unit{Ratio: new(0.25)}))
		w.run(1, func(int) {
			w.send(4000, stream.Record{Headers: []*stream.Header{{Key: []byte("trace"), Value: []byte(id)}}})
		})
		assert.InEpsilon(t, 4000, total(w.kept), 0.1, "%q", id)
	}
}

// Each unit has three records, and the first is always kept by the second sampler of three.
func TestChainedSamplersAddUpThoughTheirHeadersAreLost(t *testing.T) {
	const units = 20_000
	var source []stream.Record
	for i := range 3 * units {
		source = append(source, stream.Record{Value: fmt.Appendf(nil, `{"trace":"t%d","span":%d}`, i/3, i%3)})
	}
	for name, config := range map[string]weight.Config{
		"to":          {To: weight.Destination{JSON: "rate"}},
		"from and to": {From: inJSON("rate"), To: weight.Destination{JSON: "rate"}},
	} {
		stage := uint64(0)
		pass := func(records []stream.Record, withHeaders bool, c category.Config) []stream.Record {
			w := newWorld(t, 1, 1, 1, roomy, c)
			stage++
			w.parser = table.Parser{Weights: config.Codec(nil), Salt: stage}
			w.run(1, func(int) {
				for _, r := range records {
					if !withHeaders {
						r.Headers = nil
					}
					w.send(1, r)
				}
			})
			w.parser.Weights.Write(w.kept)
			return w.kept
		}
		sample := func(
			records []stream.Record, withHeaders bool, ratio float64, keep ...category.Condition,
		) []stream.Record {
			return pass(records, withHeaders, category.Config{
				Name: "c", Unit: category.Unit{Place: inJSON("trace"), Ratio: &ratio}, AlwaysKeep: keep,
			})
		}
		first := sample(source, false, 0.5)
		second := sample(first, false, 0.5, category.Condition{Place: inJSON("span"), Is: []string{"0"}})
		third := sample(second, true, 0.2)
		afterTypes := sample(pass(first, false, byKey(10_000, time.Second)), true, 0.5)
		for _, kept := range [][]stream.Record{second, third, sample(first, false, 0.1), afterTypes} {
			assert.InEpsilon(t, 3*units, total(kept), 0.1, name)
		}
		spans, traceOf := map[string]int{}, extract.Field{JSON: "trace"}.Func(nil)
		for i := range third {
			spans[string(traceOf(&third[i]))]++
		}
		assert.Len(t, third, 3*len(spans), "%s: the units are whole", name)
	}
}
