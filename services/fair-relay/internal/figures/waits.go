package figures

import (
	"cmp"
	"time"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/core"
	"github.com/fairway/fairway/services/fair-relay/internal/pacer"
)

// A group counts as stalled once it is so many seconds late with a commit. Status, which alarms, waits longer.
const lateCommit = 2

// Waits says who waits at one moment, how long and why. It is far smaller than a View, since one is taken all day long.
type Waits struct {
	// Producers has one for each consumer that it has records for, or has lately had.
	Producers []Wait
	// Unnamed is the longest wait of the records whose producers aren't known any more.
	Unnamed float64
	// Total is that of all records for the targets.
	Total  core.Traffic
	Queues int
}

// A Wait is one producer's longest: of a record that is still waiting, or was released in the last few seconds.
type Wait struct {
	Name, Tenant string
	// By is the consumer group, the other producer, or the kind of rule or hold, that the Cause is about.
	By                   string
	Seconds, Load        float64
	Backlog              int
	Cause                relayv1.Cause
	UnderShare, Flooding bool

	of       *core.Producer
	standing standing
}

// Waits fills in w, whose memory it uses again.
func (fs *Figures) Waits(t time.Time, w *Waits) {
	*w = Waits{Producers: w.Producers[:0]}
	now := fs.core.Seconds(t)
	for s := range fs.core.Schedules {
		f := forecastOf(now, s)
		for p := range s.Producers {
			w.add(p, f)
		}
	}
	stalled := map[*core.Schedule]string{}
	for _, p := range fs.core.Owned() {
		if group := fs.stalledGroup(now, p); group != "" {
			stalled[fs.core.ScheduleOf(p)] = group
			w.addUncommitted(t, now, p, group)
		}
	}
	for _, p := range fs.core.Owned() {
		w.addQueues(t, p.State(now), stalled[fs.core.ScheduleOf(p)])
	}
	for i := range w.Producers {
		w.Producers[i].conclude()
	}
}

func (w *Waits) add(p *core.Producer, f forecast) {
	o := f.outlook(p)
	wait := Wait{
		Name: o.Name, Tenant: o.Tenant, Seconds: o.Traffic.Wait, Load: o.Traffic.Load, Flooding: o.Flood.Seconds > 0,
		of: p, standing: standingOf(p, &o, f),
	}
	if o.Diverted {
		wait.Cause, wait.By = relayv1.Cause_CAUSE_RULE, "diverted"
	} else if rules := o.heldByRules(f.now); rules != nil {
		wait.Cause, wait.By = relayv1.Cause_CAUSE_RULE, rules[0]
	}
	p.Mark, w.Producers = int32(len(w.Producers)), append(w.Producers, wait)
}

// find also adds a producer that its schedule has forgotten. That one had no backlog.
func (w *Waits) find(p *core.Producer, now float64) *Wait {
	if i := int(p.Mark); i >= len(w.Producers) || w.Producers[i].of != p {
		state := p.State(now)
		p.Mark = int32(len(w.Producers))
		w.Producers = append(w.Producers, Wait{Name: state.Name, Tenant: state.Tenant, of: p})
	}
	return &w.Producers[p.Mark]
}

// stalledGroup returns one that sets a partition's pace and is late with a commit there, or "".
func (fs *Figures) stalledGroup(now float64, p *core.Partition) string {
	for _, reader := range fs.core.Readers(p) {
		s, behind := reader.Status(now, p)
		isLate := s.Interval > 0 && s.Overdue > s.Interval+lateCommit
		if behind == 0 && (isLate || s.State == pacer.Stalled || s.State == pacer.NeverCommitted) {
			return reader.Group
		}
	}
	return ""
}

// addUncommitted counts the records in the target as waiting. When they were released, nobody knew of the stall.
func (w *Waits) addUncommitted(t time.Time, now float64, p *core.Partition, group string) {
	for _, run := range p.Uncommitted() {
		age := float64(t.UnixMilli()-run.ArrivedAt) / 1000
		if run.Producer == nil {
			w.Unnamed = max(w.Unnamed, age)
		} else {
			w.find(run.Producer, now).extend(age, relayv1.Cause_CAUSE_STALLED_CONSUMER, group)
		}
	}
}

func (w *Waits) addQueues(t time.Time, p core.PartitionState, stalledGroup string) {
	w.Total.In, w.Total.Out = w.Total.In+p.Traffic.In, w.Total.Out+p.Traffic.Out
	w.Total.Load, w.Queues = w.Total.Load+p.Traffic.Load, w.Queues+len(p.Queues)
	chains := holdUps{roots: map[*core.Queue]*core.Queue{}}
	for _, queue := range p.Queues {
		q := queue.State()
		cause, by := relayv1.Cause_CAUSE_UNSPECIFIED, ""
		switch {
		case q.Held && queue.Behind() != nil:
			cause, by = relayv1.Cause_CAUSE_KEY, chains.rootOf(queue).Name
		case q.Held:
			cause, by = relayv1.Cause_CAUSE_HELD, cmp.Or(queue.Cause(), queue.Hold().Text)
		case stalledGroup != "":
			cause, by = relayv1.Cause_CAUSE_STALLED_CONSUMER, stalledGroup
		}
		wait := w.find(q.Producer, 0)
		wait.Backlog += q.Waiting + q.Picked
		wait.extend(ageOf(t, q), cause, by)
	}
}

// extend takes a record that is still waiting. The longest wait has the say on the cause, unless a rule holds them all.
func (w *Wait) extend(seconds float64, cause relayv1.Cause, by string) {
	if seconds > w.Seconds {
		w.Seconds = seconds
		if w.Cause != relayv1.Cause_CAUSE_RULE && cause != relayv1.Cause_CAUSE_UNSPECIFIED {
			w.Cause, w.By = cause, by
		}
	}
}

func (w *Wait) conclude() {
	isHeld := w.Cause != relayv1.Cause_CAUSE_UNSPECIFIED && w.Cause != relayv1.Cause_CAUSE_STALLED_CONSUMER
	w.UnderShare, w.of = !isHeld && w.standing.isUnderShare(w.Seconds), nil
	if w.UnderShare {
		w.Cause = cmp.Or(w.Cause, relayv1.Cause_CAUSE_BUSY_CONSUMER)
	} else {
		w.Cause = cmp.Or(w.Cause, relayv1.Cause_CAUSE_OWN_BACKLOG)
	}
}
