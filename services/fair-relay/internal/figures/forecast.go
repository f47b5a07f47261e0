package figures

import (
	"cmp"
	"math"
	"slices"

	"github.com/fairway/fairway/services/fair-relay/internal/core"
)

// A forecast says when a schedule's backlogs will be done, if the costs and the rates of arrival stay as they are.
type forecast struct {
	core.ScheduleState
	now   float64
	blind bool // whether the consumer's queue is unknown
	// time is the part of the consumer's time that the schedule has.
	time float64
	// usualCost stands in for costs that haven't been measured. It is what the present rate of releases implies.
	usualCost float64
	// drained is when each backlog is gone, given that one which is done leaves its share to the others.
	drained map[*core.Producer]float64
}

func forecastOf(now float64, s *core.Schedule) forecast {
	f := forecast{ScheduleState: s.State(), now: now}
	f.time, f.blind = f.Pacer.Share().Time, f.Pacer.IsBlind(now)
	out := 0.0
	for _, p := range f.Partitions {
		if p.IsOwned() {
			out += p.State(now).Traffic.Out
		}
	}
	f.usualCost = f.time / out // infinite while nothing is released

	type backlog struct {
		producer    *core.Producer
		work, share float64
	}
	var backlogs []backlog
	spare, shares := f.time, 0.0
	for producer := range s.Producers {
		p := producer.State(now)
		if p.Paused || p.Diverted {
			continue
		}
		if in := f.inRate(&p); in > 0 {
			spare -= in * f.cost(&p)
		}
		if p.Backlogged && !p.Limits.IsLimited(now) {
			b := backlog{producer: producer, work: float64(p.Backlog.Records) * f.cost(&p), share: producer.Share()}
			backlogs, shares = append(backlogs, b), shares+b.share
		}
	}
	if spare <= 0 {
		return f
	}
	slices.SortFunc(backlogs, func(a, b backlog) int { return cmp.Compare(a.work/a.share, b.work/b.share) })
	f.drained = make(map[*core.Producer]float64, len(backlogs))
	done := 0.0
	for _, b := range backlogs {
		// By then, the smaller backlogs are done, and each larger one has had its share of the same time.
		f.drained[b.producer] = (done + b.work/b.share*shares) / spare
		done, shares = done+b.work, shares-b.share
	}
	return f
}

// inRate is the records a second that a producer is expected to go on sending. The meter takes a burst for a high rate.
// But all that it has sent since its oldest waiting record is still there, which gives the rate over a longer time.
func (f forecast) inRate(p *core.ProducerState) float64 {
	const longest = 30 // seconds; beyond that, a rise in the rate would show too late
	age := f.now - float64(p.NextAt)/1000
	if p.NextAt == 0 || age <= core.MeterSpan {
		return p.Traffic.In
	}
	return min(p.Traffic.In, float64(p.Backlog.Records)/min(age, longest))
}

func (f forecast) cost(p *core.ProducerState) float64 {
	if f.Pacer.Knows(p.Next) {
		return f.Pacer.Work(p.Next)
	}
	return f.usualCost
}

// An outlook is the forecast for one producer.
type outlook struct {
	core.ProducerState
	fairRate float64 // the records a second that it gets with a backlog
	// clearIn is how long the consumer needs to get through its backlog; infinite if that isn't shrinking.
	clearIn float64
}

func (f forecast) outlook(producer *core.Producer) outlook {
	p := producer.State(f.now)
	o := outlook{ProducerState: p, fairRate: f.time * producer.Share() / f.cost(&p)}
	switch {
	case p.Paused:
		o.clearIn = math.Inf(1)
		return o
	case p.Diverted: // its records only pass through
		return o
	case p.Backlog.Records == 0, !p.Backlogged && p.Traffic.Out > 0, p.Limits.IsLimited(f.now):
	default:
		o.clearIn = float64(p.Backlog.Records) / max(o.fairRate-f.inRate(&p), 0)
		if drained, has := f.drained[producer]; has {
			o.clearIn = min(o.clearIn, drained)
		}
	}
	if p.Backlog.Records > 0 {
		o.clearIn = max(o.clearIn, p.Limits.Seconds(f.now, p.Backlog))
	}
	o.clearIn += f.Pacer.Queue(f.now)
	return o
}

// clearQueueIn doesn't take a young backlog for one that keeps growing. For as long as a single burst counts in the
// rate of arrival, it looks like a stream, and a healthy producer would be called "not clearing" after each.
func (f forecast) clearQueueIn(o *outlook, q core.QueueState, age float64) (seconds float64, clearing bool) {
	isNumber := func(seconds float64) bool { return !math.IsInf(seconds, 0) && !math.IsNaN(seconds) }
	switch {
	case q.Held || o.Paused:
		return 0, false
	case isNumber(o.clearIn) || age > core.MeterSpan:
		return o.clearIn, isNumber(o.clearIn)
	}
	seconds = float64(o.Backlog.Records) / o.fairRate
	if !isNumber(seconds) { // nothing has been released lately, so no rate is known
		return 0, !o.Backlogged
	}
	return seconds + f.Pacer.Queue(f.now), true
}
