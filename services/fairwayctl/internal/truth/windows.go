package truth

// Hopping expects windows of the tally's size that start at each multiple of slide. Flink calls them sliding windows.
// They are tumbling ones if the slide is their size.
func (t *Tally) Hopping(job Job, slide int64) *Expectation {
	x := t.newExpectation(job)
	for a, now := range t.Streams {
		if a.Duplicate && !job.CountsDuplicates {
			continue
		}
		for start := a.Happened - a.Happened%slide; start+t.WindowMs > a.Happened; start -= slide {
			e := x.window(Window{Start: start, Group: a.Window.Group}, start+t.WindowMs)
			if late := x.isLate(now - e.End); late && !job.IsFlink {
				e.Dropped++
			} else {
				e.add(a.Amount, late) // Flink's time is anywhere up to Streams'
			}
		}
	}
	return x
}

// Sliding expects Kafka Streams' SlidingWindows. One ends at each record, and one starts just after each record unless
// it would be empty. Both ends are included. The job must have no Delay: Streams fills a new window from its
// neighbour, so a dropped record's effect spreads in ways that depend on its caches.
func (t *Tally) Sliding(job Job, size int64) *Expectation {
	x := t.newExpectation(job)
	for group, records := range t.byGroup(t.Streams, job) {
		sums := runningSums(records)
		for _, r := range records {
			x.isLate(r.now - r.at - 1)
			for _, start := range [...]int64{r.at - size, r.at + 1} {
				if first, end := between(records, start, start+size); end > first {
					x.window(Window{Start: start, Group: group}, start+size+1).Count = Count{
						Records: int64(end - first),
						Sum:     sums[end].sum - sums[first].sum + (sums[end].lost - sums[first].lost),
					}
				}
			}
		}
	}
	return x
}

// A runningSum keeps what rounding has lost, or the difference of two large sums would have few right digits.
type runningSum struct{ sum, lost float64 }

// runningSums returns the sum of the first n records, for each n.
func runningSums(records []timed) []runningSum {
	sums := make([]runningSum, len(records)+1)
	for i, r := range records {
		before := sums[i]
		sum := before.sum + r.amount
		added := sum - before.sum // Knuth's TwoSum
		sums[i+1] = runningSum{sum: sum, lost: before.lost + (before.sum - (sum - added)) + (r.amount - added)}
	}
	return sums
}

// SessionWindows expects a window for each run of a group's records with no more than gap between one and the next.
// It starts at the first of them.
func (t *Tally) SessionWindows(job Job, gap int64) *Expectation {
	x := t.newExpectation(job)
	for group, records := range t.byGroup(t.Streams, job) {
		var start, previous int64
		for i, r := range records {
			if i == 0 || r.at-previous > gap {
				start, previous = r.at, r.at
			}
			e := x.window(Window{Start: start, Group: group}, r.at+gap+1)
			e.add(r.amount, false)
			// If the session before the record may have closed, the job may drop the record or split the session.
			e.Unknown = x.isLate(r.now-previous-gap) || e.Unknown
			previous = r.at
		}
	}
	return x
}
