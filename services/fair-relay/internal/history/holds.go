package history

import (
	"time"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/core"
)

// The longest waits end after what caused them: once a pause is over, its records still have to leave. By then they
// look like any backlog. So a hold stays the cause for as long as the waiting records have sat through it, and it
// accounts for half of their wait.

// A hold is what is remembered of a producer's last pause, stall or other cause from outside.
type hold struct {
	cause  relayv1.Cause
	by     string
	seenAt time.Time
	// before is the producer's wait when the hold began, and added is how much longer that has grown since.
	before, added float64
}

// holds are those of the producers that had a row at the last look.
type holds map[string]hold

// follow returns a producer's hold as it is now, and gives its row the hold's cause if that still counts.
func (all holds) follow(now time.Time, r row) hold {
	h := all[r.Name]
	if r.Cause != relayv1.Cause_CAUSE_OWN_BACKLOG && r.Cause != relayv1.Cause_CAUSE_BUSY_CONSUMER {
		return hold{cause: r.Cause, by: r.By, seenAt: now, before: h.before, added: r.Seconds - h.before}
	}
	// A wait is shown for a few seconds after its record has left, and the hold lasted a little longer than was seen.
	satThrough := now.Sub(h.seenAt).Seconds() < r.Seconds+core.MeterSpan
	if !satThrough || h.added+core.MeterSpan < r.Seconds/2 {
		return hold{before: r.Seconds}
	}
	r.Cause, r.By = h.cause, h.by
	r.UnderShare = r.UnderShare && h.cause == relayv1.Cause_CAUSE_STALLED_CONSUMER
	return h
}
