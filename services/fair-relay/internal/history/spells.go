package history

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
)

const (
	// An answer lists so many spells, and so many events.
	listed = 100
	// A spell goes on through a gap of this many seconds, which a takeover may leave.
	longestGap      = 30
	intervalSeconds = int64(Interval / time.Second)
)

type spellKey struct {
	subject
	cause relayv1.Cause
	by    string
}

// A spell is rows of one key that follow each other. Its times are the starts of intervals.
type spell struct {
	spellKey
	first, last          int64
	wait                 float64
	backlog, lastBacklog int64   // the largest, and that of all replicas in the last interval
	load, wholeLoad      float64 // sums
}

func (s *spell) rank() (int, float64) { return lineOf(s.cause, s.isTenant), s.wait }

// spells joins rows as they come, and keeps the most noteworthy. The zero value is usable.
type spells struct {
	open    map[spellKey]*spell
	closed  []*spell
	dropped int
}

func (all *spells) add(key spellKey, in *storagev1.HistoryInterval, r *storagev1.HistoryRow) {
	if all.open == nil {
		all.open = map[spellKey]*spell{}
	}
	s, start := all.open[key], in.GetStart()
	if s == nil {
		s = &spell{spellKey: key, first: start, last: start}
		all.open[key] = s
	}
	if start > s.last {
		s.last, s.lastBacklog = start, 0
	}
	if start == s.last {
		s.lastBacklog += r.GetBacklog()
	}
	s.first, s.wait = min(s.first, start), max(s.wait, float64(r.GetWaitSeconds()))
	s.backlog = max(s.backlog, s.lastBacklog, r.GetBacklog())
	s.load, s.wholeLoad = s.load+float64(r.GetLoad()), s.wholeLoad+float64(in.GetLoad())
}

// closeBefore ends the spells that a row of this interval would be too late for.
func (all *spells) closeBefore(start int64) {
	for key, s := range all.open {
		if start-s.last > intervalSeconds+longestGap {
			all.closed = append(all.closed, s)
			delete(all.open, key)
		}
	}
	if len(all.closed) > 10*listed {
		all.trim()
	}
}

func (all *spells) trim() {
	kept, others := mostNoteworthy(all.closed, listed)
	all.closed, all.dropped = kept, all.dropped+len(others)
}

func (all *spells) finish() []*spell {
	all.closeBefore(1 << 62)
	all.trim()
	return all.closed
}

func (s *spell) show() *relayv1.Spell {
	return &relayv1.Spell{
		Name: s.name, IsTenant: s.isTenant, From: stamp(s.first), To: stamp(s.last + intervalSeconds),
		WaitSeconds: s.wait, Backlog: s.backlog, TimeShare: shareOf(s.load, s.wholeLoad),
		Cause: s.cause, Reason: s.reason(),
	}
}

func (s *spell) reason() string {
	switch s.cause {
	case relayv1.Cause_CAUSE_OWN_BACKLOG:
		return "it had sent more than its share"
	case relayv1.Cause_CAUSE_RULE:
		return fmt.Sprintf("a rule held it (%s)", s.by)
	case relayv1.Cause_CAUSE_KEY:
		return fmt.Sprintf("it shares a key with producer %q, whose record had to go first", s.by)
	case relayv1.Cause_CAUSE_STALLED_CONSUMER:
		return fmt.Sprintf("consumer group %q wasn't committing", s.by)
	case relayv1.Cause_CAUSE_HELD:
		return fmt.Sprintf("its next record was held (%s)", s.by)
	default:
		return "the consumers were busy with records released before"
	}
}

func (s subject) String() string {
	if s.isTenant {
		return fmt.Sprintf("tenant %q", s.name)
	}
	return fmt.Sprintf("producer %q", s.name)
}

func shareOf(load, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return min(load/whole, 1)
}

func stamp(unix int64) *timestamppb.Timestamp { return timestamppb.New(time.Unix(unix, 0)) }
