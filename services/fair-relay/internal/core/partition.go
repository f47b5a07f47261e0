package core

import (
	"slices"
	"time"

	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/services/fair-relay/internal/limits"
	"github.com/fairway/fairway/services/fair-relay/internal/pacer"
	"github.com/fairway/fairway/services/fair-relay/internal/partition"
)

// A Partition is one of a target's. Those of other replicas have only the first fields.
type Partition struct {
	id      stream.Partition
	target  *target
	logs    []*pacer.Log // by the group's place in the target's audience
	readers []*consumer  // the same
	// logStart is its first offset, as last told.
	logStart int64
	*ownership
}

// An ownership is one tenure of a partition.
type ownership struct {
	state    *partition.Queues
	queues   []*Queue // those that have records
	byIndex  []*Queue
	readTo   int64 // the source's next offset
	waiting  int64 // in all of them, and not picked
	paused   int   // queues
	held     map[*Queue]struct{}
	parked   [lanes][]*Queue // those that wait for room in this partition
	closedIn [lanes]int      // the last round in which it had no room
	diverted []*Queue        // those whose records go to another topic, in the order of their turns
	resting  []*Queue        // those that wait behind another, and lend it no turns for now
	meter    meter
	// quickMeter counts the records that leave by the quick lane.
	quickMeter  meter
	uncommitted []UncommittedRun // in the order of their offsets

	maxBytes int // of one release
	// The releases, in the order in which they were picked and are written. Each may be nil.
	writing   *Release // what the driver has
	diversion *Release
	picks     *Release // for the target
	spare     []Run    // the array of the last release
}

func newPartition(t *target, index int32) *Partition {
	p := &Partition{
		id: stream.Partition{Topic: t.Topic, Index: index}, target: t, readers: make([]*consumer, len(t.audience)),
	}
	for range t.audience {
		p.logs = append(p.logs, &pacer.Log{Topic: t.Topic})
	}
	return p
}

func (p *Partition) placeOf(g *group) int { return p.target.readingBy(g).place }

// IsOwned implements limits.Partition.
func (p *Partition) IsOwned() bool { return p.ownership != nil }

// IsCommitted implements limits.Partition.
func (p *Partition) IsCommitted(end int64) bool {
	for place, log := range p.logs {
		if p.setsPace(place) && !log.Passed(end) {
			return false
		}
	}
	return true
}

func (c *Core) countPartitions(now float64) {
	counts := limits.Partitions{Owned: len(c.owned), All: len(c.partitions)}
	if len(c.owned) > 0 {
		counts.First = c.owned[0].id.Index
	}
	c.limits.SetPartitions(now, counts)
}

// A Takeover is how a partition is found.
type Takeover struct {
	Queues *partition.Queues
	// Backlog is what the spool has, and has yet to be added to the Queues.
	Backlog []partition.Arrival
	// ReadTo is the source's offset at which intake goes on, and LogStart the target's first.
	ReadTo, LogStart int64
	// OutputEnd is the target's offset after the last record released.
	OutputEnd int64
	// Consumers is what the last owner had learned, by group.
	Consumers map[string]pacer.ConsumerStats
	// MaxBytes is how much the first release may hold.
	MaxBytes int
}

// Open begins this replica's tenure of a partition of one of the targets.
func (c *Core) Open(t time.Time, id stream.Partition, takeover Takeover) {
	now, p := c.Seconds(t), c.partitions[id]
	p.ownership = &ownership{
		state: takeover.Queues, readTo: takeover.ReadTo, held: map[*Queue]struct{}{}, maxBytes: takeover.MaxBytes,
	}
	p.logStart = takeover.LogStart
	c.resets++
	c.owned, c.due = append(c.owned, p), true
	for place, r := range p.target.audience {
		log, reader, stats := p.logs[place], p.readers[place], takeover.Consumers[r.group.name]
		if len(p.target.audience) > 1 {
			r.adopt(stats.BehindSince)
		}
		log.Owned = true
		log.Inherit(now, takeover.OutputEnd)
		reader.pacer.Reowned(now)
		reader.pacer.Adopt(now, stats)
		reader.pacer.Observe(now)
	}
	c.limits.Inherit(now, p, takeover.OutputEnd)
	c.ScheduleOf(p)
	c.countPartitions(now)
	c.add(now, p, takeover.Backlog)
}

// Close ends the tenure. A release that hasn't been answered is forgotten.
func (c *Core) Close(t time.Time, id stream.Partition) {
	now, p := c.Seconds(t), c.partitions[id]
	c.takeBackPicks(now, p)
	if p.writing != nil {
		c.takeBack(now, p, p.writing)
	}
	for _, q := range p.queues {
		c.detach(q)
	}
	for i, log := range p.logs {
		log.Owned = false
		p.readers[i].pacer.Reowned(now)
	}
	is := func(other *Partition) bool { return other == p }
	c.owned, c.withPicks = slices.DeleteFunc(c.owned, is), slices.DeleteFunc(c.withPicks, is)
	c.diverted, p.ownership = slices.DeleteFunc(c.diverted, is), nil
	c.countPartitions(now)
}

// Bounded takes the offsets that a doubtful partition holds, and where Doubtful has said that it should end.
//
// It may end below that, as when the target has been deleted and created again. Its owner finds that out by itself.
// The other replicas would go on counting the lost records as waiting for the consumer, and release nothing more to it.
func (c *Core) Bounded(t time.Time, id stream.Partition, bounds stream.Span, expectedEnd int64) {
	now, p := c.Seconds(t), c.partitions[id]
	if p == nil { // its topic has just gone
		return
	}
	p.logStart = bounds.From
	if bounds.To >= expectedEnd {
		return
	}
	c.resets++
	if p.ownership != nil {
		return
	}
	for i, log := range p.logs {
		log.Inherit(now, min(bounds.To, log.End()))
		p.readers[i].pacer.Observe(now)
	}
	c.due = true
}

// LogStart returns a partition's first offset, as far as the core has been told.
func (c *Core) LogStart(id stream.Partition) int64 {
	if p := c.partitions[id]; p != nil {
		return p.logStart
	}
	return 0
}

// Resets counts the times that the core may have forgotten the groups' positions, which must then all be told again.
func (c *Core) Resets() int { return c.resets }

// Doubtful returns the partitions whose waiting records may be gone, each with the offset at which those are thought to
// end. An owned one is doubtful if a group has stood still on it for that long. Another replica's is if a group has
// for that long been behind all that was reported, as it seems to be when it has begun again in a new topic.
func (c *Core) Doubtful(t time.Time, long time.Duration) map[stream.Partition]int64 {
	now, ends := c.Seconds(t), map[stream.Partition]int64{}
	for id, p := range c.partitions {
		for _, log := range p.logs {
			if log.Owned && log.Waited(now) >= long.Seconds() || !log.Owned && log.GuessedFor(now) >= long.Seconds() {
				ends[id] = max(ends[id], log.End())
			}
		}
	}
	return ends
}

// Stats returns what the partition's next owner should know of its consumers, by group.
func (c *Core) Stats(id stream.Partition) map[string]pacer.ConsumerStats {
	stats := map[string]pacer.ConsumerStats{}
	p := c.partitions[id]
	for place, r := range p.target.audience {
		one := p.readers[place].pacer.Stats()
		one.BehindSince = r.behindSince
		stats[r.group.name] = one
	}
	return stats
}
