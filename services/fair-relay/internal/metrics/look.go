package metrics

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/fairway/fairway/services/fair-relay/internal/figures"
)

// A look is the series that take a pass over every producer. Scrapes share it for a while, so that
// a few Prometheus servers, or a script that polls, can't keep the core from releasing.
type look struct {
	mu      sync.Mutex
	series  series
	expires time.Time
}

func (m *Metrics) look(reports map[int32]Report) series {
	l := &m.lastLook
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.expires) {
		return l.series
	}
	l.series = nil
	view := m.replica.Inspect(nil)
	for _, p := range view.Partitions {
		l.series.add(clearIn, *cmp.Or(p.GetFlow().ClearSeconds, new(math.Inf(1))), strconv.Itoa(int(p.GetIndex())))
		collectRunnable(l.series.add, p)
	}
	m.collectProducers(l.series.add, reports)
	m.collectTenants(l.series.add)
	l.expires = time.Now().Add(figures.TimeBetweenLooks(view.Queues))
	return l.series
}

func (m *Metrics) collectProducers(emit emitter, reports map[int32]Report) {
	var rest Backlog
	byName := map[string]Backlog{}
	for _, r := range reports {
		rest.Add(r.Rest)
		for _, b := range r.Largest {
			b.Add(byName[b.Producer])
			byName[b.Producer] = b
		}
	}
	var names []string
	for i, b := range slices.SortedFunc(maps.Values(byName), ByRecords) {
		if i < m.Producers {
			names = append(names, b.Producer)
		} else {
			rest.Add(b)
		}
	}
	statuses, restStatus := m.replica.ProducerStatuses(names)
	for _, name := range names {
		byName[name].collect(emit, kindOf(name), statuses[name])
	}
	rest.collect(emit, "rest", restStatus)
}

func kindOf(name string) string {
	if name == "" {
		return "unnamed"
	}
	return "named"
}
