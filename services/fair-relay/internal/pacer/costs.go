package pacer

import "math"

// Costs are believed to be log-normal, so each of these is a standard deviation in logarithms.
const (
	// firstGuess is the seconds that a job is taken to last before any commit, and firstDoubt how far off that may be.
	firstGuess, firstDoubt = 0.03, 1.5
	// producerDoubt is how far a producer's cost lies from the usual one. A flood is no usual traffic.
	producerDoubt, floodDoubt = 0.8, 1.6
	// leastDoubt is what stays of it beside a flood, whose time may have been taken for that producer's.
	leastDoubt = 0.5
	// drift is how far a cost wanders in a second.
	drift = 0.02
	// jump is how much any cost is suspected when a prediction has failed, however well it was known.
	jump = 0.4
	// Costs count as known within this, and as alike within this of each other.
	knownWithin, alikeWithin = 0.3, 0.3
)

// A belief is a normal distribution of a cost's logarithm.
type belief struct{ mean, variance float64 }

// A cost is what is believed of one kind's jobs. The less is known of them, the more they follow the usual cost:
// what is learned from some newcomers then holds for the next, and leaves a producer that is well known alone.
type cost struct {
	belief            // if the usual cost were still usualThen
	usualThen float64 // its mean at the last update
	updatedAt float64
	apart     bool // it has been measured as a flood's, and no longer follows the usual one
	declared  bool // it is no cost of a job, but the time that a declared second takes
}

// reliance is how far the cost follows the usual one, from 0 to 1.
func (c *cost) reliance() float64 {
	if c.declared || c.apart {
		return 0
	}
	return min(c.variance/(producerDoubt*producerDoubt), 1)
}

// costs are one consumer's.
type costs struct {
	usual  belief
	floods floods
	// recent is the mean, in logarithms, over the jobs that have lately taken the consumer's time.
	recent   float64
	measured bool // whether the consumer has ever been seen busy
}

func newCosts() costs {
	return costs{usual: belief{math.Log(firstGuess), firstDoubt * firstDoubt}, recent: math.Log(firstGuess)}
}

func (cs *costs) newCost(now float64, kind Kind) cost {
	c := cost{belief: belief{0, firstDoubt * firstDoubt}, updatedAt: now, declared: true}
	if kind != Declared {
		c.belief, c.usualThen, c.declared = belief{cs.usual.mean, producerDoubt * producerDoubt}, cs.usual.mean, false
	}
	return c
}

func (cs *costs) mean(c *cost) float64 { return c.mean + c.reliance()*(cs.usual.mean-c.usualThen) }

func (cs *costs) seconds(c *cost) float64 { return math.Exp(cs.mean(c)) }

// variance includes that of the usual cost, as far as this one follows it.
func (cs *costs) variance(c *cost) float64 {
	return c.variance + c.reliance()*c.reliance()*cs.usual.variance
}

func (cs *costs) isKnown(c *cost) bool { return cs.variance(c) < knownWithin*knownWithin }

// doubt raises a cost's variance to at least that.
func (cs *costs) doubt(c *cost, variance float64) {
	c.mean, c.usualThen, c.variance = cs.mean(c), cs.usual.mean, max(c.variance, variance)
}

// age lets a cost have wandered since it was last looked at.
func (cs *costs) age(now float64, c *cost) {
	cs.doubt(c, min(c.variance+drift*drift*(now-c.updatedAt), producerDoubt*producerDoubt))
	c.updatedAt = now
}

// price is a cost as the scheduler should see it. One that is near the recent mean is drawn to it,
// since the noise in their estimates would else give equal producers unequal shares.
func (cs *costs) price(c *cost) float64 {
	if !cs.measured { // limits don't tell costs apart
		return math.Exp(cs.recent)
	}
	apart := cs.mean(c) - cs.recent
	far := apart * apart / (alikeWithin*alikeWithin + 2*c.variance)
	far *= far
	return math.Exp(cs.recent + apart*far*far/(1+far*far))
}
