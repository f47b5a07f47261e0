package pacer

// A queue is the prediction of what a consumer has before it. Each commit starts it anew.
type queue struct {
	freeAt float64 // when the consumer will have done all that has been picked for it
	// All that isn't known to be finished, with what the consumer has done since its last commit.
	work, records float64
	longestJob    float64
	recounts      int
	full          bool // whether it has reached the aim, and not yet fallen well below it
}

// add takes records that can be read from some time on, or with negative numbers takes them away.
func (q *queue) add(from, work, records float64) {
	q.work, q.records = max(q.work+work, 0), max(q.records+records, 0)
	if work > 0 {
		q.freeAt = max(q.freeAt, from)
	}
	q.freeAt += work
	if records > 0 {
		q.longestJob = max(q.longestJob, work/records)
	}
}

// recount replaces the prediction with what the Logs hold.
func (p *Pacer) recount(now float64) {
	p.queue = queue{recounts: p.queue.recounts + 1, full: p.queue.full}
	p.queue.freeAt = p.cadence.last
	if h := &p.learner.hand; h.racy { // else each poll that it commits early would make room for a longer one
		p.queue.work = p.accounts.workOfRuns(h.taken)
	}
	for _, l := range p.logs {
		if !l.isInQueue() {
			continue
		}
		for i := range l.unread {
			r := &l.unread[i]
			p.queue.add(now, p.accounts.work(r.Jobs), r.Records)
			if r.origin == released {
				p.countInWindows(now, r.Jobs)
			}
		}
	}
	// Each partition's transaction began at a time of its own, so however slow they are, one may be about to end.
	for _, l := range p.logs {
		for _, jobs := range l.picked {
			p.count(now, now+min(p.writeTime, quickWrite), l, jobs)
		}
	}
}

// count adds picked records, which can be read from some time on, to the prediction and to their window.
func (p *Pacer) count(now, from float64, log *Log, jobs Jobs) {
	if !log.stuck {
		p.queue.add(from, p.accounts.work(jobs), jobs.Records)
		p.countInWindows(now, jobs)
	}
}

// ahead is the work that a record would find before it, if it were picked now.
func (p *Pacer) ahead(now float64) float64 { return max(p.queue.freeAt-now-p.writeTime, 0) }
