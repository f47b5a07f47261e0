package figures

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fairway/fairway/services/fair-relay/internal/core"
)

// A TenantStatus is a tenant's figures over all of its producers, and all the consumers that this replica feeds.
type TenantStatus struct {
	Name    string
	Backlog int
	Oldest  float64 // the age of its oldest waiting record, in seconds
	core.Traffic
}

func (t *TenantStatus) add(other TenantStatus) {
	t.Backlog, t.Oldest = t.Backlog+other.Backlog, max(t.Oldest, other.Oldest)
	t.In, t.Out, t.Load, t.Wait = t.In+other.In, t.Out+other.Out, t.Load+other.Load, max(t.Wait, other.Wait)
}

// TenantStatuses returns up to so many tenants, those with the largest backlogs and then the busiest, and the sum of
// the others. It returns nothing if the rules make no tenants.
func (fs *Figures) TenantStatuses(t time.Time, most int) (largest []TenantStatus, rest *TenantStatus) {
	if !fs.core.HasTenants() {
		return nil, nil
	}
	now, byName := fs.core.Seconds(t), map[string]*TenantStatus{}
	add := func(tenant string, status TenantStatus) {
		if byName[tenant] == nil {
			byName[tenant] = &TenantStatus{Name: tenant}
		}
		byName[tenant].add(status)
	}
	for s := range fs.core.Schedules {
		for p := range s.Producers {
			state := p.State(now)
			add(state.Tenant, TenantStatus{Traffic: state.Traffic})
		}
	}
	for _, p := range fs.core.Owned() {
		for _, queue := range p.State(now).Queues {
			q := queue.State()
			add(q.Producer.State(now).Tenant, TenantStatus{Backlog: q.Waiting + q.Picked, Oldest: ageOf(t, q)})
		}
	}

	rest = &TenantStatus{}
	for i, tenant := range slices.SortedFunc(maps.Values(byName), func(a, b *TenantStatus) int {
		return cmp.Or(cmp.Compare(b.Backlog, a.Backlog), cmp.Compare(b.Out, a.Out), cmp.Compare(a.Name, b.Name))
	}) {
		if i < most {
			largest = append(largest, *tenant)
		} else {
			rest.add(*tenant)
		}
	}
	return largest, rest
}
