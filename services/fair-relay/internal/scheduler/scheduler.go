package scheduler

import (
	"cmp"
	"iter"
	"math"
	"time"
)

// Config holds the user's settings.
type Config struct {
	Records  int           // in a turn, for a flow of weight 1
	Bytes    int           // if set, costs are sizes, and a turn is this much
	MinShare float64       // of each class that has records waiting behind a higher one
	HalfLife time.Duration // of the memory of use; 0 for none
}

// terms are what all of a scheduler's rings go by.
type terms struct {
	config Config
	turn   float64 // what one costs
}

// A Class is a priority.
type Class uint8

// The classes, and how many there are.
const (
	High Class = iota
	Normal
	Low
	Classes
)

// A Place is where a flow competes.
type Place struct {
	Class        Class
	Weight       float64
	Tenant       string // if empty, it competes with the tenants
	TenantWeight float64
}

// A Flow is one producer's place in the scheduler.
type Flow[T any] struct {
	Value T

	fullWeight, weight float64 // the second is less after heavy use
	waiting            int
	deficit            float64
	due                float64 // the round in which its credit is full again
	used               float64 // lately, over its weight
	lastCost           float64
	held               bool
	class              Class

	within     *tenant[T] // the tenant that it belongs to
	standsFor  *tenant[T] // the tenant that it is
	list       *list[T]
	prev, next *Flow[T]
}

// NewFlow returns a flow of the normal class, with nothing waiting and full credit.
func NewFlow[T any](value T, weight float64) *Flow[T] {
	return &Flow[T]{Value: value, fullWeight: weight, weight: weight, class: Normal}
}

// TenantWaiting is how many records the flow's tenant can be served, or 0 if it has no tenant.
func (f *Flow[T]) TenantWaiting() int {
	if f.within == nil {
		return 0
	}
	return f.within.waiting
}

// A tenant is one flow in its class, which has all that its members can be served.
type tenant[T any] struct {
	Flow[T]
	key     tenantKey
	ring    *ring[T]
	members int
	untidy  bool // it may have members to forget
}

type tenantKey struct {
	class Class
	name  string
}

// A Scheduler orders the records of its flows.
type Scheduler[T any] struct {
	terms
	classes [Classes]*ring[T]
	credits [Classes]float64 // towards each class's minimum share
	tenants map[tenantKey]*tenant[T]
	untidy  []*tenant[T]
}

// New returns an empty scheduler.
func New[T any](config Config) *Scheduler[T] {
	s := &Scheduler[T]{tenants: map[tenantKey]*tenant[T]{}}
	s.terms = terms{config: config, turn: float64(cmp.Or(config.Bytes, config.Records))}
	for c := range s.classes {
		s.classes[c] = newRing[T](&s.terms)
	}
	return s
}

func (s *Scheduler[T]) ringOf(f *Flow[T]) *ring[T] {
	if f.within != nil {
		return f.within.ring
	}
	return s.classes[f.class]
}

// Add notes that n more records wait in a flow.
func (s *Scheduler[T]) Add(f *Flow[T], n int) {
	s.ringOf(f).add(f, n)
	s.tell(f, n)
}

// tell passes a change in what a flow can be served on to its tenant.
func (s *Scheduler[T]) tell(f *Flow[T], n int) {
	if t := f.within; t != nil && !f.held {
		s.classes[t.class].add(&t.Flow, n)
		s.touch(t)
	}
}

func (s *Scheduler[T]) touch(t *tenant[T]) {
	if !t.untidy {
		t.untidy, s.untidy = true, append(s.untidy, t)
	}
}

// Hold keeps a flow from being served, or lets it be served again.
func (s *Scheduler[T]) Hold(f *Flow[T], held bool) {
	if f.held != held {
		s.tell(f, -f.waiting)
		f.held = held
		s.ringOf(f).place(f)
		s.tell(f, f.waiting)
	}
}

// Move gives a flow another place, with all that it has waiting.
func (s *Scheduler[T]) Move(f *Flow[T], to Place) {
	if f.fullWeight != to.Weight {
		f.reweigh(to.Weight)
	}
	t := s.tenant(to)
	if f.class == to.Class && f.within == t {
		return
	}
	s.tell(f, -f.waiting)
	if f.within != nil {
		s.part(f.within)
	}
	if t != nil {
		t.members++
	}
	f.class, f.within, f.deficit, f.due = to.Class, t, 0, 0
	s.ringOf(f).place(f)
	s.tell(f, f.waiting)
}

// reweigh also ends the flow's turn, which at its old weight may have been very long.
func (f *Flow[T]) reweigh(weight float64) {
	f.setWeight(weight)
	f.fullWeight, f.deficit = weight, min(f.deficit, 0)
}

func (s *Scheduler[T]) tenant(place Place) *tenant[T] {
	if place.Tenant == "" {
		return nil
	}
	key := tenantKey{place.Class, place.Tenant}
	t := s.tenants[key]
	if t == nil {
		t = &tenant[T]{key: key, ring: newRing[T](&s.terms)}
		t.class, t.standsFor, s.tenants[key] = place.Class, t, t
	}
	if t.fullWeight != place.TenantWeight {
		t.reweigh(place.TenantWeight)
	}
	return t
}

// part notes that a tenant has lost a member.
func (s *Scheduler[T]) part(t *tenant[T]) {
	t.members--
	if t.members == 0 && t.list == nil {
		delete(s.tenants, t.key)
	}
}

// highest returns the first class that has a record to serve, or Classes.
func (s *Scheduler[T]) highest() (c Class) {
	for c < Classes && !s.classes[c].ready() {
		c++
	}
	return c
}

// Ready reports whether Next has a record to serve.
func (s *Scheduler[T]) Ready() bool { return s.highest() < Classes }

// Next returns the flow whose record goes next, or nil, and whether it is in the quick lane.
// Nothing is served until Charge.
func (s *Scheduler[T]) Next() (f *Flow[T], quick bool) {
	c := s.highest()
	if c == Classes {
		return nil, false
	}
	for lower := Low; lower > c; lower-- {
		if s.credits[lower] > 0 && s.classes[lower].ready() {
			return s.nextIn(lower)
		}
	}
	return s.nextIn(c)
}

func (s *Scheduler[T]) nextIn(c Class) (f *Flow[T], quick bool) {
	f, quick = s.classes[c].next()
	if f != nil && f.standsFor != nil {
		f, _ = f.standsFor.ring.next()
	}
	return f, quick
}

// Charge serves one record from the flow that Next returned. Its cost is in the unit of a turn.
func (s *Scheduler[T]) Charge(f *Flow[T], cost float64) {
	s.settleClasses(f.class, cost)
	s.ringOf(f).charge(f, cost)
	if f.within != nil {
		s.classes[f.class].charge(&f.within.Flow, cost)
		s.touch(f.within)
	}
}

// Correct charges a flow for what its records have cost beyond what Charge was told, or gives back the difference.
func (s *Scheduler[T]) Correct(f *Flow[T], cost float64) {
	f.deficit -= cost
	if f.within != nil {
		f.within.deficit -= cost
	}
}

// Level is what a flow, or its tenant if it has one, would have been served since the scheduler began,
// if it had always had a backlog.
func (s *Scheduler[T]) Level(f *Flow[T]) float64 {
	if f.within != nil {
		f = &f.within.Flow
	}
	return s.classes[f.class].level * f.weight
}

// SetTurn says what a turn costs from now on. It is for costs that are neither records nor bytes.
func (s *Scheduler[T]) SetTurn(cost float64) { s.turn = cost }

// A Contender is a flow or a tenant that has a backlog, and so takes its turns in a class.
type Contender[T any] struct {
	Tenant string // if empty, it is a flow
	Value  T
	Weight float64
}

// Contenders yields those of a class.
func (s *Scheduler[T]) Contenders(c Class) iter.Seq[Contender[T]] {
	return func(yield func(Contender[T]) bool) {
		for f := range s.classes[c].round.all {
			contender := Contender[T]{Value: f.Value, Weight: f.weight}
			if f.standsFor != nil {
				contender.Tenant = f.standsFor.key.name
			}
			if !yield(contender) {
				return
			}
		}
	}
}

// Weight is that of all the Contenders of a class.
func (s *Scheduler[T]) Weight(c Class) float64 {
	if s.classes[c].round.front == nil {
		return 0
	}
	return s.classes[c].round.weight
}

// settleClasses gives each lower class its part of a release. One with nothing waiting saves up to a turn.
func (s *Scheduler[T]) settleClasses(served Class, cost float64) {
	highest := s.highest()
	for c := highest + 1; c < Classes; c++ {
		s.credits[c] += s.config.MinShare * cost
		if c == served {
			s.credits[c] -= cost
		} else if !s.classes[c].ready() {
			s.credits[c] = min(s.credits[c], s.turn)
		}
	}
}

// Forget removes and returns a flow that is no different from a new one, or returns nil.
func (s *Scheduler[T]) Forget() *Flow[T] {
	for n := len(s.untidy); n > 0; n-- {
		t := s.untidy[n-1]
		if f := t.ring.forget(); f != nil {
			s.part(t)
			return f
		}
		t.untidy, s.untidy[n-1], s.untidy = false, nil, s.untidy[:n-1]
	}
	for _, class := range s.classes {
		for f := class.forget(); f != nil; f = class.forget() {
			if f.standsFor == nil {
				return f
			}
			if f.standsFor.members == 0 {
				delete(s.tenants, f.standsFor.key)
			}
		}
	}
	return nil
}

// Age tells the memory of use that time has passed. It takes time for each flow.
func (s *Scheduler[T]) Age(elapsed time.Duration) {
	if s.config.HalfLife == 0 {
		return
	}
	kept := math.Exp2(-elapsed.Seconds() / s.config.HalfLife.Seconds())
	for _, class := range s.classes {
		class.age(kept)
	}
	for _, t := range s.tenants {
		t.ring.age(kept)
		s.touch(t)
	}
}

// Share is the part of the releases that a flow gets, or would get with a backlog, beside those that have one now.
func (s *Scheduler[T]) Share(f *Flow[T]) float64 {
	share := 1.0
	for c := Low; c > f.class; c-- {
		if s.classes[c].round.front != nil {
			share -= s.config.MinShare
		}
	}
	for c := range f.class {
		if s.classes[c].round.front != nil {
			share = s.config.MinShare
		}
	}
	if f.within != nil {
		share *= s.classes[f.class].share(&f.within.Flow)
	}
	return share * s.ringOf(f).share(f)
}
