package driver

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/fairway/fairway/services/fair-relay/internal/figures"
	"github.com/fairway/fairway/services/fair-relay/internal/pacer"
)

const (
	choreInterval = 500 * time.Millisecond
	// Releasing waits while the spool compacts, so that gets only this long at a time.
	compactTime = 50 * time.Millisecond
)

func (w *worker) doChores(now time.Time) error {
	if err := w.owner.CheckTarget(); err != nil {
		return err
	}
	if err := w.spool.Sweep(); err != nil {
		w.diskTrouble.Report(zerolog.ErrorLevel, "deleting a drained spool file: "+err.Error())
	}
	if w.spool.Stale(now) || w.intakePaused {
		w.flush()
	}
	w.retryRefused(now)
	w.guardUnreadable()
	w.names.judge()
	w.reportKeys()
	w.compactDue = true
	w.purges.due = w.purges.due || w.purges.stage != purgesDone
	exposure := w.spool.Exposure()
	w.snapshots.takeIfDue(now, exposure)
	w.Janitor.Report(w.owner.Partition, exposure.From)

	var status figures.PartitionStatus
	var stats map[string]pacer.ConsumerStats
	w.step(func(now time.Time) {
		w.mailbox.progress.intakePaused, w.mailbox.progress.namesProblem = w.isIntakePaused(), w.names.problem
		status, stats = w.figures.PartitionStatus(now, w.id), w.core.Stats(w.id)
	})
	w.consumerStats = storeStats(w.Core.Groups, stats)
	w.logGroups(status.Groups)

	if now.Sub(w.surveyedAt) >= figures.TimeBetweenLooks(len(w.queues.byName)) {
		w.survey, w.surveyedAt = w.queues.survey(), now
	}
	report := w.survey
	report.Usage, report.IntakePaused, report.NamesSuspect = w.spool.Usage(), w.isIntakePaused(), w.names.problem != ""
	report.Groups, report.Held = status.Groups, w.countHeld(status.Held)
	report.Exposed, report.SnapshotAt = exposure.Timestamp, w.snapshots.completeAt
	report.SnapshotBytes = w.snapshots.current.Bytes()
	w.Metrics.Publish(w.owner.Partition, report)
	return nil
}

// compact gives the spool a slice of time, once after each round of chores. No transaction may be open.
func (w *worker) compact() (err error) {
	for began := time.Now(); w.compactDue && err == nil && time.Since(began) < compactTime; {
		w.compactDue, err = w.spool.Compact(w.queues.stored)
	}
	w.compactDue = false
	return err
}
