package table

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"time"

	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/sampler/internal/category"
	"github.com/fairway/fairway/services/sampler/internal/census"
)

const (
	// A window part waits this long for a partition that is catching up or between owners:
	// longer than a takeover takes.
	catchUpWait = 30 * time.Second
	// It waits far less for a partition that gets its old records as they are written, as from a relay upstream. The
	// relay would take our delay for slow processing, and release even less. So a part doesn't wait at all if its
	// own partition is full: that partition's unread records would keep the relay from feeding the others.
	receiveWait = 500 * time.Millisecond
	// Old records are in no hurry, so Redis has this long to come back before a replica judges them alone.
	outageWait = 30 * time.Second
)

// An outage is a run of failures.
type outage struct{ since, last time.Duration }

// Failures that are this far apart are of different outages.
const outageGap = 10 * time.Second

func (o *outage) add(now time.Duration) {
	if o.last == 0 || now-o.last > outageGap {
		o.since = now
	}
	o.last = now
}

func (o outage) isLong(now time.Duration) bool {
	return now-o.last <= outageGap && o.last-o.since > outageWait
}

// Seals returns the posts that seal the windows that have waited enough. Call Replay on each once it is answered, and
// then give them all to ApplyVerdicts.
func (bl *Backlog) Seals(wall time.Time) []Post {
	now := bl.momentOf(wall)
	h := newSourceProgress(bl.sourcePartitions,
		append(bl.peers.recent(now), &storagev1.SamplerNote{Partitions: bl.progress(now)}))
	alone := now.elapsed-bl.peers.heardAt > outageWait
	bl.catchingUp = h.catchingUp != math.MaxInt64 && !alone
	// Large records can fill the memory, and then the partitions that are behind
	// can't read on until others give some up.
	urgent := alone || bl.bytes >= bl.options.Bytes
	var due []*windowPart
	for _, p := range bl.partitions {
		for _, s := range p.parts {
			waited := now.elapsed - s.closedAt
			caughtUp := s.due <= h.catchingUp || waited > catchUpWait
			received := s.due <= h.receiving || waited > receiveWait || p.full
			if s.closed && (urgent || caughtUp && received) {
				due = append(due, s)
			}
		}
	}
	posts := bl.postsFor(due)
	for i := range posts {
		s := posts[i].parts[0]
		seal := &storagev1.Seal{Stragglers: int32(h.stragglers(s.end))}
		if s.categoryState.Method == category.ByBudget {
			seal.Budget = int64(s.categoryState.Cap)
		}
		posts[i].Seal = census.EncodeSeal(seal)
	}
	return posts
}

// Replay works out the verdicts from the log. It doesn't touch the table.
func (p *Post) Replay() {
	if p.Answered {
		var err error
		p.verdicts, err = census.Replay(p.Log, p.parts[0].start/p.parts[0].length)
		p.Answered = err == nil
	}
}

// judgeAlone gives a window's parts the share of each cap that goes with this replica's partitions.
func (bl *Backlog) judgeAlone(post *Post) {
	share := func(limit int64) int64 {
		return (limit*int64(len(bl.partitions)) + int64(bl.sourcePartitions) - 1) / int64(bl.sourcePartitions)
	}
	var log []byte
	for _, s := range post.parts {
		c := s.describe()
		for i := range c.GetCaps() {
			c.Caps[i] = share(c.GetCaps()[i])
		}
		log = append(log, census.Encode(c)...)
	}
	seal := census.EncodeSeal(&storagev1.Seal{Budget: share(int64(post.parts[0].categoryState.Cap))})
	post.Answered, post.Log = true, slices.Concat(log, seal)
	post.Replay()
	for _, verdicts := range post.verdicts {
		for i := range verdicts {
			verdicts[i].Total = verdicts[i].Total * bl.sourcePartitions / len(bl.partitions)
		}
	}
}

// ApplyVerdicts takes the answers to Seals, and moves what they keep to the partitions' output.
func (bl *Backlog) ApplyVerdicts(wall time.Time, posts []Post) {
	now := bl.momentOf(wall)
	judged, unanswered := map[*Partition][]*windowPart{}, map[*Partition]int64{}
	for i := range posts {
		post := &posts[i]
		post.parts = slices.DeleteFunc(post.parts, func(s *windowPart) bool { return s.partition.closed })
		if !post.Answered && len(post.parts) > 0 {
			bl.logsOutage.add(now.elapsed)
			if bl.logsOutage.isLong(now.elapsed) {
				bl.judgeAlone(post)
			}
		}
		for _, s := range post.parts {
			if s.takeVerdicts(post) {
				judged[s.partition] = append(judged[s.partition], s)
			} else {
				unanswered[s.partition] = min(cmp.Or(unanswered[s.partition], s.start), s.start)
			}
		}
	}
	for p, parts := range judged {
		// Those after a window without an answer are asked about again, so that they stay in order.
		first, waits := unanswered[p]
		parts = slices.DeleteFunc(parts, func(s *windowPart) bool { return waits && s.start >= first })
		slices.SortFunc(parts, func(a, b *windowPart) int {
			return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.cells[0].firstOffset, b.cells[0].firstOffset))
		})
		bl.release(now, p, parts)
	}
	bl.endIdleGatherings(now)
	bl.pace(now)
}

// takeVerdicts reports whether a window part has them.
func (s *windowPart) takeVerdicts(post *Post) bool {
	if !post.Answered {
		return false
	}
	s.verdicts = post.verdicts[s.id]
	switch {
	case len(s.verdicts) == len(s.cells):
	case bytes.Contains(post.Log, s.census):
		// A replica that has lost the partition, and doesn't know, has withdrawn it.
		s.encodeCensus()
		return false
	default: // the log is full
		s.verdicts = slices.Repeat([]census.Verdict{{Over: true}}, len(s.cells))
	}
	return true
}

// release ends a partition's judged window parts, which are in order.
func (bl *Backlog) release(now moment, p *Partition, parts []*windowPart) {
	ended := map[*orderQueue]bool{}
	var queues []*orderQueue // the same, in an order that doesn't vary
	for _, s := range parts {
		stamps := [2]stamp{{at: now.wall, window: s.start, dryRun: s.categoryState.DryRun}}
		stamps[1] = stamps[0]
		stamps[1].overflow = true
		for i, c := range s.cells {
			c.part, p.backlogBytes = nil, p.backlogBytes-c.held
			e, verdict, stamp := s.types[i], s.verdicts[i], &stamps[0]
			if e == nil {
				p.emit(bl.finishUnits(now, s, c, verdict.Total))
				continue
			}
			if !ended[c.queue] {
				ended[c.queue], queues = true, append(queues, c.queue)
			}
			if e.wasOver = verdict.Over; e.grouped {
				stamp = &stamps[1]
			}
			if verdict.Over {
				bl.gather(now, gathering{cell: c, keep: verdict.Keep, window: s.start})
				continue
			}
			if c.queue.gathering.keep > 0 {
				bl.endGathering(now, c.queue)
			}
			c.queue.end(c, c.finish(now, e, verdict.Keep, stamp))
		}
		s.leaveTypes()
		s.cells = nil
		p.chargeBacklog(-partBytes)
	}
	for _, l := range queues {
		if l.gathering.keep > 1 { // places aren't scarce, so its next cell will have one too
			bl.endGathering(now, l)
		}
		l.flush()
	}
	p.parts, p.lastPart = slices.DeleteFunc(p.parts, func(s *windowPart) bool { return s.cells == nil }), nil
}

// Waiting reports whether old records wait, so that the calls for them should follow each other closely.
func (bl *Backlog) Waiting() bool {
	return len(bl.gathering) > 0 ||
		slices.ContainsFunc(bl.partitions, func(p *Partition) bool { return len(p.parts)+len(p.paced) > 0 })
}
