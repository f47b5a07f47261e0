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
	// A consumer that has had time to spare twice in a row is taken to need only this part of the time that it had.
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
	held        bool    // records had been held back since the commit before
	paced       bool    // the consumer had all that it seemed to have room for
	patience    float64 // for a commit, by the ones before
	disturbedAt float64 // the latest rebalance or rewind
}

// A stretch is a time up to a commit, and the jobs that the consumer finished within it.
type stretch struct {
	start float64
	done  []run // in the order of their release
	// before is the last job of the stretch before. Some clients commit a job as they start it, and others finish
	// jobs long before they commit them, so a stretch may hold one job more or less than it seems to.
	before Jobs
}

// A tail is the end of a stretch: the runs from one release on.
type tail struct {
	runs           []run
	seconds, noise float64 // as in an equation
	whole          bool    // whether the consumer had its first record from the stretch's start
	finish         float64 // when the stretch's jobs should have been finished
	last           Jobs    // the longest job of its last commit
	undisturbed    float64 // the part of its seconds that no rebalance has touched
}

// A learner turns commits into equations.
type learner struct {
	pending     []commit // until the other replicas' reports are in
	stretch     stretch
	starts      starts
	disturbedAt float64
	// jitter is how many seconds its equations have lately been off by. Some clients commit a whole poll early or late.
	jitter float64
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
		slices.SortStableFunc(done, byRelease)
		p.openWindows(now, done)
		p.learnFrom(c, done, left)
	}
}

// learnFrom takes a commit, its runs, and when the first record was released that it left uncommitted.
func (p *Pacer) learnFrom(c commit, done []run, left float64) {
	l, s := &p.learner, &p.learner.stretch
	if slices.ContainsFunc(done, func(r run) bool { return r.origin == guessed }) {
		done, c.disturbedAt = slices.DeleteFunc(done, func(r run) bool { return r.origin == guessed }), c.at
	}
	if len(done) == 0 {
		if c.disturbedAt > s.start {
			*s = stretch{start: c.at}
		}
		return
	}
	s.done = append(s.done, done...)
	slices.SortStableFunc(s.done, byRelease)
	t := p.tightest(c.at)
	t.last, t.undisturbed = p.longestOf(done), min(c.at-c.disturbedAt-restartTime, t.seconds)

	dry := p.ranDry(c.at - left)
	if !dry {
		l.spare = -1
	} else if c.held && p.accounts.work(t.last) < p.cadence.interval()/2 {
		l.spare++
	}
	// The consumer has worked until now if it was given more before it can have run out.
	busy := (!dry || c.paced) && min(left, c.at) < t.finish+max(p.aim(), fetchTime)
	if busy {
		l.starts.vote(c.at, p.accounts.workOfRuns(done), p.accounts.work(t.last))
	}
	if p.config.QueueDelay == 0 && p.contention.Rank == 0 && !p.isShareGroup() {
		full := c.held && (!p.cadence.isSlow() || l.spare < 2 && (c.paced || !dry))
		p.probe.observe(p, c.at, left, done, full && t.undisturbed == t.seconds)
	}
	if p.learnFromTail(c, t, busy) {
		p.noteLargest(s.done)
		*s = stretch{start: c.at, done: s.done[:0], before: t.last}
	}
}

// ranDry reports whether a consumer had done all that it could have, given the age of the oldest record that it left.
func (p *Pacer) ranDry(age float64) bool {
	if interval := p.beat(); interval > 0 {
		// It may just have been given a burst, and a commit that is part of a checkpoint is out of date.
		return age < max(p.usualAim()/2, 1.5*commitLead, interval/20)
	}
	return age < fetchTime
}

// learnFromTail reports whether the stretch has been used up. If not, it is too short to say much.
func (p *Pacer) learnFromTail(c commit, t tail, busy bool) bool {
	costs, s, spare := &p.accounts.costs, &p.learner.stretch, p.learner.spare
	if !t.whole {
		s.before = Jobs{}
	}
	// The jobs took at most so long, and at least so long. A consumer that needs a long queue may be late by that.
	all := p.equation(c.at, t, Jobs{})
	most, least := all, all
	if !p.learner.starts.isRuledOut() {
		most, least = p.equation(c.at, t, t.last.Times(-1)), p.equation(c.at, t, s.before)
	}
	most.seconds += min(max(s.start-t.runs[0].at, 0), p.Probed())
	least.seconds = t.undisturbed - p.Probed()
	if !busy { // it may have finished at any time since the commit before
		least.seconds -= c.patience + fetchTime
	}
	busy = busy && t.undisturbed == t.seconds

	if c.held && spare > 1 { // it has had time to spare again and again, so the limit is likely to be a loose one
		if !costs.measured || spare > 2 {
			most.seconds *= hope
		}
		if predicted := costs.predict(all.terms, 0).seconds; c.paced && spare > 2 && costs.miss(most) >= 0 {
			most = all
			most.seconds = predicted * math.Pow(hope, float64(min(spare-2, 4)))
		}
		costs.doubtAll(most.terms, knownWithin*knownWithin)
		busy = false
	}
	p.noteJitter(all, busy && t.whole)
	tolerance := 0.0
	if busy {
		tolerance = surprising
	}
	unsure := math.Abs(p.accounts.work(t.last) - p.accounts.work(s.before))
	switch length := c.at - s.start; {
	case costs.miss(most) < -tolerance || costs.excess(most) > surprising:
		// Some clients commit a whole poll before they work on it. If commits are quick, the next will soon show
		// whether jobs have really become much shorter.
		predicted := costs.predict(most.terms, 0)
		if !p.cadence.isSlow() && costs.spread(predicted) < producerDoubt*producerDoubt {
			most.seconds = max(most.seconds, predicted.seconds*hope)
		}
		costs.learn(most, busy)
		// The next equation needs these jobs too, if they are still being done.
		return !busy || p.learner.starts.isRuledOut() || length > 10*p.aim()
	case costs.miss(least) > tolerance:
		costs.learn(least, busy)
	case !busy:
	case length < max(shortestEquation, 1.5*p.aim()) || t.whole && length < 4*unsure && !p.learner.starts.isRuledOut():
		return false
	default:
		costs.learn(all, spare < 0)
	}
	return true
}

// noteJitter takes an equation, and whether the consumer was busy from one commit to the other.
func (p *Pacer) noteJitter(e equation, full bool) {
	switch l, costs := &p.learner, &p.accounts.costs; {
	case !p.cadence.isSlow():
		l.jitter = 0
	case full && costs.measured:
		predicted := costs.predict(e.terms, 0)
		off := max(math.Abs(e.seconds-predicted.seconds)-predicted.seconds*math.Sqrt(costs.spread(predicted)), 0)
		l.jitter += (min(off, 2*l.jitter+p.aim()) - l.jitter) / 4
	}
}

// longestOf returns the longest of a commit's jobs.
// If the consumer commits often and a job is long, that is the one that it was at last.
func (p *Pacer) longestOf(done []run) (job Jobs) {
	longest := 0.0
	for i := range done {
		one := done[i].Times(min(1/done[i].Records, 1))
		if work := p.accounts.work(one); work >= longest {
			job, longest = one, work
		}
	}
	return job
}

func byRelease(a, b run) int { return cmp.Compare(a.at, b.at) }

// tightest returns the tail with the least time for its work, since a consumer that is busy has worked without a pause
// from the start of that one.
func (p *Pacer) tightest(now float64) (best tail) {
	s := &p.learner.stretch
	work, squares, tightest, finish := 0.0, 0.0, math.Inf(-1), 0.0
	for i := len(s.done) - 1; i >= 0; i-- {
		r := &s.done[i]
		each := p.accounts.work(r.Jobs) / r.Records
		work, squares = work+each*r.Records, squares+each*each*r.Records
		start := max(min(r.at, now), s.start)
		if i > 0 && max(s.done[i-1].at, s.start) == start {
			continue
		}
		t := tail{runs: s.done[i:], seconds: now - start + timingNoise/2, whole: r.at <= s.start}
		edge := timingNoise
		if t.whole { // the consumer may have been some way into these at the commit before
			edge += max(min(s.start-r.at, p.usualAim())/3, p.learner.jitter)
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
func (p *Pacer) equation(now float64, t tail, more Jobs) equation {
	var used []*account
	count := func(jobs Jobs) {
		kind, amount := jobs.billed()
		if amount == 0 {
			return
		}
		a := p.accounts.of(now, kind)
		if a.tally == 0 {
			used = append(used, a)
		}
		a.tally += amount
	}
	for i := range t.runs {
		count(t.runs[i].Jobs)
	}
	count(more)
	e := equation{seconds: t.seconds, noise: t.noise}
	for _, a := range used {
		if a.tally > 1e-9 {
			p.accounts.age(now, &a.cost)
			e.terms = append(e.terms, term{cost: &a.cost, amount: a.tally})
		}
		a.tally = 0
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
