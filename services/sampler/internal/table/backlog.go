package table

import (
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fairway/fairway/pkg/stream"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/sampler/internal/category"
	"github.com/fairway/fairway/services/sampler/internal/census"
)

// One partition's old records of one window of record time gather in a windowPart, which goes through these steps:
//
//  1. It is open until the partition's watermark passes the window.
//  2. It is closed, and its census, the count of each of its types, is appended to the window's log in Redis.
//  3. It waits until the other partitions have passed the window too, and so have posted theirs.
//  4. The log is sealed and read, and each of its cells keeps the number of records that the log gives it.
//
// A partition may hold only so much in window parts, so one that is ahead stops reading until the others come near.

const (
	// Window parts may take this share of the memory, and those of the slowest partitions this one on top.
	backlogShare, loanShare = 2, 8
	// What an empty window part takes in memory.
	partBytes = 512
	// When the source has no more to read, a window part is closed once it has had no record for partQuiet, or else
	// partLinger after a window has gone by. Waiting longer for more could be in vain: a relay upstream sends more
	// only when it sees the last committed.
	partQuiet, partLinger = 250 * time.Millisecond, 2 * time.Second
)

// A Backlog samples old records, in the windows of their own times.
type Backlog struct {
	*store
	peers *peers
	clock *Clock // takes the records whose own windows are full

	catchingUp  bool       // some partition is, on any replica
	slowest     *Partition // of this replica's that are
	logsOutage  outage
	gathering   map[*orderQueue]bool // those that have a gathering
	nextPacedAt time.Duration
}

// allowance is the memory for a partition's window parts. The slowest may borrow more: all wait for it, and each window
// that it can't hold at once takes several rounds, with a census in the log for each.
func (bl *Backlog) allowance(p *Partition) int {
	share := bl.options.Bytes / backlogShare / max(len(bl.partitions), 1)
	if p != bl.slowest {
		return share
	}
	loan := bl.options.Bytes / loanShare
	for _, other := range bl.partitions {
		if other != p {
			loan -= max(other.backlogBytes-share, 0)
		}
	}
	return share + max(loan, 0)
}

// forget is for a partition that has been given up.
func (bl *Backlog) forget(p *Partition) {
	for _, s := range p.parts {
		s.leaveTypes()
	}
	for l := range bl.gathering {
		if l.partition == p {
			bl.takeGathering(l)
		}
	}
}

type windowKey struct {
	category      *category.Category
	start, length int64 // in record time
}

type windowPart struct {
	windowKey
	categoryState *categoryState
	end           int64
	partition     *Partition
	since, lastAt time.Duration // of its first record, and of its last

	cells           []*cell
	types           []*eventType // of each cell; nil for the one that holds the units
	byType          map[*eventType]*cell
	units           []unitRecord
	countAtLastDrop int // how many records had come when the units were last thinned
	// assumedTotal is the least count of its span's records that the units' share goes by. See assumeUnitTotal.
	assumedTotal int

	closed   bool
	closedAt time.Duration
	due      int64 // it is judged when every partition has passed this record time
	id       uint64
	census   []byte
	posted   bool
	verdicts []census.Verdict
}

func (s *windowPart) logKey() string {
	return fmt.Sprintf("%s%d:%d", s.category.Key(""), s.length, s.start)
}

func (p *Partition) partFor(now moment, b *categoryState, at, length int64) *windowPart {
	s := p.lastPart
	if s != nil && s.category == b.Category && s.start <= at && at < s.end && s.length == length && !s.closed {
		s.lastAt = now.elapsed
		return s
	}
	key := windowKey{category: b.Category, start: at - at%length, length: length}
	s = p.open[key]
	if s == nil {
		s = &windowPart{
			windowKey: key, categoryState: b, end: key.start + length, partition: p, since: now.elapsed,
			byType: map[*eventType]*cell{},
		}
		p.open[key], p.parts = s, append(p.parts, s)
		p.chargeBacklog(partBytes)
	}
	p.lastPart, s.lastAt = s, now.elapsed
	return s
}

// cellIn returns a type's cell in a window part.
func (s *windowPart) cellIn(now moment, e *eventType, offset, at int64) *cell {
	c := s.byType[e]
	if c == nil {
		c = s.partition.newCell(now, s, offset, at)
		s.byType[e], s.cells, s.types = c, append(s.cells, c), append(s.types, e)
		if e != nil {
			e.oldCells++
			s.partition.enqueue(e, c)
		}
	}
	return c
}

func (bl *Backlog) add(now moment, p *Partition, e *eventType, r *stream.Record, in *input) {
	s, c := p.partFor(now, e.categoryState, in.time, e.Window.Milliseconds()), e.lastOld
	if c == nil || c.part != s {
		c = s.cellIn(now, e, r.Offset, in.time)
		e.lastOld = c
	}
	e.totals.Old++
	c.offer(e, r, in, in.time, e.window.cap)
}

func (s *windowPart) leaveTypes() {
	for _, e := range s.types {
		if e != nil {
			e.oldCells, e.lastOld = e.oldCells-1, nil
		}
	}
}

// thinBacklog makes room for a partition that can't finish one window within its allowance. As on the clock, it halves
// the reservoirs of the types that are over their caps.
func (p *Partition) thinBacklog() {
	if p.hasFinishedParts() { // judging those will make room
		return
	}
	for _, s := range p.parts {
		s.assumeUnitTotal(0.5)
		for i, e := range s.types {
			if c := s.cells[i]; e != nil && (e.wasOver || c.sample.Thinned()) {
				c.thin(e, max(c.sample.Len()/2, 1))
			}
		}
	}
}

func (p *Partition) hasFinishedParts() bool {
	watermark := p.watermark()
	return len(p.paced) > 0 ||
		slices.ContainsFunc(p.parts, func(s *windowPart) bool { return s.closed || s.end <= watermark })
}

// A Post is a call to append to the log of one window of record time, and its answer.
type Post struct {
	Key string
	// Censuses are appended unless the log has them. Then Seal is, if it is set, and the log is returned.
	Censuses [][]byte
	Seal     []byte
	// MaxEntries bounds the log. One that has this many takes no more censuses.
	MaxEntries int

	Answered bool
	Log      []byte

	parts    []*windowPart
	verdicts map[uint64][]census.Verdict
}

func (bl *Backlog) maxLogEntries() int { return 256 + 8*bl.sourcePartitions }

// postsFor returns a Post for each window that some of the parts belong to.
func (bl *Backlog) postsFor(parts []*windowPart) (posts []Post) {
	indexes := map[windowKey]int{}
	for _, s := range parts {
		i, found := indexes[s.windowKey]
		if !found {
			i, indexes[s.windowKey] = len(posts), len(posts)
			posts = append(posts, Post{Key: s.logKey(), MaxEntries: bl.maxLogEntries()})
		}
		posts[i].parts, posts[i].Censuses = append(posts[i].parts, s), append(posts[i].Censuses, s.census)
	}
	return posts
}

// Censuses closes the window parts that are complete, and returns the posts that tell the other replicas of them.
// They must come back through CensusesPosted.
func (bl *Backlog) Censuses(wall time.Time) []Post {
	now := bl.momentOf(wall)
	var unposted []*windowPart
	var lowest int64
	bl.slowest = nil
	for _, p := range bl.partitions {
		bl.closeParts(now, p)
		if p.state(now.elapsed) == catchingUp && (bl.slowest == nil || p.watermark() < lowest) {
			bl.slowest, lowest = p, p.watermark()
		}
		for _, s := range p.parts {
			if s.closed && !s.posted {
				unposted = append(unposted, s)
			}
		}
	}
	return bl.postsFor(unposted)
}

// CensusesPosted takes the answers to Censuses.
func (bl *Backlog) CensusesPosted(wall time.Time, posts []Post) {
	for _, post := range posts {
		if !post.Answered {
			bl.logsOutage.add(wall.Sub(bl.epoch))
		}
		for _, s := range post.parts {
			s.posted = post.Answered
		}
	}
}

func (bl *Backlog) closeParts(now moment, p *Partition) {
	if len(p.open) == 0 {
		return
	}
	state, watermark := p.state(now.elapsed), p.watermark()
	// A partition that can't read on must give up what it has, though it hasn't seen the end of those windows.
	stuck := p.draining || p.full && !p.hasFinishedParts()
	for _, s := range p.parts {
		lingered := now.elapsed-s.lastAt > partQuiet ||
			now.elapsed-s.since > time.Duration(s.length)*time.Millisecond+partLinger
		switch {
		case s.closed:
		case s.end <= watermark || state == live || state == paused || state == receiving && !p.blocked && lingered:
			s.close(now, s.end)
		case stuck:
			s.assumeUnitTotal(1)
			s.close(now, watermark)
		}
	}
}

func (s *windowPart) close(now moment, due int64) {
	delete(s.partition.open, s.windowKey)
	s.closed, s.closedAt, s.due, s.byType = true, now.elapsed, due, nil
	s.encodeCensus()
}

// encodeCensus makes a part's census, under a new id.
func (s *windowPart) encodeCensus() {
	s.id, s.posted = s.partition.store.rng.Uint64(), false
	s.census = census.Encode(s.describe())
}

func (s *windowPart) describe() *storagev1.Census {
	c := &storagev1.Census{Partition: s.partition.Index, Id: s.id, BaseOffset: s.cells[0].firstOffset}
	for i, e := range s.types {
		var hash uint64
		var limit int
		switch {
		case e == nil:
			hash, limit = xxhash.Sum64String(s.categoryState.TotalKey()), 1 // only the total matters
		case e.window == e.budget:
			hash = e.hash
		default:
			hash, limit = e.hash, e.window.cap
		}
		c.Types, c.Caps = append(c.Types, hash), append(c.Caps, int64(limit))
		c.Counts = append(c.Counts, int64(s.cells[i].waiting))
		c.FirstOffsets = append(c.FirstOffsets, s.cells[i].firstOffset-c.GetBaseOffset())
	}
	return c
}

// progress returns each partition's state and watermark. It holds a watermark back before any window whose census
// isn't in Redis yet, or another replica would divide that window's cap without this partition.
func (bl *Backlog) progress(now moment) (all []*storagev1.PartitionProgress) {
	for _, p := range bl.partitions {
		state, watermark := p.state(now.elapsed), p.watermark()
		for _, s := range p.parts {
			finished := s.closed || s.end <= watermark || state == live || state == paused
			if finished && !s.posted && !bl.logsOutage.isLong(now.elapsed) {
				watermark = min(watermark, s.start)
				if state != catchingUp {
					state = receiving
				}
			}
		}
		all = append(all, &storagev1.PartitionProgress{Partition: p.Index, State: state, Watermark: watermark})
	}
	return all
}
