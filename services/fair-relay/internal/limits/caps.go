package limits

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/fairway/fairway/pkg/stream"
)

// A Partition is one of the target's.
type Partition interface {
	// IsCommitted reports whether every group has passed all that lies below an offset.
	IsCommitted(end int64) bool
	IsOwned() bool
}

// A commitCap holds one producer to a number of records that are released but uncommitted, on the whole topic.
// Each such record takes a slot. See claims.go for how the replicas share the slots.
type commitCap struct {
	caps *caps
	name uint64 // a hash, by which the other replicas know it too
	max  int
	used int // by records that are picked, being written or uncommitted

	waiting   []*Place
	stoppedAt float64 // when it last held one
	backlog   int     // as of the last survey
	seenAt    float64
	claim     claim

	// Commits may be a minute apart, so the rate at which slots come free is measured over a long time.
	freed, measuredFrom float64
}

// caps are those that producers here are under.
type caps struct {
	byName  map[uint64]*commitCap
	blocked []*commitCap // those that have producers waiting
	// uncommitted are the records that take slots, in the order of their offsets.
	// They stay when a partition moves away.
	uncommitted map[Partition][]cappedRecords
	// inherited are where the records end that the partitions' last owners released. Whose they are isn't known,
	// so no capped producer is served until they are committed.
	inherited map[Partition]int64
	claims
}

type cappedRecords struct {
	cap     *commitCap
	offsets stream.Span
}

func newCaps() caps {
	return caps{
		byName: map[uint64]*commitCap{}, uncommitted: map[Partition][]cappedRecords{},
		inherited: map[Partition]int64{}, claims: claims{heard: map[string]heardClaims{}},
	}
}

func (ls *Limits) applyCap(now float64, p *Place, producer string, most int) {
	var limit *commitCap
	if most > 0 {
		name := xxhash.Sum64String(producer)
		limit = ls.caps.byName[name]
		if limit == nil {
			limit = &commitCap{caps: &ls.caps, name: name, measuredFrom: now}
			ls.caps.byName[name] = limit
		}
		limit.max, limit.seenAt = most, now
	}
	if limit != p.cap && p.capped {
		p.cap.letGo()
	}
	p.cap = limit
}

func (ls *Limits) admitUnderCap(now float64, p *Place, waiting int) bool {
	limit := p.cap
	if limit == nil {
		return true
	}
	limit.claim.need = max(limit.claim.need, limit.used+waiting)
	if limit.room(now) > 0 {
		return true
	}
	if len(limit.waiting) == 0 {
		ls.caps.blocked = append(ls.caps.blocked, limit)
	}
	limit.waiting, limit.stoppedAt, p.capped = append(limit.waiting, p), now, true
	p.Producer.Wake()
	return false
}

// take uses a slot, and reports whether there is another. A producer without a cap always has one.
func (limit *commitCap) take(now float64) (more bool) {
	if limit == nil {
		return true
	}
	limit.used++
	if limit.claim.usedSince == 0 {
		limit.claim.usedSince = now
	}
	return limit.room(now) > 0
}

func (limit *commitCap) letGo() {
	for _, p := range limit.waiting {
		p.capped = false
		p.Producer.Wake()
	}
	clear(limit.waiting)
	limit.waiting = limit.waiting[:0]
}

func (limit *commitCap) isBinding(now float64) bool {
	return limit != nil && (len(limit.waiting) > 0 || now-limit.stoppedAt < 2*SurveyInterval)
}

// rate is the records a second that this replica has lately got through under the cap.
func (limit *commitCap) rate(now float64) float64 {
	return limit.freed / max(now-limit.measuredFrom, 1)
}

// partOfCap is the part of the producer's backlog on this replica that is for this consumer.
func (p *Place) partOfCap(b Backlog) float64 {
	return float64(b.Records) / float64(max(p.cap.backlog, b.Records, 1))
}

// Written remembers where some records are, so that their slots come free as they are committed.
// A partition's must come in the order of their offsets.
func (ls *Limits) Written(p Partition, t Tab, offsets stream.Span) {
	if t.cap != nil && offsets.Len() > 0 {
		ls.caps.uncommitted[p] = append(ls.caps.uncommitted[p], cappedRecords{cap: t.cap, offsets: offsets})
	}
}

// Inherit takes where the records end that a partition's last owner has released.
func (ls *Limits) Inherit(now float64, p Partition, end int64) {
	ls.caps.inherited[p], ls.caps.openedAt = end, now
}

// openCaps frees the slots of the records that have been committed, and lets the producers go on that have room.
func (ls *Limits) openCaps(now float64) {
	cs := &ls.caps
	cs.alone = ls.partitions.Owned == ls.partitions.All
	for p, end := range cs.inherited {
		if !p.IsOwned() || p.IsCommitted(end) {
			delete(cs.inherited, p)
		}
	}
	for p, records := range cs.uncommitted {
		for len(records) > 0 && p.IsCommitted(records[0].offsets.From+1) {
			first := &records[0]
			first.offsets.From++
			first.cap.used--
			first.cap.freed++
			if first.offsets.Len() == 0 {
				records = records[1:]
			}
		}
		cs.uncommitted[p] = records
		if len(records) == 0 {
			delete(cs.uncommitted, p)
		}
	}
	cs.blocked = slices.DeleteFunc(cs.blocked, func(limit *commitCap) bool {
		if limit.room(now) > 0 {
			limit.letGo()
		}
		return len(limit.waiting) == 0
	})
}

// surveyCaps forgets the caps that nobody is under. Their backlogs have just been added up.
func (ls *Limits) surveyCaps(now float64) {
	const rateMemory = 240 // seconds
	for name, limit := range ls.caps.byName {
		limit.claim.review(now, limit.used+limit.backlog)
		if now-limit.measuredFrom > rateMemory {
			limit.freed, limit.measuredFrom = limit.freed/2, now-rateMemory/2
		}
		if now-limit.seenAt > limitMemory && limit.used == 0 {
			delete(ls.caps.byName, name)
		}
	}
}
