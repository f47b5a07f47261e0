package table

import (
	"cmp"
	"math"
	"slices"
)

// An orderQueue keeps one type's records in order in one partition, while some of them are old. Their cells don't end
// in the order that they began: windows are judged when the other partitions have passed them, and a cell that finds
// its window full waits for another, or for the clock. So what a cell keeps waits here for the records before it.
type orderQueue struct {
	partition *Partition
	eventType *eventType
	cells     []*cell       // of old records, that haven't ended
	ended     []outputGroup // what cells have kept, until it may leave
	gathering gathering     // one of the cells, or none
}

// enqueue puts a new cell at the end of its type's order queue.
func (p *Partition) enqueue(e *eventType, c *cell) {
	l := p.queues[e]
	if l == nil {
		l = &orderQueue{partition: p, eventType: e}
		p.queues[e] = l
	}
	c.queue, l.cells = l, append(l.cells, c)
}

func (l *orderQueue) remove(c *cell) {
	i := slices.Index(l.cells, c)
	l.cells = slices.Delete(l.cells, i, i+1)
}

func (l *orderQueue) beginsBefore(offset int64) bool {
	return slices.ContainsFunc(l.cells, func(c *cell) bool { return c.firstOffset < offset }) ||
		slices.ContainsFunc(l.ended, func(out outputGroup) bool { return out.first() < offset })
}

// end takes what a cell of old records keeps. Call flush once the others that end with it have.
func (l *orderQueue) end(c *cell, out outputGroup) {
	l.remove(c)
	l.hold(out)
}

func (l *orderQueue) hold(out outputGroup) {
	l.ended = append(l.ended, out)
	l.partition.backlogBytes += out.bytes
}

// sendGranted sends on what a cell has kept of its grant on the clock, as soon as the type's order allows.
func (c *cell) sendGranted(e *eventType, out outputGroup) {
	l := c.partition.queues[e]
	switch {
	case c.displaced:
		l.end(c, out)
	case l == nil || c.partition.store.options.BacklogRate > 0:
		// That rate is for old records, and could hold fresh ones for ever.
		c.partition.send(out)
	default:
		l.hold(out)
	}
	if l != nil {
		l.flush()
	}
}

// firstWaiting returns the lowest offset in any of the type's cells, and in those whose window had no room.
func (l *orderQueue) firstWaiting() (inAny, withoutRoom int64) {
	inAny, withoutRoom = math.MaxInt64, math.MaxInt64
	for _, c := range l.cells {
		inAny = min(inAny, c.firstOffset)
		if c.part == nil {
			withoutRoom = min(withoutRoom, c.firstOffset)
		}
	}
	for _, c := range l.eventType.cells {
		if c.partition == l.partition && c.waiting > 0 {
			inAny = min(inAny, c.firstOffset)
		}
	}
	return inAny, withoutRoom
}

// flush sends on what has nothing more to wait for.
//
// Output that stands for no dropped record leaves up to the first offset that still waits, so it is always in order.
// Other output must be committed whole. Where times are out of order, its cells can overlap without end, and nothing
// would ever leave. So it waits only for the cells that began before it, and for the few whose window had no room.
func (l *orderQueue) flush() {
	firstWaiting, firstWithoutRoom := l.firstWaiting()
	slices.SortFunc(l.ended, func(a, b outputGroup) int { return cmp.Compare(a.first(), b.first()) })
	sent := 0
	for sent < len(l.ended) && l.ended[sent].first() < firstWaiting {
		n, last := sent+1, l.ended[sent].last()
		for ; n < len(l.ended) && l.ended[n].first() < last; n++ {
			last = max(last, l.ended[n].last())
		}
		whole := slices.ContainsFunc(l.ended[sent:n], outputGroup.hasDrops)
		if whole && last > firstWithoutRoom {
			break
		}
		out := combine(l.ended[sent:n])
		sent = n
		if !whole && last > firstWaiting {
			sent--
			out, l.ended[sent] = out.splitAt(firstWaiting)
		}
		l.partition.backlogBytes -= out.bytes
		l.partition.emit(out)
	}
	l.ended = slices.Delete(l.ended, 0, sent)
	if len(l.cells)+len(l.ended) == 0 {
		delete(l.partition.queues, l.eventType)
	}
}

func (out outputGroup) first() int64   { return out.records[0].Offset }
func (out outputGroup) last() int64    { return out.records[len(out.records)-1].Offset }
func (out outputGroup) hasDrops() bool { return len(out.dropped.deltas) > 0 }

// splitAt divides a group without drops into the records below an offset and the others.
func (out outputGroup) splitAt(offset int64) (below, rest outputGroup) {
	n := slices.IndexFunc(out.records, func(r *heldRecord) bool { return r.Offset >= offset })
	below.records = out.records[:n:n]
	for _, r := range below.records {
		below.bytes += r.size()
	}
	return below, outputGroup{records: out.records[n:], bytes: out.bytes - below.bytes}
}

// combine makes one output group, with its records in order, of some that overlap.
func combine(ended []outputGroup) outputGroup {
	all := ended[0]
	for _, next := range ended[1:] {
		all.records, all.bytes = append(all.records, next.records...), all.bytes+next.bytes
		for offset := range next.dropped.all {
			all.dropped.add(offset)
		}
	}
	if len(ended) > 1 {
		slices.SortFunc(all.records, byOffset)
	}
	return all
}

func byOffset(a, b *heldRecord) int { return cmp.Compare(a.Offset, b.Offset) }
