package driver

import (
	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/services/fair-relay/internal/rules"
)

// namer returns the function that gives a record's producer, or rules.Unreadable.
func namer(producer extract.Field, schemas *extract.Schemas) extract.Func {
	find, unknown := producer.Finder(schemas), []byte(rules.Unreadable)
	return func(r *stream.Record) []byte {
		found := find(r)
		if found.Unreadable {
			return unknown
		}
		return found.Text
	}
}

// guardUnreadable holds the unreadable records for as long as they may be among those that an operator has stopped.
// They could be anyone's, so any pause or diversion counts, and any purge that reaches above the low-water mark.
func (w *worker) guardUnreadable() {
	q := w.queues.byName[rules.Unreadable]
	if q == nil {
		return
	}
	orders := w.Control.State() // which may be newer than what the worker has applied
	mayBeStopped := orders.Rules.StopsAnyone() || w.mailbox.progress.lowWaterMark < orders.Purges.End(w.id.Index, 0)
	w.hold(q, unreadable, mayBeStopped && !orders.Rules.DecidesOnUnreadable())
}
