package pacer

import (
	"math"
	"slices"
)

const (
	// A commit that comes this close to its beat hasn't been held up by a poll's work.
	onTheBeat = 0.04
	// What earlier commits have finished is remembered for this many queues' lengths, up to this many runs.
	rememberedQueues, rememberedRuns = 10, 1024
)

// A hand tells the jobs that a consumer has surely finished from those that it may only have taken.
//
// A commit can run ahead of the work. librdkafka commits what it has handed out, and Java's consumer with
// group.protocol=consumer commits in another thread, which may already see what the next poll returns. Believing such a
// commit would make a flood of long jobs seem cheap, and fill the target for minutes. But no client runs more than one
// poll ahead, so the next commit confirms the last.
type hand struct {
	racy     bool  // whether the consumer is of a kind that can be a whole poll ahead, however seldom it commits
	taken    []run // by the last commit, and perhaps not finished
	finished []run // lately, in the order of their release
}

// SetRacy says whether the consumer's group uses group.protocol=consumer.
func (p *Pacer) SetRacy(racy bool) { p.learner.hand.racy = racy }

// mayHaveRaced reports whether a commit that comes now can include a poll that has only just begun.
// Waiting for the next commit costs little if that is soon to come, so then any client's is doubted.
func (p *Pacer) mayHaveRaced(now float64) bool {
	c := &p.cadence
	if p.beat() == 0 {
		return !p.isShareGroup()
	}
	return p.learner.hand.racy && c.period > 0 && math.Abs(math.Remainder(now-c.last, c.period)) > onTheBeat
}

// allowance is the time that the consumer is given to finish a poll, if its commit on the beat has raced after all.
func (p *Pacer) allowance() float64 {
	if p.learner.hand.racy && p.beat() > 0 {
		return commitLead
	}
	return 0
}

// confirm takes a commit's runs, in the order of their release, and returns those that are now known to be finished.
func (p *Pacer) confirm(c commit, done []run) (finished []run) {
	if len(done) == 0 {
		return nil
	}
	h, sure := &p.learner.hand, len(done)
	if c.raced {
		// The last poll's records waited while the one before was worked on, and took about as long to gather.
		newest := done[len(done)-1].at
		from := newest - max(c.at-newest, 0) - p.usualAim()
		sure = slices.IndexFunc(done, func(r run) bool { return r.at >= from })
	}
	finished, h.taken = slices.Concat(h.taken, done[:sure]), done[sure:]
	for i := range finished {
		finished[i].doneAt = c.at + p.allowance()
	}
	forgotten, earlier := c.at-rememberedQueues*p.usualAim(), h.finished[max(len(h.finished)-rememberedRuns, 0):]
	h.finished = append(slices.DeleteFunc(earlier, func(r run) bool { return r.doneAt < forgotten }), finished...)
	slices.SortStableFunc(h.finished, byRelease)
	return finished
}
