package pacer

import (
	"cmp"
	"math"
	"slices"
)

const (
	// timingNoise is how far off the time of a release or a commit may be.
	timingNoise = 0.015
	// fetchTime is how long even an idle consumer may need to fetch a record, and we to see its commit.
	fetchTime = 0.06
	// restartTime is how long a consumer may need to get going after a rebalance.
	restartTime = 1
	// A consumer that is still speeding up is taken to need only this part of the time that it had.
	hope = 0.7
	// jobSpread is the standard deviation of one job's length, over its kind's mean.
	jobSpread = 0.6
	// An equation over a shorter time measures mostly noise, so frequent commits are added up.
	shortestEquation = 0.4
	// keptKinds is how many kinds' costs a partition's next owner is told.
	keptKinds = 8
)

// A commit is one that has been seen, and how the pacer stood at the time.
type commit struct {
	at          float64
	raced       bool    // it may include jobs that the consumer has only just taken
	held        bool    // records had been held back since the commit before
	paced       bool    // the consumer had all that it seemed to have room for
	patience    float64 // for a commit, by the ones before
	disturbedAt float64 // the latest rebalance or rewind
}

// A stretch is a time up to a commit, and the jobs that the consumer finished within it.
type stretch struct {
	start float64
	done  []run // in the order of their release
	// before is the jobs that the commit at its start may have included too soon.
	before []run
}

// A tail is the end of a stretch: the runs from one release on.
type tail struct {
	runs           []run
	seconds, noise float64 // as in an equation
	whole          bool    // whether the consumer had its first record from the stretch's start
	finish         float64 // when the stretch's jobs should have been finished
	undisturbed    float64 // the part of its seconds that no rebalance has touched
}

// A learner turns commits into equations.
type learner struct {
	pending     []commit // until the other replicas' reports are in
	stretch     stretch
	hand        hand
	disturbedAt float64
	// spare counts the commits in a row at which the consumer had done all, though more was held back.
	// It starts from -1 after one at which it hadn't, since the first such may be luck.
	spare int
	// largest are the kinds that took most of the last equation's time.
	largest []Kind
}

// learnFromPending takes the commits whose records are all known by now.
func (p *Pacer) learnFromPending(now float64) {
	for l := &p.learner; len(l.pending) > 0; l.pending = l.pending[1:] {
		c, left := l.pending[0], math.Inf(1)
		for _, log := range p.logs {
			if log.awaitsReport(c.at) && now-c.at < longestReport {
				return
			}
			left = min(left, log.oldestAfter(c.at))
		}
		// The consumer may only seem to have run dry, since it has records that we have yet to hear of.
		if left > c.at-fetchTime && now-c.at < p.contention.lateness && c.at-l.stretch.start < 2*c.patience+1 {
			return
		}
		var done []run
		for _, log := range p.logs {
			done = log.takeDone(c.at, done)
		}
		// When guessed records were released isn't known, so they prove nothing.
		if slices.ContainsFunc(done, run.isGuessed) {
			done, c.disturbedAt = slices.DeleteFunc(done, run.isGuessed), c.at
		}
		slices.SortStableFunc(done, byRelease)
		p.openWindows(now, done, p.confirm(c, done))
		p.learnFrom(c, done, left)
	}
}

// learnFrom follows confirm. It takes a commit, its runs,
// and when the first record was released that it left uncommitted.
func (p *Pacer) learnFrom(c commit, done []run, left float64) {
	l, s := &p.learner, &p.learner.stretch
	if len(done) == 0 {
		if c.disturbedAt > s.start {
			*s = stretch{start: c.at}
		}
		return
	}
	s.done = append(s.done, done...)
	slices.SortStableFunc(s.done, byRelease)
	t := p.tightest(s.done, s.start, c.at)
	t.undisturbed = min(c.at-c.disturbedAt-restartTime, t.seconds)

	dry := p.ranDry(c.at - left)
	if !dry {
		l.spare = -1
	} else if c.held && p.longestJob(done) < p.cadence.interval()/2 {
		l.spare++
	}
	// The consumer has worked until now if it was given more before it can have run out.
	busy := (!dry || c.paced) && min(left, c.at) < t.finish+max(p.aim(), fetchTime)
	if p.config.QueueDelay == 0 && p.contention.Rank == 0 && !p.isShareGroup() {
		full := c.held && (!p.cadence.isSlow() || l.spare < 1 && (c.paced || !dry))
		p.probe.observe(p, c.at, left, done, full && t.undisturbed == t.seconds)
	}
	if p.learnFromTail(c, t, busy) {
		p.noteLargest(s.done)
		*s = stretch{start: c.at, done: s.done[:0], before: l.hand.taken}
	}
}

// ranDry reports whether a consumer had done all that it could have, given the age of the oldest record that it left.
func (p *Pacer) ranDry(age float64) bool {
	if interval := p.beat(); interval > 0 {
		if p.learner.hand.racy { // as much again may be in its hands
			age *= 2
		}
		// It may just have been given a burst, and a commit that is part of a checkpoint is out of date.
		return age < max(p.usualAim()/2, 1.5*commitLead, interval/20)
	}
	return age < fetchTime
}

// learnFromTail reports whether the stretch has been used up. If not, it is too short to say much.
func (p *Pacer) learnFromTail(c commit, t tail, busy bool) bool {
	costs, s, hand, spare := &p.accounts.costs, &p.learner.stretch, &p.learner.hand, p.learner.spare
	if !t.whole {
		s.before = nil
	}
	// The jobs took at most so long, and at least so long. A consumer that needs a long queue may be late by that.
	all, least := p.equation(c.at, t, nil), p.equation(c.at, t, s.before)
	most := p.equation(c.at, p.tightest(hand.finished, 0, c.at+p.allowance()), nil)
	least.seconds = t.undisturbed - p.Probed()
	if !busy { // it may have finished at any time since the commit before
		least.seconds -= c.patience + fetchTime
	}
	busy = busy && t.undisturbed == t.seconds

	if c.held && spare > 1 { // it has had time to spare again and again
		// A limit that is far below what was believed is likely to be a loose one itself.
		if most.seconds < hope*costs.predict(most.terms, 0).seconds {
			most.seconds *= hope
		}
		costs.doubtAll(most.terms, knownWithin*knownWithin)
		busy = false
	}
	tolerance := 0.0
	if busy {
		tolerance = surprising
	}
	unsure := max(p.accounts.workOfRuns(hand.taken), p.accounts.workOfRuns(s.before))
	switch length := c.at - s.start; {
	case costs.miss(most) < -tolerance || costs.excess(most) > surprising:
		costs.learn(most, busy)
		return !busy || length > 10*p.aim() // the next equation needs these jobs too, if they are still being done
	case costs.miss(least) > tolerance:
		costs.learn(least, busy)
	case !busy:
	case length < max(shortestEquation, 1.5*p.aim()) || t.seconds < 3*unsure:
		return false
	default:
		costs.learn(all, spare < 0)
	}
	return true
}

func (p *Pacer) longestJob(runs []run) (seconds float64) {
	for i := range runs {
		seconds = max(seconds, p.accounts.work(runs[i].Jobs)/max(runs[i].Records, 1))
	}
	return seconds
}

func byRelease(a, b run) int { return cmp.Compare(a.at, b.at) }

// tightest returns the tail of some runs, done between two times, that has the least time for its work.
// A consumer that is busy has worked without a pause from the start of that one.
func (p *Pacer) tightest(done []run, from, to float64) (best tail) {
	work, squares, tightest, finish := 0.0, 0.0, math.Inf(-1), 0.0
	for i := len(done) - 1; i >= 0; i-- {
		r := &done[i]
		each := p.accounts.work(r.Jobs) / r.Records
		work, squares = work+each*r.Records, squares+each*each*r.Records
		start := max(min(r.at, to), from)
		if i > 0 && max(done[i-1].at, from) == start {
			continue
		}
		t := tail{runs: done[i:], seconds: to - start + timingNoise/2, whole: r.at <= from}
		edge := timingNoise
		if t.whole { // the consumer may have been some way into these at the commit before
			edge += min(from-r.at, p.usualAim()) / 3
		}
		t.noise = jobSpread*jobSpread*squares/(work*work) + edge*edge/(t.seconds*t.seconds)
		if tightness := math.Log(work/t.seconds) - math.Sqrt(t.noise); tightness > tightest {
			best, tightest = t, tightness
		}
		finish = max(finish, start+work)
	}
	best.finish = finish
	return best
}

// equation adds up a tail's jobs, and some more, by their kinds.
func (p *Pacer) equation(now float64, t tail, more []run) equation {
	var used []*account
	for _, runs := range [][]run{t.runs, more} {
		for i := range runs {
			kind, amount := runs[i].billed()
			a := p.accounts.of(now, kind)
			if a.tally == 0 && amount > 0 {
				used = append(used, a)
			}
			a.tally += amount
		}
	}
	e := equation{seconds: t.seconds, noise: t.noise}
	for _, a := range used {
		p.accounts.age(now, &a.cost)
		e.terms, a.tally = append(e.terms, term{cost: &a.cost, amount: a.tally}), 0
	}
	e.terms = p.accounts.withFloods(e.terms)
	return e
}

// noteLargest remembers whose jobs took most of a stretch.
func (p *Pacer) noteLargest(runs []run) {
	work := map[Kind]float64{}
	for i := range runs {
		kind, _ := runs[i].billed()
		work[kind] += p.accounts.work(runs[i].Jobs)
	}
	p.learner.largest = Largest(work, keptKinds)
}
