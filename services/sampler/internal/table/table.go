package table

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fairway/fairway/pkg/stream"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/sampler/internal/category"
	"github.com/fairway/fairway/services/sampler/internal/tally"
)

// A partition whose commits are slow may hold this share of the memory in output.
const outboxShare = 8

// Limits bound a Table's memory.
type Limits struct {
	Bytes int
	Types int
}

// Options are a Table's settings.
type Options struct {
	Limits
	// OldAfter is the age at which a record is judged in the window of its own time. With 0, none is.
	OldAfter time.Duration
	// BacklogRate is how many old records a second all replicas together may write, or 0 for any number.
	BacklogRate float64
	// WholeWeights has the weights rounded to whole numbers.
	WholeWeights bool
	// Held hears how long the oldest record of each release had waited.
	Held func(time.Duration)
}

// A Table is every waiting record of one process. Its times are since its start, unless they are record times,
// which are Unix milliseconds.
type Table struct {
	Clock   *Clock
	Backlog *Backlog
	Units   *Units
	Tail    *Tail
	Catalog *Catalog

	*store
	peers *peers
}

// New returns an empty table.
func New(options Options, rng *rand.Rand, now time.Time) *Table {
	s, others := &store{options: options, rng: rng, epoch: now, sourcePartitions: 1, spare: &heldRecord{}}, &peers{}
	s.maxFreeBytes = options.Bytes / recyclerShare
	catalog := &Catalog{
		store: s, minute: now.UnixMilli() / minuteMillis,
		categories: map[*category.Category]*categoryState{}, totals: map[string]*categoryTotals{},
	}
	clock := &Clock{store: s, catalog: catalog, peers: others}
	return &Table{
		store: s, peers: others, Catalog: catalog, Clock: clock,
		Backlog: &Backlog{store: s, peers: others, clock: clock, gathering: map[*orderQueue]bool{}},
		Units:   &Units{store: s, catalog: catalog, peers: others},
		Tail:    &Tail{store: s, tally: tally.New(), unsent: &storagev1.TailEntry{}},
	}
}

// SetSourcePartitions says how many partitions all the replicas have between them.
func (t *Table) SetSourcePartitions(n int) { t.sourcePartitions = max(n, 1) }

// Open adds a partition that this replica has taken. Unread says that the source holds records for it already.
func (t *Table) Open(now time.Time, index int32, unread bool) *Partition {
	opened := now.Sub(t.epoch)
	p := &Partition{
		Index: index, store: t.store, opened: opened,
		open: map[windowKey]*windowPart{}, queues: map[*eventType]*orderQueue{},
	}
	p.progress = progress{unread: unread, lastBatchAt: opened}
	t.partitions = append(t.partitions, p)
	return p
}

// Close forgets a partition's records. They aren't settled, so its next owner reads them again.
func (t *Table) Close(p *Partition) {
	t.Clock.forget(p)
	t.Backlog.forget(p)
	t.Tail.charge(p, -p.tail.bytes)
	t.bytes -= p.heldBytes + p.outboxBytes
	t.partitions = slices.DeleteFunc(t.partitions, func(other *Partition) bool { return other == p })
	*p = Partition{Index: p.Index, store: t.store, closed: true}
}

// Add takes what it can of a batch, and reports whether that was all. If not, call it again when there may be room.
func (t *Table) Add(wall time.Time, p *Partition, batch *Batch) (done bool) {
	now := t.momentOf(wall)
	p.lastBatchAt = now.elapsed
	// After a reload, a type's new records could overtake those that wait under the old categories.
	p.draining = p.waitingCells > 0 && !slices.Equal(p.categories, batch.categories) ||
		batch.drainFirst && p.heldBytes+p.outboxBytes > 0
	if !p.draining {
		if batch.drainFirst { // what waits for its units can't be finished without reading on
			t.Tail.shed(now, p)
		}
		t.Tail.Follow(batch.categories)
		p.categories, batch.drainFirst = batch.categories, false
		t.add(now, p, batch)
	}
	done = batch.done == len(batch.records)
	if !done && !p.blocked {
		p.blockedSince = now.elapsed
	}
	p.blocked = !done
	return done
}

// HasRoom reports whether a partition whose last batch wasn't taken whole could add a record now.
func (t *Table) HasRoom(p *Partition) bool {
	return (!p.draining || p.waitingCells == 0) && t.makeRoom(p, t.Backlog.allowance(p))
}

// makeRoom reports whether there is some.
func (t *Table) makeRoom(p *Partition, allowance int) bool {
	if p.backlogBytes >= allowance && !p.full {
		p.thinBacklog()
		p.full = true
	}
	// Thinning that frees little isn't worth doing again a few records later.
	p.full = p.full && p.backlogBytes >= allowance*7/8
	return !p.full && t.bytes < t.options.Bytes && p.outboxBytes < t.options.Bytes/outboxShare &&
		!t.Tail.mustPause(p)
}

func (t *Table) add(now moment, p *Partition, batch *Batch) {
	var b *categoryState
	var atOnce stamp
	allowance, rounder := t.Backlog.allowance(p), t.rounder()
	for ; batch.done < len(batch.records) && t.makeRoom(p, allowance); batch.done++ {
		r, in := &batch.records[batch.done], &batch.inputs[batch.done]
		if b == nil || b.Category != in.Category {
			b = t.Catalog.stateOf(in.Category)
			atOnce = stamp{at: now.wall, dryRun: b.Category != nil && b.DryRun}
		}
		age := p.ageOf(now, in.time, t.options.OldAfter, t.Backlog.catchingUp)
		if t.Tail.wait > 0 {
			p.tail.observe(now, in.time)
		}
		if in.Waits() {
			f := t.Catalog.figuresOf(b, in.Type)
			f.saw(in)
			t.Tail.add(now, p, b, f, r, in)
			continue
		}

		e, limit := b.types[string(in.Type)], category.Unlimited
		if e == nil && b.Category != nil {
			e, limit = t.Catalog.eventType(now, p, b, in, age)
		}
		var f *figures
		if e != nil {
			f = e.figures
		} else {
			f = t.Catalog.figuresOf(b, in.Type)
		}
		f.saw(in)

		switch {
		case in.AlwaysKeep || e == nil && limit == category.Unlimited:
			kept, weight := t.copyOf(r), rounder.round(in.Weight)
			atOnce.keep(kept, weight)
			kept.unit = in.unitHeader()
			if in.draw.salt != 0 && !atOnce.dryRun { // so that the next sampler treats it like the rest of its unit
				in.draw.tell(kept, 1)
			}
			p.pass(kept)
			f.kept(weight)
		case e != nil:
			t.addToType(now, p, e, r, in, age)
		case limit == 0:
			b.totals.Refused++
			p.drop(b, r)
		default:
			t.addUnit(now, p, b, f, r, in, age, &atOnce)
		}
	}
}

func (t *Table) addToType(now moment, p *Partition, e *eventType, r *stream.Record, in *input, age age) {
	if e.grouped {
		e.totals.Overflowed++
	}
	if age == old {
		e.lastOldAt = now.elapsed
		if e.cursors.admit(now.elapsed, in.time, len(t.partitions)) {
			t.Backlog.add(now, p, e, r, in)
			return
		}
		e.totals.Scattered++
		age = untimed
	}
	t.Clock.add(now, p, e, r, in, age)
}

func (t *Table) addUnit(
	now moment, p *Partition, b *categoryState, f *figures, r *stream.Record, in *input, age age, stamp *stamp,
) {
	unit := unitRecord{draw: in.draw, weight: in.Weight, figures: f}
	if unit.hash == 0 { // a record without a unit is one of its own
		unit.hash = t.rng.Uint64()
	}
	if age == old && b.Method == category.UnitRate {
		if b.throttle().cursors.admit(now.elapsed, in.time, len(t.partitions)) {
			t.Backlog.addUnit(now, p, b, r, unit, in.time)
			return
		}
		b.totals.Scattered++
	}
	t.Units.add(now, p, b, r, unit, stamp)
}
