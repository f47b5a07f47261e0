package driver

import (
	"context"
	"time"

	"github.com/fairway/fairway/pkg/runtime/pipeline"
	"github.com/fairway/fairway/services/fair-relay/internal/control"
	"github.com/fairway/fairway/services/fair-relay/internal/core"
	"github.com/fairway/fairway/services/fair-relay/internal/partition"
)

const choreInterval = 500 * time.Millisecond

// A worker is the goroutine of one tenure of a partition. It only passes each event to the part whose job that is.
type worker struct {
	*tenure
	intake    *intake
	storage   *storage
	releaser  *releaser
	books     *books
	snapshots *snapshots
	purger    *purger
	reporter  *reporter

	releases   <-chan *core.Release
	orders     *control.State // as last applied
	compactDue bool
	purgedLast bool // whether the purger has had a turn since the last release
}

// always is a channel that is always ready.
var always = func() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// An alarm is a timer that is set again only when its time changes.
type alarm struct {
	set  int64
	ring <-chan time.Time
}

// at takes Unix milliseconds, or 0 for never.
func (a *alarm) at(ms int64) <-chan time.Time {
	if ms == 0 {
		return nil
	}
	if ms != a.set {
		a.set, a.ring = ms, time.After(time.Until(time.UnixMilli(ms)))
	}
	return a.ring
}

func (w *worker) run(ctx context.Context, batches <-chan pipeline.Batch) error {
	chores := time.NewTicker(choreInterval)
	defer chores.Stop()
	var due alarm
	w.applyOrders()
	if w.owner.IsRetaking() {
		return nil
	}
	err := w.doChores(time.Now())
	for err == nil && ctx.Err() == nil {
		intake, releases, purge := batches, w.releases, always
		if !w.intake.isOpen() {
			intake = nil
		}
		if w.books.open {
			releases = nil
		}
		if w.books.open || !w.purger.due {
			purge = nil
		}
		select {
		case <-ctx.Done():
		case batch := <-intake:
			err = w.admit(ctx, batch)
		case release := <-releases:
			err = w.release(release)
		case result := <-w.books.done:
			err = w.committed(result)
		case then := <-w.jobs.done:
			err = then()
		case <-purge:
		case now := <-due.at(w.state.Queues.NextDueAt()):
			due.set = 0
			w.change(func(*core.Core, time.Time) { w.state.Queues.OpenGates(now.UnixMilli()) })
		case <-w.orders.Outdated:
			w.applyOrders()
		case now := <-chores.C:
			err = w.doChores(now)
		}
		if err == nil && !w.books.open && ctx.Err() == nil {
			err = w.betweenTransactions()
		}
		w.storage.fetches.start()
	}
	return err
}

func (w *worker) admit(ctx context.Context, batch pipeline.Batch) error {
	if ctx.Err() != nil {
		batch.Done()
		return nil //nolint:nilerr // the batch's error is only the stop
	} else if batch.Err != nil {
		return batch.Err
	}
	w.intake.admit(batch)
	batch.Done() // now, so that the next is decoded while keys are looked up and the spool writes
	w.intake.announce()
	w.purger.admitted()
	w.storage.flushIfRipe()
	return nil
}

func (w *worker) release(release *core.Release) error {
	w.purgedLast = false
	return w.releaser.release(release)
}

func (w *worker) committed(result outcome) error {
	purgesMoved := w.books.dropped > 0 || w.state.IsAheadOfLedger()
	if err := w.books.end(result); err != nil {
		return err
	}
	if purgesMoved {
		w.purger.report()
	}
	if w.releaser.current != nil {
		return w.releaser.committed(result.Written)
	}
	return nil
}

// betweenTransactions goes straight on with a release that is waiting, so that intake can't hold it up.
func (w *worker) betweenTransactions() error {
	if w.compactDue {
		w.compactDue = false
		if err := w.storage.compact(); err != nil {
			return err
		}
		if err := w.reporter.labelKeys(); err != nil {
			return err
		}
	}
	if w.purger.due && (!w.purgedLast || len(w.releases) == 0) {
		w.purgedLast = true
		if err := w.purger.step(); err != nil || w.books.open || w.owner.IsRetaking() {
			return err
		}
	}
	select {
	case release := <-w.releases:
		return w.release(release)
	default:
		return w.books.keep()
	}
}

// applyOrders brings the partition in line with the latest state of the control topic.
func (w *worker) applyOrders() {
	before, orders := w.orders, w.Control.State()
	w.orders, w.state.Sorter.Rules = orders, orders.Rules
	if before == nil || before.Purges != orders.Purges {
		w.purger.begin(orders.Purges.In(w.scope))
	}
	if orders.Reset(w.scope, w.id.Index).ID > w.owner.Head.ResetID {
		w.owner.Retake("taking the partition again, for an operator's reset")
		return
	}
	// Leaving at once has fenced this owner, which would else find that out only by writing.
	if before != nil && len(before.Leave(w.scope).GetOffsets()) < len(orders.Leave(w.scope).GetOffsets()) {
		w.owner.Retake("taking the partition again, since the consumers have been moved back to the source")
		return
	}
	if before != nil && w.state.Sorter.IsSharing() && !before.Rules.SharesLike(orders.Rules) {
		w.owner.Retake("taking the partition again, to sort the shared queues by the new rules")
		return
	}

	stopAt, leaving := w.intake.readTo, w.state.Leaving.Begins(orders.Leave(w.scope).GetId())
	if leaving { // an earlier owner may have released records that this one hasn't reached
		stopAt = max(stopAt, w.owner.Settled.End())
	}
	w.change(func(_ *core.Core, now time.Time) {
		w.state.Leaving.Follow(orders.Leave(w.scope).GetId(), stopAt)
		if before != nil && before.Rules != orders.Rules { // a refused record may go to another topic now
			w.state.Queues.Retry(now, true)
		}
	})
	w.publish(func(s *status) { s.stopAt = w.state.Leaving.StopAt() })
	if leaving {
		w.log.Warn().Msgf("leaving: releasing everything below offset %d, and nothing more", stopAt)
	}
}

func (w *worker) doChores(now time.Time) error {
	if err := w.owner.CheckTarget(); err != nil {
		return err
	}
	w.storage.tidy(now)
	w.change(func(_ *core.Core, now time.Time) { w.state.Queues.Retry(now, false) })
	w.guardUnreadable()
	w.compactDue = true
	w.purger.due = w.purger.due || w.state.Purges.Next() != partition.Purged

	exposure := w.storage.spool.Exposure()
	w.snapshots.takeIfDue(now, exposure)
	w.janitor.Report(w.id.Index, exposure.From)
	w.intake.report()
	w.reporter.report(now, exposure)
	return nil
}
