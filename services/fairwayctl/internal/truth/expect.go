package truth

import (
	"cmp"
	"math"
	"slices"
)

// A Job says how a stream job treats duplicates and late records.
type Job struct {
	CountsDuplicates bool
	// Delay is its grace period or out-of-orderness. Without one, it is expected to drop nothing.
	Delay   *Milliseconds
	IsFlink bool // or else Kafka Streams
}

// An Expectation is what a job should give.
type Expectation struct {
	Windows map[Window]*Expected
	// SafeDelay is enough for the job to drop nothing.
	SafeDelay Milliseconds
	// Duplicates is the number of events that were sent twice.
	Duplicates int64

	job       Job
	finalTime int64 // that the job reaches in every partition
}

// Expected is the right result for one window.
type Expected struct {
	Count // what the job must have
	// Optional is the late records that it may have beside those, since that depends on how its fetches fall.
	Optional int64
	Dropped  int64 // the late records that it can't have
	// End is the event time at which the window closes, in a job with no delay.
	End int64
	// Unknown is set where late records may have given the window other bounds.
	Unknown bool

	// After Streams has reported a left join's unmatched records, it doesn't look again until the newest that it holds
	// is due. So one may wait for the window and the grace twice over.
	waitsTwice bool

	optionalGains, optionalLosses float64 // the sums of the optional records' positive and negative amounts
}

// IsOpen reports whether a job with some delay may have yet to close a window when the records end.
func (x *Expectation) IsOpen(e *Expected, delay Milliseconds) bool {
	if e.waitsTwice {
		delay *= 2
	}
	return e.End > x.finalTime-int64(delay)
}

// Allows reports whether a job's count is right.
func (e *Expected) Allows(records int64) bool {
	return records >= e.Records && records <= e.Records+e.Optional
}

// AllowsSum reports whether a job's sum is right.
func (e *Expected) AllowsSum(sum float64) bool {
	tolerance := 1e-9 * max(1, math.Abs(e.Sum)) // a sum of doubles depends on the order of its terms
	return sum >= e.Sum+e.optionalLosses-tolerance && sum <= e.Sum+e.optionalGains+tolerance
}

func (t *Tally) newExpectation(job Job) *Expectation {
	return &Expectation{
		Windows: make(map[Window]*Expected, len(t.Windows)), Duplicates: t.Duplicates,
		finalTime: t.FinalTime(), job: job,
	}
}

// window returns a window's entry, which closes no earlier than end.
func (x *Expectation) window(w Window, end int64) *Expected {
	e := x.Windows[w]
	if e == nil {
		e = &Expected{}
		x.Windows[w] = e
	}
	e.End = max(e.End, end)
	return e
}

// isLate takes how far the job's time may be past the moment at which, with no delay, it loses a record.
func (x *Expectation) isLate(overdue int64) bool {
	x.SafeDelay = max(x.SafeDelay, Milliseconds(overdue+1))
	return x.job.Delay != nil && overdue >= int64(*x.job.Delay)
}

func (e *Expected) add(amount float64, optional bool) {
	if optional {
		e.Optional++
		e.optionalGains, e.optionalLosses = e.optionalGains+max(amount, 0), e.optionalLosses+min(amount, 0)
	} else {
		e.Records, e.Sum = e.Records+1, e.Sum+amount
	}
}

// A timed record has the greatest event time that a job can have reached when it gets to the record.
type timed struct {
	at, now int64
	amount  float64
}

// byGroup returns the records that a job counts, in the order of their times.
func (t *Tally) byGroup(engine Engine, job Job) map[string][]timed {
	groups := make(map[string][]timed, len(t.Windows)) // there are no more, and a map of millions is slow to grow
	for a, now := range engine {
		if job.CountsDuplicates || !a.Duplicate {
			groups[a.Window.Group] = append(groups[a.Window.Group], timed{at: a.Happened, now: now, amount: a.Amount})
		}
	}
	for _, records := range groups {
		slices.SortFunc(records, func(a, b timed) int { return cmp.Compare(a.at, b.at) })
	}
	return groups
}

// between returns the bounds of the records from one time to another, both included.
func between(records []timed, from, to int64) (first, end int) {
	compare := func(r timed, at int64) int { return cmp.Compare(r.at, at) }
	first, _ = slices.BinarySearchFunc(records, from, compare)
	end, _ = slices.BinarySearchFunc(records, to+1, compare)
	return first, end
}
