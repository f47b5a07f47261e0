package pacer

import "math"

// A sample is what the consumer did with one length of the queue.
type sample struct {
	start, end, aim  float64
	commits, records float64
	work, squares    float64          // sums over its jobs' lengths
	byKind           map[Kind]float64 // the work
	stays            float64          // of each commit's last record, times the seconds since the commit before
	prompt           float64          // the seconds in which those were no longer than the queue explains
	unevenness       unevenness
}

// unevenness is how far the work in commits strays from the time between them. It is large for a client that commits
// a whole poll before it works on it, and a sample may then end with that much more or less than was done.
type unevenness struct{ works, products, times float64 }

func (u *unevenness) add(work, took float64) {
	u.works, u.products, u.times = u.works+work*work, u.products+work*took, u.times+took*took
}

// variance is that of the sample's work, in logarithms.
func (s *sample) variance() float64 {
	u, rate := s.unevenness, s.work/s.seconds()
	edge := (u.works - 2*rate*u.products + rate*rate*u.times) / max(s.commits-1, 1)
	timing := 2 * timingNoise / s.seconds()
	return max(jobSpread*jobSpread*s.squares, 2*edge)/(s.work*s.work) + timing*timing
}

func (s *sample) seconds() float64 { return s.end - s.start }

// stay is the mean time from a record's release to its commit.
func (s *sample) stay() float64 { return s.stays / s.seconds() }

// compare returns how much more the consumer did in one sample than in another, in logarithms, and the deviation of
// that. It comes from the jobs' lengths, the commits' times, and the costs of the kinds whose parts differ.
func compare(p *Pacer, long, short sample) (gain, luck float64) {
	variance, parts := 0.0, map[Kind]float64{}
	for i, s := range []sample{long, short} {
		sign := float64(1 - 2*i)
		gain += sign * math.Log(s.work/s.seconds())
		variance += s.variance()
		if p.learner.hand.racy { // it may begin or end with a poll that hasn't been worked on
			variance += math.Pow(min(s.aim/s.seconds(), 0.5), 2)
		}
		for kind, work := range s.byKind {
			parts[kind] += sign * work / s.work
		}
	}
	usualPart := 0.0
	for kind, part := range parts {
		c := &p.accounts.of(long.end, kind).cost
		variance, usualPart = variance+part*part*max(c.variance, knownWithin*knownWithin), usualPart+part*c.reliance()
	}
	variance += usualPart * usualPart * max(p.accounts.usual.variance, knownWithin*knownWithin)
	return gain, math.Sqrt(variance)
}
