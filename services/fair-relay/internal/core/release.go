package core

import (
	"slices"
	"time"

	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/services/fair-relay/internal/limits"
	"github.com/fairway/fairway/services/fair-relay/internal/pacer"
	"github.com/fairway/fairway/services/fair-relay/internal/partition"
	"github.com/fairway/fairway/services/fair-relay/internal/rules"
)

// A Release is records for the driver to take from a partition's queues, in this order, and write in one transaction.
type Release struct {
	Partition stream.Partition
	Runs      []Run
	// DivertTo, if set, is the topic that gets them in place of the target.
	DivertTo string
	// Sweep says that only stale records are wanted, from the front of each run. They go to DivertTo, or are dropped.
	Sweep bool

	bytes      int
	rooms      []pacer.Room // the array for those of the runs
	handedOver float64
}

// A Run is some records from the front of one queue.
type Run struct {
	Queue *Queue
	// Tally says how many, and how large and costly they are expected to be.
	partition.Tally
	// Linked says that they may have to follow records of the runs before. If any of those is left out, so are these.
	Linked bool
	// Quick says that the producer is under its share.
	Quick bool
	// Wait is how long the consumer is estimated to need before it reaches them.
	Wait time.Duration
	// Staleness, if set, says which of them mustn't reach the target. SweptAt is when the queue was last swept.
	Staleness *rules.Staleness
	SweptAt   int64

	// Written is for the driver to fill in. The records that it leaves out wait again.
	Written partition.Tally
	// NextArrivedAt is for the driver too: the ArrivedAt of what is left in the queue, if anything is.
	NextArrivedAt int64
	// Stale is how many more records the driver has settled as such, and EndsStale says that the last was one.
	Stale     int
	EndsStale bool
	// FreshUntil is for a sweep that has met a fresh record: when that goes stale, in Unix milliseconds.
	FreshUntil int64

	record pacer.Jobs // what each was taken for
	charge float64    // for each, in the scheduler
	lender *Queue     // whose turn they have taken, if not their own
	tab    limits.Tab
	rooms  []pacer.Room // by group, under which they were picked
}

// IsPaced reports whether the records go to the target.
func (r *Release) IsPaced() bool { return r.DivertTo == "" && !r.Sweep }

// An Outcome is what became of a Release, beside what its runs say.
type Outcome struct {
	// Span is the offsets that the records have in the target.
	Span stream.Span
	// MaxBytes is how much the partition's next release may hold.
	MaxBytes int
}

func (c *Core) addPick(p *Partition, run Run, rooms []pacer.Room) {
	if p.picks == nil {
		p.picks, p.spare = &Release{Partition: p.id, Runs: p.spare}, nil
		if p.diversion == nil {
			c.withPicks = append(c.withPicks, p)
		}
	}
	p.picks.rooms = append(p.picks.rooms, rooms...)
	run.rooms = p.picks.rooms[len(p.picks.rooms)-len(rooms):]
	p.picks.add(run)
}

// picked is what its records are expected to be.
func (r *Release) picked() (mix pacer.Mix) {
	for i := range r.Runs {
		mix.Add(r.Runs[i].record.Times(float64(r.Runs[i].Records)))
	}
	return mix
}

func (r *Release) add(run Run) {
	run.Linked, run.Staleness, run.SweptAt = run.Queue.IsLinked(), run.Queue.producer.staleness, run.Queue.sweptAt
	r.Runs = append(r.Runs, run)
	r.bytes += max(run.Bytes, minRecordBytes*run.Records)
}

// handOver returns a release for each partition that has one and isn't being written.
func (c *Core) handOver(now float64) (releases []*Release) {
	c.diverted = slices.DeleteFunc(c.diverted, func(p *Partition) bool {
		// So those for the target take turns with those for diverted records.
		if p.picks == nil && p.diversion == nil && (p.writing == nil || p.writing.IsPaced()) {
			if p.diversion = c.pickDiverted(p); p.diversion != nil {
				c.withPicks = append(c.withPicks, p)
			}
		}
		return len(p.diverted) == 0
	})
	c.withPicks = slices.DeleteFunc(c.withPicks, func(p *Partition) bool {
		switch {
		case p.writing != nil:
			return false
		case p.diversion != nil:
			p.writing, p.diversion = p.diversion, nil
		default:
			if p.picks.bytes >= p.maxBytes { // the next can be picked while this one is written
				c.due, c.nextRound = true, now
			}
			p.writing, p.picks = p.picks, nil
			if len(p.diverted) > 0 {
				p.diversion = c.pickDiverted(p)
			}
		}
		p.writing.handedOver, releases = now, append(releases, p.writing)
		return p.picks == nil && p.diversion == nil
	})
	return releases
}

// pickDiverted takes records for one other topic, at no one's pace. It returns nil if there are none.
func (c *Core) pickDiverted(p *Partition) (r *Release) {
	for len(p.diverted) > 0 && (r == nil || r.bytes < p.maxBytes) {
		q := p.diverted[0]
		var to destination
		servable := q.producer != nil
		if servable {
			to, servable = q.destination()
		}
		servable = servable && c.canGo(q)
		if servable && r != nil && to != (destination{topic: r.DivertTo, sweep: r.Sweep}) {
			break
		}
		q.diverted, p.diverted = false, p.diverted[1:]
		if !servable {
			continue
		}
		if r == nil {
			r = &Release{Partition: p.id, DivertTo: to.topic, Sweep: to.sweep}
		}
		records := q.Ready((p.maxBytes-r.bytes)/max(int(q.bytes), minRecordBytes) + 1)
		if to.sweep { // it comes back when it is known what these were
			records, q.diverted = min(records, int(q.sweep)), true
		}
		r.add(Run{Queue: q, Tally: partition.Tally{
			Records: records, Bytes: records * int(q.bytes),
			DeclaredSeconds: float64(records) * float64(q.declaredSeconds),
		}})
		c.take(q, records) // which puts a diverted one at the back, if it has more
	}
	return r
}

// Written takes a release back from the driver, once its transaction has committed.
func (c *Core) Written(t time.Time, r *Release, outcome Outcome) {
	now, p := c.Seconds(t), c.partitions[r.Partition]
	if r.isCutShort() && (p.diversion.isLinked() || p.picks.isLinked()) {
		c.takeBackPicks(now, p)
		c.nextRound = now
	}
	p.writing, p.maxBytes, p.uncommitted = nil, outcome.MaxBytes, p.Uncommitted()
	batch := pacer.Batch{At: now}
	lead := p.leader().pacer
	offset := outcome.Span.To
	for i := range r.Runs {
		offset -= int64(r.Runs[i].Written.Records)
	}
	for i := range r.Runs {
		run := &r.Runs[i]
		run.noteStale(r)
		if run.Written.Records+run.Stale > 0 {
			run.Queue.oldest = run.NextArrivedAt
		}
		if run.Written.Records == 0 {
			continue
		}
		c.limits.Written(p, run.tab, stream.Span{From: offset, To: offset + int64(run.Written.Records)})
		offset += int64(run.Written.Records)
		q, work := run.Queue, 0.0
		waited := max(float64(t.UnixMilli()-run.Written.ArrivedAt)/1000, 0) +
			max(run.Wait.Seconds()-(now-r.handedOver), 0)
		if r.IsPaced() {
			jobs := run.writtenJobs()
			work = lead.Work(jobs)
			batch.Span = outcome.Span
			batch.Mix.Add(jobs)
			p.noteUncommitted(UncommittedRun{Producer: q.producer, ArrivedAt: run.Written.ArrivedAt, end: offset})
			p.meter.released(now, run.Written.Records, waited, work)
			if run.Quick {
				p.quickMeter.released(now, run.Written.Records, waited, work)
			}
		}
		q.producer.meter.released(now, run.Written.Records, waited, work)
		q.producer.notePeak(now)
		if q.producer.arrivals != nil && !q.producer.limits.IsLimited(now) {
			q.producer.schedule.floodLoad.total += work
		}
	}
	c.settle(now, p, r, batch)
	if len(batch.Mix) > 0 && slices.ContainsFunc(p.readers, (*consumer).isShared) {
		c.peers.unsent.add(p.id, batch, lead)
	}
	c.forgetIdle(now, c.ScheduleOf(p))
}

// writtenJobs is what the records have turned out to be.
func (run *Run) writtenJobs() pacer.Jobs {
	jobs := run.record.Times(float64(run.Written.Records))
	if run.Queue.producer.cost == 0 && run.Written.DeclaredSeconds > 0 {
		jobs.DeclaredSeconds = run.Written.DeclaredSeconds
	}
	return jobs
}

func (c *consumer) noteReleased(now float64, batch pacer.Batch) {
	for _, jobs := range batch.Mix {
		c.meter.released(now, int(jobs.Records), 0, c.pacer.Work(jobs))
	}
}
