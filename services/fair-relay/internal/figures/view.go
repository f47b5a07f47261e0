package figures

import (
	"cmp"
	"slices"
	"time"

	"github.com/fairway/fairway/pkg/extract"
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/core"
)

// A View is a replica as an operator sees it. A producer is listed once for each consumer that it has records for.
type View struct {
	Partitions []*relayv1.Partition
	Consumers  []*relayv1.Consumer
	Producers  []*relayv1.Producer
	// UnderShare is the longest wait among those Producers that are under their share, if any is.
	UnderShare *relayv1.Wait
	// Floods has those Producers that are flooding, in no order.
	Floods []*relayv1.Flood
	// Queues is how many have records. With Producers, it says how much work the view was.
	Queues int
}

// A producerView is all that a producer's entry points to. Nothing is released while a View is made, so each entry
// is one allocation.
type producerView struct {
	relayv1.Producer
	flow          relayv1.Flow
	clearIn, cost float64
	of            *core.Producer
	standing      standing
	// floodSeconds is how long it has been flooding, if it is.
	floodSeconds float64
	// nextDueAt is when the first of its delayed records comes due, in Unix milliseconds, or 0.
	nextDueAt int64
}

// A producerList is the wanted producers of a View that is being made.
type producerList struct {
	wanted  func(name string) bool
	entries []*producerView
}

// entry returns a producer's, which it adds if need be; or nil if it isn't wanted.
func (l *producerList) entry(p *core.Producer, o *outlook, f forecast) *producerView {
	if i := int(p.Mark); i < len(l.entries) && l.entries[i].of == p {
		return l.entries[i]
	}
	if l.wanted == nil || !l.wanted(o.Name) {
		return nil
	}
	p.Mark = int32(len(l.entries))
	l.entries = append(l.entries, inspectProducer(p, o, f))
	return l.entries[p.Mark]
}

// addIdle adds those that have no queue any more, but had records in the last few seconds.
func (l *producerList) addIdle(s *core.Schedule, f forecast) {
	if l.wanted == nil {
		return
	}
	for p := range s.Producers {
		if p.IsIdle(f.now) {
			l.entry(p, new(f.outlook(p)), f)
		}
	}
}

// Inspect looks at the owned partitions, their consumers, and those producers that are wanted, if that isn't nil.
//
// With many producers, most of its time is cache misses. So it meets each producer through its queues, and does all
// the work on both at once.
func (fs *Figures) Inspect(t time.Time, wanted func(name string) bool) (view View) {
	now, forecasts, list := fs.core.Seconds(t), map[*core.Schedule]forecast{}, &producerList{wanted: wanted}
	for s := range fs.core.Schedules {
		forecasts[s] = forecastOf(now, s)
		list.addIdle(s, forecasts[s])
	}
	for _, p := range fs.core.Owned() {
		view.Partitions = append(view.Partitions, fs.inspectPartition(t, p, forecasts[fs.core.ScheduleOf(p)], list))
		view.Queues += len(p.State(now).Queues)
	}
	view.Producers = make([]*relayv1.Producer, len(list.entries))
	for i, seen := range list.entries {
		view.Producers[i] = &seen.Producer
		if seen.floodSeconds > 0 {
			view.Floods = append(view.Floods,
				&relayv1.Flood{Producer: seen.GetName(), Backlog: seen.flow.GetBacklog(), Seconds: seen.floodSeconds})
		}
		wait := max(seen.flow.GetOldestSeconds(), seen.flow.GetWaitSeconds())
		isUnderShare := len(seen.GetHeld()) == 0 && seen.standing.isUnderShare(wait)
		if isUnderShare && (view.UnderShare == nil || wait > view.UnderShare.GetSeconds()) {
			view.UnderShare = &relayv1.Wait{
				Producer: seen.GetName(), Seconds: wait, Unknown: seen.flow.GetWaitUnknown(),
			}
		}
		if seen.nextDueAt > 0 {
			seen.Held = append(seen.Held, "delayed until "+time.UnixMilli(seen.nextDueAt).UTC().Format(time.RFC3339))
		}
	}
	for consumer := range fs.core.Consumers {
		if seen := inspectConsumer(now, consumer); seen != nil {
			view.Consumers = append(view.Consumers, seen)
		}
	}
	return view
}

// inspectPartition also adds its queues to their producers.
func (fs *Figures) inspectPartition(t time.Time, p *core.Partition, f forecast, list *producerList) *relayv1.Partition {
	state, status := p.State(f.now), fs.PartitionStatus(t, p.ID())
	seen := &relayv1.Partition{
		Topic: p.Pipeline(), Index: p.ID().Index, Flow: &relayv1.Flow{}, Held: map[string]int64{},
	}
	holdUps := holdUpsOf(t, f.now, state.Held)
	seen.HoldUps = holdUps.gravest()
	setTraffic(seen.GetFlow(), state.Traffic, new(0.0), f)
	for _, queue := range state.Queues {
		q := queue.State()
		age, o := ageOf(t, q), f.outlook(q.Producer)
		clears := f.clearQueueIn(&o, q, age)
		addQueue(seen.GetFlow(), q, age, clears)
		if producer := list.entry(q.Producer, &o, f); producer != nil {
			addQueue(&producer.flow, q, age, clears)
			if due := queue.NextDueAt(); q.Delayed > 0 {
				producer.nextDueAt = min(cmp.Or(producer.nextDueAt, due), due)
			}
			for _, text := range holdUps.explain(queue) {
				if !slices.Contains(producer.GetHeld(), text) {
					producer.Held = append(producer.Held, text)
				}
			}
		}
	}
	for cause, n := range status.Held {
		if n > 0 {
			seen.Held[cause] = int64(n)
		}
	}
	for _, reader := range fs.core.Readers(p) {
		s := status.Groups[reader.Group]
		seen.Pacers = append(seen.Pacers, &relayv1.Pacer{
			Group: reader.Group, Pace: s.Rate, Queue: s.Unreached, Uncommitted: s.Uncommitted, State: string(s.State),
		})
	}
	return seen
}

func setTraffic(flow *relayv1.Flow, traffic core.Traffic, clearIn *float64, f forecast) {
	flow.InRate, flow.OutRate, flow.Load = traffic.In, traffic.Out, traffic.Load
	flow.WaitSeconds, flow.WaitUnknown, flow.ClearSeconds = traffic.Wait, f.blind, clearIn
}

func addQueue(flow *relayv1.Flow, q core.QueueState, age float64, clears clearance) {
	if flow.Delayed += int64(q.Delayed); q.Waiting+q.Picked == 0 {
		return
	}
	flow.Backlog += int64(q.Waiting + q.Picked)
	flow.OldestSeconds = max(flow.GetOldestSeconds(), age)
	if !clears.clearing {
		flow.ClearSeconds, flow.ClearUnknown = nil, false
	} else if flow.ClearSeconds != nil {
		*flow.ClearSeconds = max(*flow.ClearSeconds, clears.seconds)
		flow.ClearUnknown = flow.GetClearUnknown() || clears.guessed
	}
}

func inspectProducer(p *core.Producer, o *outlook, f forecast) *producerView {
	seen := &producerView{of: p, standing: standingOf(p, o, f)}
	seen.Name, seen.Tenant, seen.Flow = extract.ToText(o.Name), extract.ToText(o.Tenant), &seen.flow
	setTraffic(&seen.flow, o.Traffic, &seen.clearIn, f)
	if o.Diverted {
		seen.flow.WaitUnknown = false
		return seen
	}
	seen.cost, seen.CostDeclared = knownCost(f.Pacer, o.Next)
	if seen.cost > 0 {
		seen.CostSeconds = &seen.cost
	}
	seen.FairRate, seen.floodSeconds = o.fairRate, o.Flood.Seconds
	seen.Held = o.heldByRules(f.now)
	return seen
}

// heldByRules says which rules keep a producer's backlog waiting.
func (o *outlook) heldByRules(now float64) (texts []string) {
	if o.Backlog.Records == 0 {
		return nil
	}
	if o.Paused && o.Pipeline != "" {
		texts = append(texts, HeldByRule+" on "+o.Pipeline)
	} else if o.Paused {
		texts = append(texts, HeldByRule)
	}
	if o.Limits.IsAtRateLimit(now) {
		texts = append(texts, "at its rate limit")
	}
	if o.Limits.IsAtCap(now) {
		texts = append(texts, "at its cap on uncommitted records")
	}
	return texts
}
