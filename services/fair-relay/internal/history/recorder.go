package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/fairway/fairway/pkg/extract"
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/figures"
)

// A Recorder sums up one replica's looks. The zero value is usable. It is for one goroutine.
type Recorder struct {
	holds holds

	// These are of the interval that is being recorded. Loads and rates are sums over its looks.
	whole  *storagev1.HistoryInterval
	looks  int
	rows   map[subject]row
	events []*relayv1.HistoryEvent
}

// Coverage is how many partitions the relay has, and on how many of them no record can wait unseen by this replica.
type Coverage struct{ Partitions, Covered int32 }

// Look adds one to the interval. It changes the waits.
func (r *Recorder) Look(now time.Time, waits *figures.Waits, coverage Coverage) {
	if r.looks++; r.looks == 1 {
		r.whole, r.rows = &storagev1.HistoryInterval{Format: Format, Covered: coverage.Covered}, map[subject]row{}
	}
	w, producers, backlog := r.whole, byProducer(waits.Producers), 0
	for _, p := range producers {
		if _, had := r.holds[p.Name]; had && p.Seconds >= Noteworthy {
			r.holds[p.Name] = r.holds.follow(now, p)
		}
		if backlog += p.Backlog; p.UnderShare {
			w.UnderShareSeconds = max(w.GetUnderShareSeconds(), float32(p.Seconds))
		}
	}
	w.Partitions, w.Covered = max(w.GetPartitions(), coverage.Partitions), min(w.GetCovered(), coverage.Covered)
	w.Backlog = max(w.GetBacklog(), int64(backlog))
	w.WaitSeconds = max(w.GetWaitSeconds(), float32(max(longestOf(producers), waits.Unnamed)))
	w.InRate += float32(waits.Total.In)
	w.OutRate += float32(waits.Total.Out)
	w.Load += float32(waits.Total.Load)

	all := slices.Concat(producers, byTenant(producers))
	slow := slices.DeleteFunc(all, func(r row) bool { return r.Seconds < Noteworthy })
	kept, others := mostNoteworthy(slow, maxRows)
	w.UnlistedSeconds = max(w.GetUnlistedSeconds(), float32(max(longestOf(others), waits.Unnamed)))
	r.keep(now, kept)
}

func (r *Recorder) keep(now time.Time, rows []row) {
	followed := holds{}
	for _, one := range rows {
		if h, had := r.holds[one.Name]; had && !one.isTenant {
			followed[one.Name] = h
		} else if !one.isTenant {
			followed[one.Name] = r.holds.follow(now, one)
		}
		if sum, seen := r.rows[one.subject()]; seen {
			sum.Backlog, sum.Load = max(sum.Backlog, one.Backlog), sum.Load+one.Load
			sum.lengthen(one.Wait)
		} else {
			r.rows[one.subject()] = row{Wait: new(*one.Wait), isTenant: one.isTenant}
		}
	}
	r.holds = followed
}

// Note adds events to the interval.
func (r *Recorder) Note(events ...*relayv1.HistoryEvent) { r.events = append(r.events, events...) }

// Finish returns the interval, in about so many bytes at most, and begins the next. It must have had a look.
func (r *Recorder) Finish(start time.Time, room int) *storagev1.HistoryInterval {
	w, looks := r.whole, float32(r.looks)
	w.Start, w.InRate, w.OutRate, w.Load = start.Unix(), w.GetInRate()/looks, w.GetOutRate()/looks, w.GetLoad()/looks
	fits := func(m proto.Message, limit int) bool {
		const framing = 3
		size := proto.Size(m) + framing
		if room-size < limit {
			return false
		}
		room -= size
		return true
	}
	room -= proto.Size(w)
	for half, i := room/2, 0; i < len(r.events); i++ {
		if fits(r.events[i], half) {
			w.Events = append(w.Events, r.events[i])
		} else {
			w.UnlistedEvents++
		}
	}
	rows := slices.SortedFunc(maps.Values(r.rows), func(a, b row) int { return cmp.Compare(a.Name, b.Name) })
	rows, _ = mostNoteworthy(rows, len(rows))
	for _, one := range rows {
		if stored := one.stored(looks); fits(stored, 0) {
			w.Rows = append(w.Rows, stored)
		} else {
			w.UnlistedSeconds = max(w.GetUnlistedSeconds(), stored.GetWaitSeconds())
		}
	}
	r.looks, r.events = 0, nil
	return w
}

func (r row) stored(looks float32) *storagev1.HistoryRow {
	stored := &storagev1.HistoryRow{
		Name: extract.ToText(r.Name), IsTenant: r.isTenant, WaitSeconds: float32(r.Seconds), Backlog: int64(r.Backlog),
		Load: float32(r.Load) / looks, Cause: r.Cause, By: extract.ToText(r.By), Flooding: r.Flooding,
	}
	if r.Tenant != r.Name {
		stored.Tenant = extract.ToText(r.Tenant)
	}
	return stored
}
