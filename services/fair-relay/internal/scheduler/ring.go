package scheduler

import "math"

const (
	creditRounds = 2 // how much credit a flow can save
	quickBurst   = 8 // in turns
	// However heavily a flow has been served, it keeps this much of its weight.
	leastWeight = 0.1
)

// A ring is deficit round robin among the flows of one class, or of one tenant.
type ring[T any] struct {
	*terms

	quick, round list[T]
	resting      list[T] // flows that are held, or whose recent use is still remembered
	idle         list[T] // flows with nothing waiting, until their credit is full
	clock        float64 // rounds served
	level        float64 // the same, as the cost for each unit of weight
	quickDebt    float64 // what the quick lane has had beyond the round
}

func newRing[T any](t *terms) *ring[T] { return &ring[T]{terms: t} }

func (r *ring[T]) add(f *Flow[T], n int) {
	f.waiting += n
	if f.waiting == 0 || f.list != &r.round && (f.list != &r.quick || !r.isThin(f)) {
		r.place(f)
	}
}

func (r *ring[T]) ready() bool { return r.quick.front != nil || r.round.front != nil }

func (r *ring[T]) next() (f *Flow[T], quick bool) {
	for {
		lane := &r.round
		if r.quick.front != nil && (r.quickDebt < quickBurst*r.turn || r.round.front == nil) {
			lane = &r.quick
		}
		f = lane.front
		if f == nil {
			return nil, false
		}
		if f.deficit <= 0 {
			f.deficit += r.turn * f.weight
		}
		if f.deficit > 0 {
			return f, lane == &r.quick
		}
		f.moveTo(lane) // still paying for a large record
	}
}

func (r *ring[T]) charge(f *Flow[T], cost float64) {
	f.waiting--
	f.deficit, f.lastCost = f.deficit-cost, cost
	if r.config.HalfLife > 0 {
		f.used += cost / f.fullWeight
	}

	due := max(f.due, r.clock) + cost/(r.turn*f.weight)
	switch {
	case f.list == &r.round:
		r.clock += cost / (r.turn * r.round.weight)
		r.level += cost / r.round.weight
		r.quickDebt = max(r.quickDebt-cost, 0)
		f.due = min(due, r.clock+r.credit(f))
	case r.round.front != nil: // without contention, the quick lane is free
		r.quickDebt += cost
		f.due = due
	}

	switch {
	case f.waiting == 0:
		f.deficit = min(f.deficit, 0)
		r.place(f)
	case f.list == &r.round && f.deficit <= 0:
		f.moveTo(&r.round)
	case f.list == &r.quick && (f.deficit <= 0 || !r.isThin(f)):
		r.place(f)
	}
}

func (r *ring[T]) forget() *Flow[T] {
	f := r.idle.front
	if f == nil || f.due > r.clock && r.round.front != nil {
		return nil
	}
	f.moveTo(nil)
	return f
}

// age fades the memory of use, and weighs each backlogged flow by the least use over its own.
func (r *ring[T]) age(kept float64) {
	least := math.Inf(1)
	for _, l := range []*list[T]{&r.quick, &r.round, &r.resting} {
		for f := range l.all {
			f.used *= kept
			if l == &r.round {
				least = min(least, f.used)
			}
		}
	}
	for f := range r.round.all {
		f.setWeight(f.fullWeight * max((least+r.turn)/(f.used+r.turn), leastWeight))
	}
	for f := range r.resting.all {
		if f.waiting == 0 && f.used <= r.turn {
			r.place(f)
		}
	}
}

// share is the part of the ring's service that a flow gets while it is backlogged.
func (r *ring[T]) share(f *Flow[T]) float64 {
	switch {
	case f.list == &r.round:
		return f.weight / r.round.weight
	case r.round.front == nil:
		return 1
	default:
		return f.weight / (r.round.weight + f.weight)
	}
}

// credit is how many rounds' service a flow can save. A turn may be shorter than so many of its records.
func (r *ring[T]) credit(f *Flow[T]) float64 {
	if r.config.Bytes > 0 {
		return creditRounds
	}
	return creditRounds * max(1, float64(r.config.Records)*f.lastCost/r.turn)
}

func (r *ring[T]) isThin(f *Flow[T]) bool {
	hasCredit := f.due-r.clock < r.credit(f) || r.round.front == nil
	return hasCredit && float64(f.waiting) <= max(1, float64(r.config.Records)*f.fullWeight)
}

// place puts a flow at the back of the list that it belongs in.
func (r *ring[T]) place(f *Flow[T]) {
	switch {
	case f.waiting == 0 && f.used <= r.turn:
		f.setWeight(f.fullWeight)
		f.moveTo(&r.idle)
	case f.waiting == 0 || f.held:
		f.moveTo(&r.resting)
	case r.isThin(f):
		f.moveTo(&r.quick)
	default:
		f.moveTo(&r.round)
	}
}
