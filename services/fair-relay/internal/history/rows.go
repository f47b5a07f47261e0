package history

import (
	"cmp"
	"slices"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/figures"
)

// No record has room for more rows than this.
const maxRows = 400

// A subject is a producer or a tenant.
type subject struct {
	name     string
	isTenant bool
}

// A row is a subject's figures. The cause is that of its longest wait.
type row struct {
	*figures.Wait
	isTenant bool
}

func (r row) subject() subject { return subject{name: r.Name, isTenant: r.isTenant} }

// join adds another part of the subject: what it has for another consumer, or another of a tenant's producers.
func (r row) join(part *figures.Wait) {
	r.Backlog, r.Load = r.Backlog+part.Backlog, r.Load+part.Load
	r.lengthen(part)
}

func (r row) lengthen(other *figures.Wait) {
	r.Flooding = !r.isTenant && (r.Flooding || other.Flooding)
	if other.Seconds > r.Seconds {
		r.Seconds, r.Cause, r.By, r.UnderShare = other.Seconds, other.Cause, other.By, other.UnderShare
	}
}

// byProducer adds up the parts in place, and returns a row for each name.
func byProducer(parts []figures.Wait) []row {
	rows, places := make([]row, 0, len(parts)), make(map[string]int32, len(parts))
	for i := range parts {
		if place, seen := places[parts[i].Name]; seen {
			rows[place].join(&parts[i])
		} else {
			places[parts[i].Name], rows = int32(len(rows)), append(rows, row{Wait: &parts[i]})
		}
	}
	return rows
}

// byTenant leaves out each tenant that is only the producer of its own name.
func byTenant(producers []row) (rows []row) {
	tenants := map[string]row{}
	for _, p := range producers {
		if _, seen := tenants[p.Tenant]; !seen && p.Tenant != p.Name {
			tenants[p.Tenant] = row{Wait: &figures.Wait{Name: p.Tenant, Tenant: p.Tenant}, isTenant: true}
			rows = append(rows, tenants[p.Tenant])
		}
	}
	for _, p := range producers {
		if tenant, has := tenants[p.Tenant]; has {
			tenant.join(p.Wait)
		}
	}
	return rows
}

// mostNoteworthy returns the first so many in that order, and the others.
//
// Floods wait for hours, and would crowd out a small producer's 40 s. So they take turns with those that waited for
// another cause, and tenants with producers, each in the order of their waits.
func mostNoteworthy[T interface{ rank() (int, float64) }](all []T, most int) (first, others []T) {
	type entry struct {
		place   int
		seconds float64
	}
	var lines [4][]entry
	for i, one := range all {
		line, seconds := one.rank()
		lines[line] = append(lines[line], entry{place: i, seconds: seconds})
	}
	for _, line := range lines {
		slices.SortFunc(line, func(a, b entry) int {
			return cmp.Or(cmp.Compare(b.seconds, a.seconds), a.place-b.place)
		})
	}
	ordered := make([]T, 0, len(all))
	for turn := 0; len(ordered) < len(all); turn++ {
		for _, line := range lines {
			if turn < len(line) {
				ordered = append(ordered, all[line[turn].place])
			}
		}
	}
	return ordered[:min(most, len(all))], ordered[min(most, len(all)):]
}

func lineOf(cause relayv1.Cause, isTenant bool) (line int) {
	if cause == relayv1.Cause_CAUSE_OWN_BACKLOG || cause == relayv1.Cause_CAUSE_RULE {
		line = 2
	}
	if !isTenant {
		line++
	}
	return line
}

func (r row) rank() (int, float64) { return lineOf(r.Cause, r.isTenant), r.Seconds }

func longestOf(rows []row) (seconds float64) {
	for _, r := range rows {
		seconds = max(seconds, r.Seconds)
	}
	return seconds
}
