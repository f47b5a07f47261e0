package pacer

import "math"

// Aim is the queue that the pacer tries to keep.
func (p *Pacer) Aim() float64 { return p.aim() }

// CommitsSeldom reports whether the consumer gets through a whole queue between two commits, with time to spare.
func (p *Pacer) CommitsSeldom() bool { return p.cadence.interval() > 2*p.aim() }

// IsSpeedingUp reports whether the consumer's speed is being found out by commits that are only a moment apart:
// it has yet to be seen at its limit, or has lately had time to spare.
func (p *Pacer) IsSpeedingUp() bool {
	return !p.cadence.isSlow() && (!p.accounts.measured || p.learner.spare > 0)
}

// RecentJob is the length of the jobs that have lately taken the consumer's time.
func (p *Pacer) RecentJob() float64 { return math.Exp(p.accounts.recent) }

// Work returns the best guess of the seconds that some jobs take.
func (p *Pacer) Work(jobs Jobs) float64 { return p.accounts.work(jobs) }

// Knows reports whether commits have measured what some jobs cost. If not, they have at most put a limit on it.
func (p *Pacer) Knows(jobs Jobs) bool {
	kind, _ := jobs.billed()
	a := p.accounts.byKind[kind]
	return a != nil && p.accounts.isKnown(&a.cost)
}

// Price is the seconds that the scheduler should charge for a record, if its tenant has so many waiting and so many
// producers are flooding, and a discount on that, which may be below 0.
func (p *Pacer) Price(now float64, r Request, tenantBacklog, floods int) (price, discount float64) {
	a := p.accounts.of(now, r.Record.Kind)
	price = p.accounts.price(&a.cost)
	switch {
	case r.Record.DeclaredSeconds > 0:
		price = p.accounts.work(r.Record)
	case !p.IsFlood(max(r.Backlog, tenantBacklog)):
		// Its cost won't be measured soon, so it gets the benefit of the doubt. A tenant that floods under
		// many names doesn't, or it would have twice its share.
		price *= math.Exp(-math.Sqrt(a.cost.variance))
	}
	if floods < 2 || !p.IsFlood(r.Backlog) {
		return price, 0
	}
	lead := 0.0
	if r.Record.DeclaredSeconds <= 0 && p.accounts.measured { // a consumer that is never busy shows no costs
		lead = p.lead(now, r.Record.Kind, &a.cost) / float64(floods)
	}
	return price, max(-2*swing*price, min(lead-a.lead*price, swing*price))
}

// swing is the largest discount, as a part of the price.
const swing = 0.5

// lead is the seconds that a flood should now be ahead of its share, or below 0 behind it.
//
// If two floods always had the same part of the records, only the mean of their costs could be learned. So each is by
// turns a little ahead and a little behind, for as long as its cost is in doubt. The turns follow from a hash of the
// time and the kind, so replicas that feed the same consumer take the same ones.
func (p *Pacer) lead(now float64, kind Kind, c *cost) float64 {
	length := math.Exp2(math.Ceil(math.Log2(max(p.cadence.interval(), 2*shortestEquation))))
	lead := swing / 2 * min(math.Sqrt(c.variance)/(2*knownWithin), 1) * length * p.contention.Time
	if hash := (uint64(kind) ^ uint64(now/length)*0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9; hash>>63 == 0 {
		return -lead
	}
	return lead
}

// Gained notes the seconds that a producer has had beyond its share: as a discount, or below 0 while its window was
// shut. That is made up afterwards, up to an interval's worth and a few seconds.
func (p *Pacer) Gained(now float64, kind Kind, seconds, price float64) {
	a := p.accounts.of(now, kind)
	a.lead = max(a.lead+seconds/price, -(p.cadence.interval()+riskSeconds)/price)
}
