package truth

import "math"

// A Join pairs each record with those of another topic that have its group and are near it in time.
type Join struct {
	Other *Tally
	// The other record's time is from Before earlier to After later, both included.
	Before, After int64
	// Left also gives a result for each record that has no partner.
	Left bool
}

// Join expects each group's results. Which late ones a job loses depends on the order in which it happens to read the
// two topics, so all that it may lose are optional.
func (t *Tally) Join(job Job, j Join) *Expectation {
	x := t.newExpectation(job)
	x.finalTime, x.Duplicates = min(x.finalTime, j.Other.FinalTime()), x.Duplicates+j.Other.Duplicates
	others := j.Other.byGroup(j.Other.beside(t), job)
	for group, records := range t.byGroup(t.beside(j.Other), job) {
		candidates := others[group]
		for _, r := range records {
			first, end := between(candidates, r.at-j.Before, r.at+j.After)
			for _, other := range candidates[first:end] {
				// Flink drops a record that is behind the watermark. Streams keeps each for the window's whole width.
				overdue := max(r.lateness(), other.lateness())
				if !job.IsFlink {
					overdue = max(r.now, other.now) - min(r.at, other.at) - j.Before - j.After
				}
				x.window(Window{Group: group}, 0).add(r.amount, x.isLate(overdue))
			}
			if j.Left {
				x.unmatched(group, r, candidates[first:end], r.at+j.After)
			}
		}
	}
	return x
}

// unmatched expects a left join's result for a record with no partners. One with partners may get it as well, if the
// job gives up waiting for them. The last of them can be at the time until.
func (x *Expectation) unmatched(group string, r timed, partners []timed, until int64) {
	soonest, seenBy := int64(math.MaxInt64), int64(math.MaxInt64)
	for _, other := range partners {
		soonest, seenBy = min(soonest, other.lateness()), min(seenBy, other.now)
	}
	late := x.isLate(r.lateness())
	// Whatever its grace, Streams doesn't wait at all if its time is already past the window when the record comes.
	hasty := !x.job.IsFlink && min(r.now, seenBy) > until
	if len(partners) > 0 && !x.isLate(soonest) && !late && !hasty {
		return
	}
	e := x.window(Window{Group: group, Unmatched: true}, until+1)
	e.add(r.amount, late || len(partners) > 0)
	if !x.job.IsFlink {
		e.End, e.waitsTwice = max(e.End, until+(until-r.at)+1), true
	}
}

// lateness is how overdue a record is for a job that wants it before its time has moved on.
func (r timed) lateness() int64 { return r.now - r.at - 1 }

// beside is Streams for a job that reads another topic too. On a backlog, it takes the two topics' records in the
// order of their timestamps, so the other adds nothing to its time. If it keeps up, it has also seen all that the
// other's partition had been sent by then.
func (t *Tally) beside(other *Tally) Engine {
	return func(yield func(*Arrival, int64) bool) {
		for p, arrivals := range t.Partitions {
			var unseen []Arrival
			if len(other.Partitions) == len(t.Partitions) {
				unseen = other.Partitions[p]
			}
			var now int64
			for i := range arrivals {
				for ; len(unseen) > 0 && unseen[0].Received <= arrivals[i].Received; unseen = unseen[1:] {
					now = max(now, unseen[0].Happened)
				}
				now = max(now, arrivals[i].Happened)
				if !yield(&arrivals[i], now) {
					return
				}
			}
		}
	}
}
