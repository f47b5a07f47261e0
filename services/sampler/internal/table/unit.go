package table

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fairway/fairway/pkg/stream"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/sampler/internal/category"
)

// A unit's hash, read as a fraction, is kept if it is below the ratio. So a trace is whole unless the ratio passes its
// hash between two of its spans, and all the care here is for replicas to have one ratio that seldom moves.

// Units samples fresh records by the hashes of their units. No record waits for that.
type Units struct {
	*store
	catalog   *Catalog
	peers     *peers
	adaptedAt time.Duration
}

func (u *Units) add(now moment, p *Partition, b *categoryState, r *stream.Record, unit unitRecord, stamp *stamp) {
	share := min(b.Ratio/unit.upstream, 1)
	if b.Method == category.UnitRate {
		th := b.throttle()
		th.seen.Add(now.elapsed, b.Window, 1)
		// A replica that sees a surge by itself doesn't wait for the notes to lower its ratio.
		share = min(th.ratio, deadBand*th.burstRatio(float64(th.seen.Total(now.elapsed, b.Window))))
	}
	if !unit.survives(share) {
		p.drop(b, r)
		return
	}
	unit.heldRecord = u.copyOf(r)
	unit.mark(share, stamp, u.options.WholeWeights)
	p.pass(unit.heldRecord)
}

// adapt sets the ratios, once the other replicas' notes have come.
func (u *Units) adapt(now moment) {
	for th := range u.throttles {
		u.adaptRatio(now, th)
	}
	u.adaptedAt = now.elapsed
}

// adaptRatio adapts a ratio to all the replicas' counts. Each replica reads those at another moment, and would arrive
// at another ratio, which would cut units apart. So all follow the ratio of the one that started first.
func (u *Units) adaptRatio(now moment, th *throttle) {
	count := float64(th.seen.Total(now.elapsed, th.category.Window))
	if now.elapsed-u.peers.heardAt > NoteLife {
		count *= float64(u.sourcePartitions) / float64(max(len(u.partitions), 1))
	}
	key, oldest, ratio := xxhash.Sum64String(th.category.TotalKey()), u.epoch.UnixNano(), 0.0
	for theirs, started := range u.peers.demands(now, key) {
		for _, n := range theirs.GetCounts() {
			count += float64(n)
		}
		if started < oldest && theirs.GetRatio() > 0 {
			oldest, ratio = started, min(theirs.GetRatio(), 1)
		}
	}
	th.adapt(count, now.elapsed-u.adaptedAt)
	if ratio > 0 {
		th.ratio = ratio
	}
}

func (u *Units) throttles(yield func(*throttle) bool) {
	for _, a := range u.catalog.totals {
		if a.throttle != nil && !yield(a.throttle) {
			return
		}
	}
}

// Ratio returns the share of its fresh units that a category with a unit.rate keeps.
func (u *Units) Ratio(name string) float64 {
	if th := u.catalog.totalsOf(name).throttle; th != nil {
		return th.ratio
	}
	return 1
}

// demands returns each category's count and ratio here, for the other replicas.
func (u *Units) demands(now moment) (all []*storagev1.SamplerDemand) {
	for th := range u.throttles {
		all = append(all, &storagev1.SamplerDemand{
			Category: xxhash.Sum64String(th.category.TotalKey()), Ratio: th.ratio,
			Counts: []int64{th.seen.Total(now.elapsed, th.category.Window)},
		})
	}
	return all
}
