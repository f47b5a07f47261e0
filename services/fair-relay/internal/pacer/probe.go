package pacer

import "math"

const (
	// A sample lasts for this many seconds. One that the others are compared with, or that leaves the question open,
	// goes on to three times that.
	sampleSeconds, sampleRecords = 2, 8
	// A longer queue must get this much more done, and be so many deviations from luck to be taken, or to be kept.
	leastGain, toTake, toKeep = 0.035, 2.5, 1.5
	// A trial doubles the queue up to this many times.
	mostSteps = 12
	// stayMemory is the half-life of the longest time that a record has been seen to wait.
	stayMemory = 600
	// The pause after a trial that changed nothing, in lengths of that trial. It is four times as long after each.
	firstPause, longestPause = 30, 300
)

// A probe finds a consumer that needs a longer queue to be busy. It may run slow jobs side by side, wait for a pool of
// threads after each poll, or have the broker hold its fetches until they are large. No commit shows that: the
// consumer just seems slow. So, as in BBR, the queue is now and then doubled, and left so only if the consumer then
// does more. A queue that has been lengthened is also tried at half.
type probe struct {
	queue         float64 // the length that has earned its place; 0 if the usual one will do
	down          bool    // whether the next trial is of a shorter queue
	nextAt, pause float64 // of the next trial, and the last factor for that
	trial         trial
	// A record's stay is from its release to its commit. This is the longest of late, as it stood at that time.
	longestStay, stayedAt float64
}

// A trial compares two lengths of the queue.
type trial struct {
	changedAt float64 // when it began, or when the other length did
	queue     float64 // the other length, once it holds
	steps     int
	// The samples: of the length that was there, of the step before, and the one being taken.
	before, last, now sample
	// prices are the costs as the trial found them, so that what is learned meanwhile doesn't count as a gain.
	prices map[Kind]float64
}

// observe takes a commit and its runs. Full says that the consumer had all that it seemed to have room for.
func (pr *probe) observe(p *Pacer, at, left float64, done []run, full bool) {
	t := &pr.trial
	s, newest := &t.now, done[len(done)-1].at
	pr.longestStay, pr.stayedAt = max(pr.longestStay*math.Exp2(-(at-pr.stayedAt)/stayMemory), at-newest), at
	switch {
	case !full || at < pr.nextAt:
		*t = trial{}
	case t.prices == nil:
		*t = trial{changedAt: at, prices: map[Kind]float64{}}
	case s.start == 0:
		if min(left, at) >= t.changedAt && newest >= t.changedAt { // the records from before have gone through
			*s = sample{start: at, byKind: map[Kind]float64{}}
		}
	default:
		stay, took, before := at-min(left, newest), at-max(s.end, s.start), s.work
		for i := range done {
			t.count(p, done[i].Jobs)
		}
		if p.cadence.interval() < sampleSeconds { // rarer commits are too few to tell
			s.unevenness.add(s.work-before, took)
		}
		s.stays += stay * took
		if stay < p.aim()+2*p.RecentJob() {
			s.prompt += took
		}
		s.end, s.aim, s.commits = at, p.aim(), s.commits+1
		switch {
		case t.queue > 0:
			pr.judge(p)
		case s.seconds() < max(3*sampleSeconds, s.stay()) || s.records < 2*sampleRecords:
		default:
			pr.begin(p)
		}
	}
}

// begin takes the trial's first sample, and sets the other length of the queue.
func (pr *probe) begin(p *Pacer) {
	s, job := pr.trial.now, pr.trial.now.work/pr.trial.now.records
	// A consumer with long jobs needs one or two more to show a difference, and one with slow commits a part of those.
	step := p.cadence.interval() / 5
	if p.learner.hand.racy { // records wait for as much again in its hands
		step /= 2
	}
	queue := max(2*s.aim, s.aim+step, min(s.stay(), 4*(s.aim+job)))
	switch {
	case pr.down:
		queue = pr.queue / 2
	case s.prompt > s.seconds()/10 && s.stay() > 2*(s.aim+job), // something has changed within the sample
		job > s.aim/2 && pr.longestStay > 3*s.stay(): // a few very long jobs would decide the trial
		pr.trial = trial{}
		return
	}
	pr.trial = trial{changedAt: s.end, queue: queue, before: s, last: s, prices: pr.trial.prices}
}

func (t *trial) count(p *Pacer, jobs Jobs) {
	kind, amount := jobs.billed()
	if t.prices[kind] == 0 {
		t.prices[kind] = p.accounts.work(jobs) / amount
	}
	s, work := &t.now, amount*t.prices[kind]
	s.records += jobs.Records
	s.work, s.squares, s.byKind[kind] = s.work+work, s.squares+work*work/jobs.Records, s.byKind[kind]+work
}

func (t *trial) step() {
	t.steps, t.now = t.steps+1, sample{start: t.now.end, byKind: map[Kind]float64{}}
}

// judge ends a trial, if it has gone on for long enough.
func (pr *probe) judge(p *Pacer) {
	t := &pr.trial
	if t.now.seconds() < max(sampleSeconds, t.before.stay()) {
		return
	}
	long, short, needed := t.now, t.before, float64(toTake)
	if pr.down {
		long, short, needed = short, long, toKeep
	}
	gain, luck := compare(p, long, short)
	gains := gain > needed*luck && (pr.down || gain > leastGain+needed*luck)
	// A consumer that is busy makes records wait for all that is added to its queue.
	interval, waited := p.cadence.interval(), (t.now.stay()-t.last.stay())/(t.now.aim-t.last.aim)
	// Rare commits make for a coarse sample, so a gain that may be luck is settled by a larger step.
	unsettled := t.steps == 0 && p.cadence.isSlow() && gain > leastGain+luck && !gains
	most := 3*t.before.stay() + interval
	mayStep := !pr.down && t.steps < mostSteps && (t.queue < most || p.beat() == 0) && (gain > 0 || luck > 1./5)
	switch {
	case waited < 1./3 && pr.down:
		pr.down = false
	case mayStep && (unsettled || waited < 1./3 || t.steps > 0 && t.now.stay() < t.now.aim*2/3):
		if t.now.commits < 2 && t.steps == 0 || t.now.records < sampleRecords {
			return
		}
		if t.queue < most {
			t.queue, t.last = min(2*t.queue, most), t.now
		}
		t.step()
		return
	case t.now.commits < 2, t.now.records < sampleRecords, gain > leastGain && t.now.records < 2*sampleRecords,
		gain > leastGain && !gains && luck < 1./3 && t.now.seconds() < 3*sampleSeconds:
		return
	case gains == pr.down: // the queue is right as it is, or wrong in the other direction
		if pr.down = !pr.down && pr.queue > 0; pr.down { // a shorter one does no harm to try
			break
		}
		pr.pause = min(max(4*pr.pause, firstPause), longestPause)
		pause := pr.pause
		if waited < 2./3 || gain > luck || pr.queue > 0 { // it may have been bad luck
			pause /= 8
		}
		pr.nextAt = t.now.end + pause*(t.now.end-t.changedAt)
	default: // it goes on in the same direction, unless it has taken several steps, which may have been too many
		pr.queue, pr.pause, pr.down = t.queue, 0, pr.down || t.steps > 1
	}
	if pr.queue <= p.usualAim() {
		pr.queue, pr.down = 0, false
	}
	*t = trial{}
}
