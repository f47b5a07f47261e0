package pacer

import (
	"math"
	"slices"
)

// A term is some jobs of one kind, within an equation.
type term struct {
	*cost
	amount float64
	// Set by predict: its part of the work, and its cost's covariance with that of the whole.
	part, pull float64
}

// An equation says that some jobs together took so long.
type equation struct {
	terms   []term
	seconds float64
	noise   float64 // the variance, in logarithms, that it would have if the costs were exact
}

func (e equation) hasFlood() bool {
	return slices.ContainsFunc(e.terms[:len(floods{}.costs)], func(t term) bool { return t.amount > 0 })
}

// A prediction is what some terms should take.
type prediction struct {
	seconds float64
	// The variance, in logarithms, that comes from the kinds' own costs; and the part that follows the usual cost.
	variance, usualPart float64
}

// floods has the covariances of the few largest costs. Floods that run side by side are in every equation, so their sum
// is known long before either. Other producers come and go, which tells them apart, so there may be any number of them.
type floods struct {
	costs      [8]*cost
	covariance [8][8]float64 // but for the variances, which are in the costs
}

func (f *floods) slot(c *cost) int { return slices.Index(f.costs[:], c) }

// widen multiplies a cost's deviation. Equations are sums of seconds, so a cost that has fallen is as doubtful
// in seconds as it was, and more so in proportion. A cheap flood beside a dear one would else stay overrated.
func (f *floods) widen(i int, factor float64) {
	f.costs[i].variance *= factor * factor
	for j := range f.costs {
		f.covariance[i][j] *= factor
		f.covariance[j][i] *= factor
	}
}

// beginFlood forgets how well a cost was known. It takes the place of a flood that has ended, if there is one.
func (cs *costs) beginFlood(now float64, c *cost) {
	const ended = 60 // seconds without an equation
	cs.doubt(c, floodDoubt*floodDoubt)
	c.updatedAt = now
	f := &cs.floods
	i := f.slot(c)
	if i < 0 {
		i = slices.IndexFunc(f.costs[:], func(other *cost) bool { return other == nil || now-other.updatedAt > ended })
	}
	if i >= 0 {
		f.costs[i] = c
		for j := range f.costs {
			f.covariance[i][j], f.covariance[j][i] = 0, 0
		}
	}
}

// withFloods returns the terms with the floods' first, in the order of their slots, whether they have jobs or not.
func (cs *costs) withFloods(terms []term) []term {
	all := make([]term, len(cs.floods.costs), len(cs.floods.costs)+len(terms))
	for i, c := range cs.floods.costs {
		if all[i].cost = c; c == nil {
			all[i].cost = &cost{}
		}
	}
	for _, t := range terms {
		if i := cs.floods.slot(t.cost); i >= 0 {
			all[i] = t
		} else {
			all = append(all, t)
		}
	}
	return all
}

// predict takes terms from withFloods. Extra is added to each variance.
func (cs *costs) predict(terms []term, extra float64) (p prediction) {
	for i := range terms {
		terms[i].part = terms[i].amount * cs.seconds(terms[i].cost)
		p.seconds += terms[i].part
	}
	for i := range terms {
		terms[i].part /= p.seconds
	}
	for i := range terms {
		t := &terms[i]
		t.pull = t.part * (t.variance + extra)
		if i < len(cs.floods.costs) {
			for j, covariance := range cs.floods.covariance[i] {
				t.pull += terms[j].part * covariance
			}
		}
		p.variance, p.usualPart = p.variance+t.part*t.pull, p.usualPart+t.part*t.reliance()
	}
	return p
}

func (cs *costs) spread(p prediction) float64 {
	return p.variance + p.usualPart*p.usualPart*cs.usual.variance
}

// miss is how much longer than predicted an equation's jobs took, in deviations of what luck and doubt explain.
func (cs *costs) miss(e equation) float64 {
	p := cs.predict(e.terms, 0)
	if p.seconds == 0 || e.seconds <= 0 {
		return 0
	}
	return math.Log(e.seconds/p.seconds) / math.Sqrt(cs.spread(p)+e.noise)
}

// excess is how much more the costs add up to than an equation allows, in deviations of what luck explains.
func (cs *costs) excess(e equation) float64 {
	if e.seconds <= 0 {
		return 0
	}
	return math.Log(cs.predict(e.terms, 0).seconds/e.seconds) / math.Sqrt(e.noise)
}

// surprising is the miss beyond which a cost is taken to have changed.
const surprising = 3

// learn moves the costs towards an equation, as a Kalman filter does. A surprise is believed in full, since the next
// release can't be taken back. If exact is false, the equation is only a limit that the costs have passed,
// and so makes nobody surer of them.
func (cs *costs) learn(e equation, exact bool) {
	p := cs.predict(e.terms, 0)
	seconds, extra := p.seconds+(e.seconds-p.seconds)*cs.spread(p)/(cs.spread(p)+e.noise), 0.0
	if math.Abs(cs.miss(e)) > surprising {
		seconds, extra = e.seconds, jump*jump
		if slices.ContainsFunc(e.terms, func(t term) bool { return t.amount > 0 && cs.variance(t.cost) > 1 }) {
			extra /= 16 // a cost that is still unknown is the likelier cause
		}
	}
	var before [len(cs.floods.costs)]float64
	for i := range before {
		before[i] = cs.mean(e.terms[i].cost)
	}
	cs.shift(e.terms, seconds, extra)
	for i, mean := range before {
		t := e.terms[i]
		fell := mean - cs.mean(t.cost)
		if exact && t.apart && fell > 0 {
			cs.floods.widen(i, min(math.Exp(fell), floodDoubt/math.Sqrt(t.variance)))
		}
	}
	if exact {
		cs.sharpen(e)
	}

	mean, weight := 0.0, 0.0
	for _, t := range e.terms {
		if !t.declared {
			mean, weight = mean+t.part*cs.mean(t.cost), weight+t.part
		}
	}
	const memory = 2 // seconds
	cs.recent += weight * math.Log(seconds/p.seconds)
	cs.recent += (mean - weight*cs.recent) * e.seconds / (e.seconds + memory)
}

// shift changes the costs until the terms take so many seconds. Each moves by its variance times its part of the
// work, so the blame goes to those who have proved least. The steps are small, since the parts change on the way.
// If extra isn't 0, it is added to each variance, and whoever is blamed stays in doubt.
func (cs *costs) shift(terms []term, seconds, extra float64) {
	before, usualBefore := make([]float64, len(terms)), cs.usual.mean
	for i, t := range terms {
		before[i] = cs.mean(t.cost)
	}
	for range 40 {
		p := cs.predict(terms, extra)
		miss, largest := math.Log(seconds/p.seconds), p.usualPart*cs.usual.variance
		if math.Abs(miss) < 1e-3 {
			break
		}
		for _, t := range terms {
			largest = max(largest, math.Abs(t.pull))
		}
		step := max(-0.5/largest, min(miss/cs.spread(p), 0.5/largest))
		for _, t := range terms {
			t.mean += step * t.pull
		}
		cs.usual.mean += step * p.usualPart * cs.usual.variance
	}
	if extra == 0 {
		return
	}
	for i, t := range terms {
		moved := cs.mean(t.cost) - before[i]
		cs.doubt(t.cost, min(t.variance+moved*moved, producerDoubt*producerDoubt))
	}
	moved := cs.usual.mean - usualBefore
	cs.usual.variance = min(cs.usual.variance+moved*moved, firstDoubt*firstDoubt)
}

// doubtAll raises the variances of the terms that have jobs to at least that.
func (cs *costs) doubtAll(terms []term, variance float64) {
	for _, t := range terms {
		if t.amount > 0 {
			cs.doubt(t.cost, variance)
		}
	}
}

// sharpen takes out of the variances what an equation has shown.
func (cs *costs) sharpen(e equation) {
	p := cs.predict(e.terms, 0)
	floods := e.terms[:len(cs.floods.costs)]
	for i, t := range e.terms {
		cs.doubt(t.cost, 0)
		t.variance -= t.pull * t.pull / (p.variance + e.noise)
		if i >= len(floods) {
			if !t.declared && e.hasFlood() {
				t.variance = max(t.variance, leastDoubt*leastDoubt)
			}
			continue
		}
		t.apart = t.apart || t.part > 0
		for j, other := range floods {
			if j != i {
				cs.floods.covariance[i][j] -= t.pull * other.pull / (p.variance + e.noise)
			}
		}
	}
	cs.usual.variance *= (p.variance + e.noise) / (cs.spread(p) + e.noise)
	cs.usual.variance += drift * drift * e.seconds
	cs.measured = true
}
