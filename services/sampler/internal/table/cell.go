package table

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/services/sampler/internal/reservoir"
)

// What an empty cell takes in memory.
const cellBytes = 256

// A kept record stands only for records of its own minute of record time, if that can be helped, so totals by the
// minute are exact. A later minute starts a new cell. Records of an earlier one that still come go in the same cell,
// which keeps them in order, but in a stratum of their own.
const minuteMillis = 60_000

// A cell is records of one type and one partition that are sampled together.
type cell struct {
	partition *Partition
	part      *windowPart // while it is in one
	queue     *orderQueue // if its records are old, and of one type
	sample    reservoir.Stratified[*heldRecord]
	dropped   offsets
	waiting   int           // records, with the dropped ones
	since     time.Duration // when the first of them came
	held      int           // bytes

	firstOffset      int64
	earliest, latest int64 // record times

	requested     bool // Redis is deciding on it, so it takes no more records
	displaced     bool // its records are old, but their own windows had no room
	behindBacklog bool // it has fresh records, which mustn't overtake the backlog before them
}

func (p *Partition) newCell(now moment, s *windowPart, offset, at int64) *cell {
	c := &cell{partition: p, part: s, since: now.elapsed, firstOffset: offset, earliest: at, latest: at}
	p.waitingCells++
	c.charge(cellBytes)
	return c
}

func (c *cell) minute() int64 { return c.latest / minuteMillis }

func (c *cell) charge(bytes int) {
	c.held += bytes
	c.partition.heldBytes += bytes
	c.partition.store.bytes += bytes
	if c.part != nil {
		c.partition.backlogBytes += bytes
	}
}

// offer copies a record only if the reservoir takes it. A hot type's seldom does.
func (c *cell) offer(e *eventType, r *stream.Record, in *input, at int64, size int) {
	c.waiting++
	c.earliest, c.latest = min(c.earliest, at), max(c.latest, at)
	store := c.partition.store
	candidate := store.spare
	out, _ := c.sample.Offer(in.minute, candidate, in.Weight, size, store.rng)
	if out == candidate && !e.DryRun {
		if grown := c.dropped.add(r.Offset); grown > 0 {
			c.charge(grown)
		}
		return
	}
	candidate.set(r)
	candidate.time, candidate.minute, candidate.unit = at, in.minute, in.unitHeader()
	c.charge(candidate.size())
	if out != nil {
		c.evict(e.categoryState, out)
	}
	store.spare = store.get()
	store.spare.prefetch()
}

// evict takes a record that a cell has dropped.
func (c *cell) evict(b *categoryState, r *heldRecord) {
	c.charge(-r.size())
	if b.DryRun {
		c.partition.passAsDropped(r)
	} else {
		c.charge(c.dropped.add(r.Offset))
		c.partition.store.recycle(r)
	}
}

func (c *cell) thin(e *eventType, size int) {
	for c.sample.Len() > size {
		c.evict(e.categoryState, c.sample.Drop(c.partition.store.rng))
	}
}

// merge moves all of another cell of the same partition into this one. Neither may be in a window part.
func (c *cell) merge(e *eventType, from *cell) {
	c.waiting, c.held, c.since = c.waiting+from.waiting, c.held+from.held, min(c.since, from.since)
	c.earliest, c.latest = min(c.earliest, from.earliest), max(c.latest, from.latest)
	c.firstOffset = min(c.firstOffset, from.firstOffset)
	if from.queue != nil {
		from.queue.remove(from)
	}
	if from.sample.Thinned() && !c.sample.Thinned() { // so that the result is known to be thinned
		c.sample, from.sample = from.sample, c.sample
	}
	size := math.MaxInt
	if c.sample.Thinned() {
		size = max(c.sample.Len(), c.sample.Strata()+from.sample.Strata())
	}
	for r, weight := range from.sample.All() {
		if out, dropped := c.sample.Offer(r.minute, r, weight, size, c.partition.store.rng); dropped {
			c.evict(e.categoryState, out)
		}
	}
	grown := -cap(from.dropped.deltas)
	for offset := range from.dropped.all {
		grown += c.dropped.add(offset)
	}
	c.charge(grown - cellBytes)
	c.partition.waitingCells--
}

// finish ends a cell: it keeps up to k of its records, and returns them in their order with all that they stand for.
func (c *cell) finish(now moment, e *eventType, k int, stamp *stamp) outputGroup {
	c.thin(e, k)
	records := make([]*heldRecord, 0, c.sample.Len())
	rounder := c.partition.store.rounder()
	for r, weight := range c.sample.All() {
		weight = rounder.round(weight)
		stamp.keep(r, weight)
		records = append(records, r)
		e.figures.kept(weight)
	}
	slices.SortFunc(records, byOffset)
	return c.close(now, records)
}

func (c *cell) close(now moment, records []*heldRecord) outputGroup {
	c.charge(-cellBytes)
	c.waiting = 0
	c.partition.waitingCells--
	c.partition.store.options.Held(now.elapsed - c.since)
	return outputGroup{records: records, dropped: c.dropped, bytes: c.held}
}

// takeFirst returns the first k records of a cell that has more and has dropped none. The others go on waiting.
func (c *cell) takeFirst(e *eventType, k int, stamp *stamp) (out outputGroup) {
	type weighted struct {
		*heldRecord
		weight float64
	}
	all := make([]weighted, 0, c.sample.Len())
	for r, weight := range c.sample.All() {
		all = append(all, weighted{heldRecord: r, weight: weight})
	}
	slices.SortFunc(all, func(a, b weighted) int { return cmp.Compare(a.Offset, b.Offset) })
	rounder := c.partition.store.rounder()
	for _, r := range all[:k] {
		r.weight = rounder.round(r.weight)
		stamp.keep(r.heldRecord, r.weight)
		out.records, out.bytes = append(out.records, r.heldRecord), out.bytes+r.size()
		e.figures.kept(r.weight)
	}
	c.sample = reservoir.Stratified[*heldRecord]{}
	c.waiting -= k
	c.held -= out.bytes
	c.firstOffset, c.earliest = all[k].Offset, c.latest
	for _, r := range all[k:] {
		c.sample.Offer(r.minute, r.heldRecord, r.weight, len(all), c.partition.store.rng)
		c.earliest = min(c.earliest, r.time)
	}
	return out
}

func (e *eventType) stamp(at time.Time) *stamp {
	return &stamp{at: at, overflow: e.grouped, dryRun: e.DryRun}
}
