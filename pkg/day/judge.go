package day

import (
	"cmp"
	"fmt"
	"slices"
)

// LargestBatch is the most jobs in a batch that isn't part of a flood.
const LargestBatch = 200

// A Size is a range of batches' numbers of jobs.
type Size struct{ Least, Most int }

// Sizes are judged each for itself, so that the many small batches can't hide the few large ones.
var Sizes = [...]Size{{1, 3}, {4, 10}, {11, 50}, {51, LargestBatch}}

func (s Size) String() string { return fmt.Sprintf("%d to %d", s.Least, s.Most) }

// A Limit is so many times the ideal queue's wait, and so many seconds on top, or one job if that is longer.
type Limit struct{ Times, Seconds float64 }

// A Target has the limits on the median and the p95 of each size's waits, and on the work done.
type Target struct {
	Median [len(Sizes)]Limit
	P95    Limit
	Work   float64 // the least, over a plain topic's
}

// The targets.
var (
	// QuickCommits is for a consumer that commits after each poll, or every 100 ms.
	QuickCommits = Target{
		Median: [...]Limit{{1.5, 0.3}, {1.5, 0.3}, {1.5, 0.3}, {1.5, 0.3}}, P95: Limit{1.5, 1}, Work: 0.95,
	}
	// SlowCommits is for one that commits every 5 s.
	SlowCommits = Target{Median: [...]Limit{{2, 1}, {2, 1}, {2, 5}, {2, 5}}, P95: Limit{2, 5}, Work: 0.95}
	// Surprises is for quick commits on a day that no commit can foretell, as when a few jobs are very long.
	Surprises = Target{Median: [...]Limit{{2, 1}, {2, 1}, {2, 1}, {2, 1}}, P95: Limit{3, 5}, Work: 0.95}
)

// Waits returns those of the tenants' batches of one size, from the shortest.
func (d *Day) Waits(o Outcome, size Size) (waits []float64) {
	for i, b := range d.Batches {
		if !b.Flood && len(b.Jobs) >= size.Least && len(b.Jobs) <= size.Most {
			waits = append(waits, o.Waits[i])
		}
	}
	slices.Sort(waits)
	return waits
}

// Quantile returns the least of some sorted values that this part of them doesn't exceed.
func Quantile(sorted []float64, part float64) float64 {
	return sorted[min(int(part*float64(len(sorted))), len(sorted)-1)]
}

// Allowed returns the wait that a limit allows on this day, given the ideal queue's.
func (d *Day) Allowed(limit Limit, ideal float64) float64 {
	return limit.Times*ideal + max(limit.Seconds, d.LongJob)
}

// A Score adds up days. Their waits lie orders of magnitude apart, so each is first divided by what its own day allows.
// Each day counts the same, however many batches it has.
type Score struct {
	median, p95 [len(Sizes)][]weighed
	work        []float64 // over what the target asks for
	// Days counts them, and DaysMet those that meet every limit by themselves.
	Days, DaysMet int
}

type weighed struct{ value, weight float64 }

// Add takes what the relay made of a day, and the work done on a plain topic. It returns that day's own verdict.
func (s *Score) Add(target Target, d *Day, relay Outcome, plainWork float64) Verdict {
	one, ideal := Score{work: []float64{relay.Work / plainWork / target.Work}}, d.Ideal()
	for i, size := range Sizes {
		waits, best := d.Waits(relay, size), d.Waits(ideal, size)
		if len(waits) == 0 {
			continue
		}
		median, p95 := d.Allowed(target.Median[i], Quantile(best, 0.5)), d.Allowed(target.P95, Quantile(best, 0.95))
		for _, wait := range waits {
			weight := 1 / float64(len(waits))
			one.median[i] = append(one.median[i], weighed{wait / median, weight})
			one.p95[i] = append(one.p95[i], weighed{wait / p95, weight})
		}
		s.median[i], s.p95[i] = append(s.median[i], one.median[i]...), append(s.p95[i], one.p95[i]...)
	}
	verdict := one.Verdict()
	s.work, s.Days = append(s.work, one.work...), s.Days+1
	if verdict.Met() {
		s.DaysMet++
	}
	return verdict
}

// A Verdict has each figure over its limit. So a wait may be 1 at most, and the work must be 1 at least.
type Verdict struct {
	Median, P95 [len(Sizes)]float64
	Work        float64
}

// Verdict judges the days so far.
func (s *Score) Verdict() (v Verdict) {
	for i := range Sizes {
		v.Median[i], v.P95[i] = weighedQuantile(s.median[i], 0.5), weighedQuantile(s.p95[i], 0.95)
	}
	for _, work := range s.work {
		v.Work += work / float64(len(s.work))
	}
	return v
}

// Met reports whether every figure is within its limit.
func (v Verdict) Met() bool {
	return slices.Max(v.Median[:]) <= 1 && slices.Max(v.P95[:]) <= 1 && v.Work >= 1
}

func (v Verdict) String() string {
	return fmt.Sprintf("median %.2f, p95 %.2f, work %.3f", v.Median, v.P95, v.Work)
}

func weighedQuantile(all []weighed, part float64) (value float64) {
	slices.SortFunc(all, func(a, b weighed) int { return cmp.Compare(a.value, b.value) })
	left := 0.0
	for _, w := range all {
		left += part * w.weight
	}
	for i := 0; i < len(all) && left > -1e-9; i++ {
		value, left = all[i].value, left-all[i].weight
	}
	return value
}
