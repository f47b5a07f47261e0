package day

import (
	"cmp"
	"slices"
)

// An Outcome is what a queue made of a day.
type Outcome struct {
	// Waits has, for each batch, the time from its sending until its last job started.
	// If that never did, it is the time until the watching ended.
	Waits []float64
	// Work is the consumer's time that went to jobs before the day's end.
	Work float64
}

// Ran adds a job of the batch with that index to an outcome.
func (o *Outcome) Ran(d *Day, batch int, start, end float64) {
	if o.Waits == nil {
		o.Waits = make([]float64, len(d.Batches))
	}
	o.Waits[batch] = max(o.Waits[batch], start-d.Batches[batch].At)
	o.Work += max(min(end, d.Length)-start, 0)
}

// A line is one tenant's waiting jobs in the ideal queue.
type line struct {
	batches []int
	next    int     // job of the first batch
	had     float64 // of the worker's time
}

// Ideal plays a day through an ideal fair queue: a free worker at once takes the next job of the tenant that has had
// least of its time. A tenant saves nothing up while it is idle.
func (d *Day) Ideal() (o Outcome) {
	var waiting []*line
	lines, now, level := map[string]*line{}, 0.0, 0.0
	for sent := 0; sent < len(d.Batches) || len(waiting) > 0; {
		if len(waiting) == 0 {
			now = max(now, d.Batches[sent].At)
		}
		for ; sent < len(d.Batches) && d.Batches[sent].At <= now; sent++ {
			l := cmp.Or(lines[d.Batches[sent].Tenant], &line{})
			if len(l.batches) == 0 {
				l.had, waiting = max(l.had, level), append(waiting, l)
			}
			l.batches, lines[d.Batches[sent].Tenant] = append(l.batches, sent), l
		}

		l := slices.MinFunc(waiting, func(a, b *line) int { return cmp.Compare(a.had, b.had) })
		jobs := d.Batches[l.batches[0]].Jobs
		takes := d.Takes(jobs[l.next], now)
		o.Ran(d, l.batches[0], now, now+takes)
		level, l.had, now, l.next = l.had, l.had+takes, now+takes, l.next+1
		if l.next == len(jobs) {
			l.batches, l.next = l.batches[1:], 0
		}
		if len(l.batches) == 0 {
			waiting = slices.DeleteFunc(waiting, func(other *line) bool { return other == l })
		}
	}
	return o
}
