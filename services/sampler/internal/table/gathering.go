package table

import "time"

// A window may have no place for a cell: its type is on more partitions than its cap, a budget has more cells than
// places, or its partition comes late. Its weight must still be carried by a kept record of the same partition and
// minute. So an over-cap type's last cell with a place stays open, and gathers those after it that have none. Where the
// minute begins with some that have none, they gather for the first that does. Only if the whole minute has no place
// are they sampled on the clock, which is slow. A cell under the cap gathers nothing: it must keep all its own records.

// A gathering waits this long for the next window of its type.
const gatheringWait = 1250 * time.Millisecond

// A gathering is one type's judged cells of one partition and minute, merged into one.
type gathering struct {
	*cell
	keep   int   // places; 0 while it has none
	window int64 // the start of the one that has given them
	lastAt time.Duration
}

// gather takes the next cell of a type that is over its cap.
func (bl *Backlog) gather(now moment, next gathering) {
	l := next.queue
	e, g := l.eventType, &l.gathering
	if g.cell != nil && (g.minute() != next.minute() || g.keep > 0 && next.keep > 0) {
		bl.endGathering(now, l)
	}
	if g.cell == nil {
		*g, bl.gathering[l] = next, true
		e.oldCells++
	} else if g.merge(e, next.cell); next.keep > 0 {
		g.keep, g.window = next.keep, next.window
	}
	g.lastAt = now.elapsed
	if g.keep > 0 {
		g.thin(e, max(g.keep, g.sample.Strata()))
	} else {
		g.thin(e, e.window.cap)
	}
}

// endGathering must be followed by a flush of the queue.
func (bl *Backlog) endGathering(now moment, l *orderQueue) {
	e, g := l.eventType, bl.takeGathering(l)
	if g.keep == 0 {
		bl.clock.displace(e, g.cell)
		return
	}
	stamp := e.stamp(now.wall)
	stamp.window = g.window
	l.end(g.cell, g.finish(now, e, g.keep, stamp))
}

func (bl *Backlog) takeGathering(l *orderQueue) (g gathering) {
	g, l.gathering = l.gathering, gathering{}
	delete(bl.gathering, l)
	l.eventType.oldCells--
	return g
}

// endIdleGatherings spares those whose partitions only wait for others, unless they keep those from reading on.
func (bl *Backlog) endIdleGatherings(now moment) {
	isFull := bl.bytes >= bl.options.Bytes
	for l := range bl.gathering {
		p, isIdle := l.partition, now.elapsed-l.gathering.lastAt > gatheringWait
		if isIdle && (len(p.parts) == 0 || !p.blocked || isFull) || isFull && l.gathering.keep > 0 {
			bl.endGathering(now, l)
			l.flush()
		}
	}
}
