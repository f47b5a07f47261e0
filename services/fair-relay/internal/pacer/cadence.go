package pacer

import (
	"cmp"
	"math"
	"slices"
)

const (
	// assumedInterval is the commit interval of a consumer that has yet to show its own. It is most clients' default.
	assumedInterval = 5
	// commitLead leaves time for a fetch before a commit, and for that commit to come a little early.
	commitLead = 0.15
)

// cadence is when a consumer commits.
type cadence struct {
	joined float64 // about when it joined its group; 0 if it is no member
	last   float64 // the time of the last commit; 0 if none has been seen
	// Of the latest commits: the gaps between them, the same from when there was something to commit, and their sizes.
	gaps, waits, sizes latest

	// lateUntil is until when a late commit casts doubt on the next ones.
	lateUntil float64
	seen      bool    // whether this replica has seen a commit of it, or of a consumer that it has replaced
	wait      float64 // how long records usually stay uncommitted; 0 if that isn't known
	period    float64 // the beat of its commits; 0 if that isn't known
}

// latest are the last few values of something.
type latest []float64

// add returns them in order of size. It leaves the old array alone, which another consumer's cadence may share.
func (l *latest) add(value float64) (sorted []float64) {
	const kept = 8
	*l = append(slices.Clone((*l)[max(len(*l)-kept+1, 0):]), value)
	return slices.Sorted(slices.Values(*l))
}

func (c *cadence) note(now, waited, records float64) {
	c.seen = true
	c.sizes.add(records)
	waits := c.waits.add(max(waited, timingNoise))
	// The second longest: one long pause is an outage, and two are a habit.
	c.wait = waits[len(waits)-1-min(len(waits)/3, 1)]
	if len(waits) == 1 { // it may have been about to commit anyway
		c.wait = max(c.wait, assumedInterval)
	}
	// A long first wait is likely to be a whole interval, from when the member joined.
	sinceJoining := now - c.joined - noticeTime
	if len(waits) == 1 && waited > assumedInterval && sinceJoining < 1.5*waited {
		c.period = max(sinceJoining, waited)
	}
	if c.last > 0 {
		// One of the shortest: a commit is late when a job holds it up, and unseen when it repeats the last offsets.
		gaps := c.gaps.add(now - c.last)
		c.period = gaps[len(gaps)/4]
	}
	c.last = now
}

// patience is how long a commit may take to come.
func (c *cadence) patience() float64 { return cmp.Or(c.wait, assumedInterval) }

// interval is the time between commits, but for those that long batches have held up. What is allowed in proportion
// to it goes by this one: a queue that has grown too long would otherwise justify a longer one.
func (c *cadence) interval() float64 { return min(c.patience(), cmp.Or(c.period, math.Inf(1))) }

// isSlow reports whether there is much to gain by timing a release for the next commit.
func (c *cadence) isSlow() bool { return c.interval() > 4*commitLead }

// untilNext is how soon the next commit is expected. It is 0 if that may be at any moment.
func (c *cadence) untilNext(now float64) float64 {
	period, last := cmp.Or(c.period, c.patience()), cmp.Or(c.last, c.joined)
	if !c.isSlow() {
		return 0
	}
	if last == 0 {
		return period
	}
	since := now - last
	phase := math.Mod(since, period)
	if since > period && phase < 2*commitLead { // it is late
		return 0
	}
	return period - phase
}

// batch is a number of records that the consumer may be waiting for, as its latest commits have all had that many.
func (c *cadence) batch() float64 {
	if len(c.sizes) == 0 {
		return math.Inf(1)
	}
	return slices.Min(c.sizes)
}

// PollInterval is how soon the consumer's offsets should be looked up again. The time of a commit is what costs are
// learned from, so it matters most while records are being held back, and when a commit is about to come.
func (p *Pacer) PollInterval(now float64) float64 {
	const leisurely = 0.2
	c := &p.cadence
	switch {
	case c.period > 0 && now-c.last < c.period && c.untilNext(now) > leisurely+commitLead:
		return leisurely
	case now-p.since.heldAt < 1:
		return max(0.01, min(p.aim()/8, 0.025))
	default:
		return leisurely / 2
	}
}
