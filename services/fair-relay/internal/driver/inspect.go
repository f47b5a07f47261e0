package driver

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fairway/fairway/pkg/stream"
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/core"
	"github.com/fairway/fairway/services/fair-relay/internal/figures"
)

// A status is what others may know of a partition that is at work, beside what the core does.
type status struct {
	route                   *route
	lowWaterMark, outputEnd int64
	stopAt                  *int64 // while the relay is leaving, once the ledger has it
	intakePaused            bool
	namesProblem            string
	blockers                []*relayv1.Stall
	purges                  purgeProgress
	backlog                 backlog
}

// statuses are those of a replica's partitions. The zero value is usable, and safe to share.
type statuses struct {
	mu   sync.Mutex
	byID map[stream.Partition]status // of the target
}

func (s *statuses) add(id stream.Partition, first status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID = map[stream.Partition]status{}
	}
	s.byID[id] = first
}

// update does nothing for a partition that isn't at work.
func (s *statuses) update(id stream.Partition, change func(*status)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if current, found := s.byID[id]; found {
		change(&current)
		s.byID[id] = current
	}
}

func (s *statuses) remove(id stream.Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byID, id)
}

func (s *statuses) of(id stream.Partition) status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[id]
}

func (s *statuses) all() map[stream.Partition]status {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.byID)
}

// Inspect looks at the partitions that are at work, and at those of their producers that are wanted, if that isn't nil.
func (d *Driver) Inspect(wanted func(name string) bool) (view figures.View) {
	var all map[stream.Partition]status
	d.decider.look(func(_ *core.Core, fs *figures.Figures, now time.Time) {
		view, all = fs.Inspect(now, wanted), d.statuses.all() // a partition has a status for as long as the core has it
	})
	byName := map[stream.Partition]status{}
	for id, s := range all {
		byName[s.route.named(id.Index)] = s
	}
	for _, p := range view.Partitions {
		s := byName[stream.Partition{Topic: p.GetTopic(), Index: p.GetIndex()}]
		p.LowWaterMark, p.OutputEnd, p.IntakePaused, p.StopAt = s.lowWaterMark, s.outputEnd, s.intakePaused, s.stopAt
		p.Runnable, p.Stalls = s.backlog.current(), slices.Clone(s.blockers)
		for _, problem := range []string{s.namesProblem, s.route.Schemas.Waiting(), s.route.Schemas.Unreadable()} {
			if problem != "" {
				p.Stalls = append(p.Stalls, &relayv1.Stall{Text: strings.ToValidUTF8(problem, "?")})
			}
		}
	}
	return view
}

// InspectPurge says how far each partition that is at work has got with a purge.
func (d *Driver) InspectPurge(id int64) (partitions []*relayv1.PartitionPurge) {
	for partition, s := range d.statuses.all() {
		p := &relayv1.PartitionPurge{
			Topic: s.route.pipeline.Name, Index: partition.Index, Dropped: s.purges.dropped[id],
			WaitingFor: s.purges.waitingFor,
		}
		if p.GetWaitingFor() == "" && s.purges.doneID < id {
			p.WaitingFor = "the ledger to be written"
		}
		partitions = append(partitions, p)
	}
	return partitions
}

// Leftovers returns the partitions that have files here though their spools aren't open.
func (d *Driver) Leftovers() (partitions []*relayv1.PartitionPurge, errs error) {
	for _, r := range d.routes.list() {
		indexes, err := r.janitor.Leftovers()
		for _, index := range indexes {
			partitions = append(partitions, &relayv1.PartitionPurge{Topic: r.pipeline.Name, Index: index})
		}
		errs = cmp.Or(errs, err)
	}
	return partitions, errs
}

// Waiting counts the records that some producers have in this replica's queues.
func (d *Driver) Waiting(selected func(pipeline, name string) bool) (records int64) {
	d.decider.look(func(c *core.Core, _ *figures.Figures, _ time.Time) { records = c.Waiting(selected) })
	return records
}

// ProducerStatuses implements metrics.Replica.
func (d *Driver) ProducerStatuses(
	names []string,
) (named map[string]figures.ProducerStatus, rest figures.ProducerStatus) {
	d.decider.look(func(_ *core.Core, fs *figures.Figures, now time.Time) {
		named, rest = fs.ProducerStatuses(now, names)
	})
	return named, rest
}

// TenantStatuses implements metrics.Replica.
func (d *Driver) TenantStatuses(most int) (largest []figures.TenantStatus, rest *figures.TenantStatus) {
	d.decider.look(func(_ *core.Core, fs *figures.Figures, now time.Time) {
		largest, rest = fs.TenantStatuses(now, most)
	})
	return largest, rest
}

// Waits implements history.Replica.
func (d *Driver) Waits(into *figures.Waits) {
	d.decider.look(func(_ *core.Core, fs *figures.Figures, now time.Time) { fs.Waits(now, into) })
}

// Reading implements history.Replica.
func (d *Driver) Reading() map[stream.Partition]bool {
	reading := map[stream.Partition]bool{}
	for id, s := range d.statuses.all() {
		reading[s.route.named(id.Index)] = !s.intakePaused
	}
	return reading
}
