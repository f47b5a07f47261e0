package limits

import (
	"container/heap"
	"math"
	"slices"

	"github.com/fairway/fairway/services/fair-relay/internal/quota"
)

// maxLead is how much of its turn a producer keeps while it doesn't wait, in seconds of the limit. With none, it would
// lose its place whenever its consumer has no room for a moment. With much, it could take the whole limit for long.
const maxLead = SurveyInterval

// turnTolerance is how far apart two turns may be, in the same unit, and still be served together.
const turnTolerance = 0.05

// A throttle is this replica's part of one rate limit.
//
// While there is credit and nobody waits, any producer may spend it. Once it runs out, the producers line up, and new
// credit is granted to those whose turn is earliest. Turns are counted as in self-clocked fair queueing (Golestani,
// 1994): a producer's turn moves on by what it spends over its weight, and a newcomer's is one record from now.
type throttle struct {
	quota.Bucket
	id         uint64
	line       line
	lineWeight float64 // the sum of its members' weightInLine
	granting   bool    // whether the credit has been divided in this round
	clock      float64 // the turn that is being served
	stoppedAt  float64 // when it last held a producer
	blocked    bool    // whether it is in limits.blocked

	// As of the last survey.
	active   []*member // those that have records waiting
	weight   float64   // the sum of their localWeights
	backlog  float64   // their records, in seconds of the whole limit
	arriving float64   // in seconds of the limit a second
	seenAt   float64   // when it last had a member
	// demand is what the other replicas have been told, and nextDemand what they will be.
	demand, nextDemand quota.Demand
}

// A member is one producer's place under a limit. Its records may go to several consumers, which share that place.
type member struct {
	throttle *throttle
	name     uint32 // a hash, by which the other replicas know it too
	// tiebreak differs from replica to replica, so that they don't all begin with the same producer.
	tiebreak uint64
	weight   float64
	replicas int // that have records of it waiting under the limit, with this one

	turn         float64
	grant        float64  // the seconds of the limit that it may spend ahead of those in line
	cost         float64  // of its next record
	waiting      []*Place // for a grant
	weightInLine float64
	place        int // in the line, counted from 1; 0 if it isn't there

	// As of the last survey.
	backlog   float64 // in seconds of the whole limit
	consumers int     // that it has records for
	seenAt    float64
	unsent    float64 // what it has spent since the other replicas were told
}

// localWeight spreads a producer's weight over the replicas that serve it.
func (m *member) localWeight() float64 { return m.weight / float64(m.replicas) }

// maySpend lets a member that has a grant overdraw by one more record than the others. Its consumer may have had no
// room when its turn came, and the credit has then gone to the next in line; it would else never find any left.
func (m *member) maySpend() bool {
	t := m.throttle
	return m.grant > 0 && t.Credit() > -m.cost || len(t.line) == 0 && !t.granting && t.Credit() > 0
}

// spend charges seconds of the limit, or gives them back if they are negative.
func (m *member) spend(seconds float64) {
	m.throttle.Spend(seconds)
	m.grant, m.unsent = m.grant-seconds, m.unsent+seconds
	m.advance(seconds)
}

// advance moves the member's turn on, for what it has been given here or on another replica.
func (m *member) advance(seconds float64) {
	m.turn += seconds / m.weight
	if m.place > 0 {
		heap.Fix(&m.throttle.line, m.place-1)
	}
}

// await holds a producer until the member gets a grant.
func (m *member) await(now float64, p *Place) {
	t := m.throttle
	m.waiting, m.grant, t.stoppedAt = append(m.waiting, p), 0, now
	if m.place == 0 {
		m.turn = max(m.turn, t.clock-maxLead)
		heap.Push(&t.line, m)
	}
	p.awaited = m
	p.Producer.Wake()
}

// stopAwaiting takes a producer out of the line that it waits in, if any.
func (p *Place) stopAwaiting() {
	m := p.awaited
	if m == nil {
		return
	}
	m.waiting = slices.DeleteFunc(m.waiting, func(other *Place) bool { return other == p })
	if len(m.waiting) == 0 {
		heap.Remove(&m.throttle.line, m.place-1)
	}
	p.awaited = nil
	p.Producer.Wake()
}

// grantTurns divides the credit by weight, from the front of the line on, for as long as it lasts.
func (t *throttle) grantTurns(now float64) {
	t.Fill(now)
	t.granting = false
	credit := t.Credit()
	if credit <= 0 || len(t.line) == 0 {
		return
	}
	t.clock, t.granting = max(t.clock, t.line[0].turn), true
	// Grants are rounded up to whole records, which favours the small ones. So those who have got ahead of their turn
	// wait, unless credit is piling up because the others don't use it.
	weights, latest := t.lineWeight, t.line[0].turn+turnTolerance
	if t.IsHalfFull() {
		latest = math.Inf(1)
	}
	for left := credit; left > 0 && len(t.line) > 0 && t.line[0].turn <= latest; {
		m := heap.Pop(&t.line).(*member)
		m.grant = credit * min(m.weightInLine/weights, 1)
		left -= math.Ceil(m.grant/m.cost) * m.cost
		for _, p := range m.waiting {
			p.awaited = nil
			p.Producer.Wake()
		}
		clear(m.waiting)
		m.waiting = m.waiting[:0]
	}
}

// isBinding reports whether the limit, rather than the consumer, has lately set the pace.
func (t *throttle) isBinding(now float64) bool {
	return len(t.line) > 0 || now-t.stoppedAt < 2*SurveyInterval
}

// A line is a heap of members, with the earliest turn first.
type line []*member

func (l *line) Len() int { return len(*l) }

func (l *line) Less(i, j int) bool {
	a, b := (*l)[i], (*l)[j]
	return a.turn < b.turn || a.turn == b.turn && a.tiebreak < b.tiebreak
}

func (l *line) Swap(i, j int) {
	members := *l
	members[i], members[j] = members[j], members[i]
	members[i].place, members[j].place = i+1, j+1
}

func (l *line) Push(item any) {
	m := item.(*member)
	*l = append(*l, m)
	m.place, m.weightInLine = len(*l), m.localWeight()
	m.throttle.lineWeight += m.weightInLine
}

func (l *line) Pop() any {
	last := len(*l) - 1
	m := (*l)[last]
	(*l)[last], m.place = nil, 0
	*l = (*l)[:last]
	m.throttle.lineWeight -= m.weightInLine
	return m
}
