package limits

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/quota"
)

const (
	// Demands that haven't changed are sent again after this many seconds, and forgotten after so many without word.
	demandsRepeat, demandsSilence = 2, 5
	// A heartbeat has up to this many demands, the largest. The other limits are divided by the replicas' partitions.
	maxDemands = 20_000
	// It names up to this many producers. The others count in full on every replica that has them.
	maxDemandNames = 4096
	// Demands are rounded up to this part of a limit, so that a steady one makes no news.
	demandSteps = 1000
)

// demands are how much of each rate limit each replica could use.
type demands struct {
	heard  map[string]heardDemands // by replica
	next   *storagev1.RateDemands  // for the next heartbeat, if there is news
	last   *storagev1.RateDemands
	lastAt float64
}

type heardDemands struct {
	at      float64
	byLimit map[uint64]*storagev1.RateDemand
}

// divideLimits works out this replica's part of each rate limit anew.
func (ls *Limits) divideLimits(now float64) {
	for _, t := range ls.throttles {
		t.Fill(now)
		t.Part = ls.partOf(t)
	}
}

func (ls *Limits) partOf(t *throttle) float64 {
	if ls.partitions.Owned == 0 {
		return 0
	}
	others := make([]quota.Demand, 0, len(ls.demands.heard))
	for _, peer := range ls.demands.heard {
		if d := peer.byLimit[t.id]; d != nil {
			others = append(others, demandOf(d))
		}
	}
	return quota.Part(t.demand, others, float64(ls.partitions.Owned)/float64(ls.partitions.All))
}

func demandOf(d *storagev1.RateDemand) quota.Demand {
	part := min(float64(d.GetThousandths())/demandSteps, 1)
	return quota.Demand{Part: part, Weight: cmp.Or(float64(d.GetWeight()), 1)}
}

// measureDemands prepares this replica's demands for the next heartbeat, from the survey that has just been made.
func (ls *Limits) measureDemands(now float64) {
	ds := &ls.demands
	maps.DeleteFunc(ds.heard, func(_ string, peer heardDemands) bool { return now-peer.at > demandsSilence })
	report, names := &storagev1.RateDemands{}, maxDemandNames
	for _, id := range slices.Sorted(maps.Keys(ls.throttles)) {
		t, heldBack := ls.throttles[id], 0.0
		if t.isBinding(now) {
			heldBack = t.backlog
		}
		d := &storagev1.RateDemand{Limit: id, Thousandths: uint32(math.Ceil(t.Demand(now, heldBack) * demandSteps))}
		if shared := ds.weigh(t); shared && heldBack > 0 {
			d.Weight = float32(t.weight)
			if len(t.active) <= names {
				names -= len(t.active)
				t.nameMembers(d)
			}
		}
		t.nextDemand = demandOf(d)
		if d.GetThousandths() > 0 && ls.partitions.Owned > 0 {
			report.Demands = append(report.Demands, d)
		}
	}
	for _, m := range ls.members {
		m.unsent = 0
	}
	if len(report.GetDemands()) > maxDemands {
		slices.SortStableFunc(report.Demands, func(a, b *storagev1.RateDemand) int {
			return cmp.Compare(b.GetThousandths(), a.GetThousandths())
		})
		for _, d := range report.Demands[maxDemands:] {
			ls.throttles[d.GetLimit()].nextDemand = quota.Demand{}
		}
		report.Demands = report.Demands[:maxDemands]
	}

	silent := len(report.GetDemands())+len(ds.last.GetDemands()) == 0
	spent := slices.ContainsFunc(report.GetDemands(), func(d *storagev1.RateDemand) bool {
		return slices.ContainsFunc(d.GetSpent(), func(seconds float32) bool { return seconds > 0 })
	})
	if !silent && (spent || now-ds.lastAt >= demandsRepeat || !proto.Equal(report, ds.last)) {
		ds.next = report
	}
	ls.divideLimits(now) // a replica may have fallen silent
}

// weigh counts the replicas of each active member, and reports whether the limit has several producers anywhere.
func (ds *demands) weigh(t *throttle) (shared bool) {
	shared = len(t.active) > 1
	for _, m := range t.active {
		m.replicas = 1
	}
	for _, peer := range ds.heard {
		names := peer.byLimit[t.id].GetProducers()
		shared = shared || len(names) > 1
		for _, m := range t.active {
			if _, has := slices.BinarySearch(names, m.name); has {
				m.replicas++
			}
		}
	}
	for _, m := range t.active {
		t.weight += m.localWeight()
	}
	return shared
}

func (t *throttle) nameMembers(d *storagev1.RateDemand) {
	slices.SortFunc(t.active, func(a, b *member) int { return cmp.Compare(a.name, b.name) })
	for _, m := range t.active {
		d.Producers, d.Spent = append(d.Producers, m.name), append(d.Spent, float32(max(m.unsent, 0)))
	}
}

// Fill adds to a heartbeat what is new of the rate limits and the caps. HasCaps says whether any rule has one.
func (ls *Limits) Fill(now float64, beat *storagev1.Heartbeat, hasCaps bool) {
	ls.fillClaims(now, beat, hasCaps)
	ds := &ls.demands
	if ds.next == nil {
		return
	}
	beat.RateDemands, ds.last, ds.lastAt, ds.next = ds.next, ds.next, now, nil
	// Only now does this replica go by them, so that all divide a limit by the same figures.
	for _, t := range ls.throttles {
		t.demand = t.nextDemand
	}
	ls.divideLimits(now)
}

// Hear takes what a heartbeat says of the rate limits and the caps, and reports whether it is this replica's own.
func (ls *Limits) Hear(now float64, beat *storagev1.Heartbeat) (own bool) {
	ls.hearClaims(now, beat)
	own = beat.GetId() == ls.caps.self
	if own || beat.GetRateDemands() == nil {
		return own
	}
	peer := heardDemands{at: now, byLimit: map[uint64]*storagev1.RateDemand{}}
	for _, d := range beat.GetRateDemands().GetDemands() {
		if !storagev1.IsAmount(d.GetWeight()) || len(d.GetSpent()) != len(d.GetProducers()) {
			continue
		}
		peer.byLimit[d.GetLimit()] = d
		for i, name := range d.GetProducers() {
			m, spent := ls.members[memberID{limit: d.GetLimit(), name: name}], d.GetSpent()[i]
			if m != nil && storagev1.IsAmount(spent) {
				m.advance(float64(spent))
			}
		}
	}
	if ls.demands.heard == nil {
		ls.demands.heard = map[string]heardDemands{}
	}
	ls.demands.heard[beat.GetId()] = peer
	ls.divideLimits(now)
	return false
}
