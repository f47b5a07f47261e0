package pacer

import (
	"math"
	"slices"

	"github.com/fairway/fairway/pkg/stream"
)

// maxRuns bounds the Log of another replica's partition, while the group's offsets can't be looked up.
const maxRuns = 1 << 17

// A Batch is records that reached one partition of the target at about the same time.
type Batch struct {
	Span stream.Span
	At   float64 // when consumers could first read them
	Mix  Mix
}

// A run is records of one kind that follow each other in the target.
type run struct {
	Jobs
	span   stream.Span
	at     float64 // when consumers could first read them
	doneAt float64 // when the group was seen to have committed them
	origin origin
}

func (r run) isGuessed() bool { return r.origin == guessed }

type origin uint8

const (
	released origin = iota // by this replica
	reported               // by another
	// guessed offsets were released before this replica was there, or are being read a second time.
	// Each counts as a record.
	guessed
)

// A Log is what one group has yet to commit on one partition of the target. It outlasts the group's rebalances.
//
// It counts released records. The distance from the group's offset to the log's end would count transaction
// markers and aborted batches too, which many consumers never commit, and so would never reach zero.
type Log struct {
	Topic string
	// Owned says that this replica writes the partition. If not, the Log has what other replicas report.
	Owned bool
	// OutOfOrder is how far below the group's position a record may still be unfinished.
	OutOfOrder int64

	observed  bool  // whether the group's position has been looked up
	committed bool  // whether the group committed that position itself
	position  int64 // the group's next offset
	end       int64 // the offset after the last record released

	picked  Mix     // on their way to the target
	unread  []run   // past the position, in order
	records float64 // in unread
	done    []run   // committed, and not yet learned from
	// early are the commits past the end. A quick consumer may commit records before we hear that they were written.
	early []mark

	// Some programs commit a finished record's own offset, and not the next. Such a commit never gets past the last
	// record. These say that one has stopped at the last record, and that one has been seen where no record is.
	stoppedShort, passedEnd bool

	// What has happened since the pacer last looked: a commit, or some other move.
	advanced, jumped bool

	waitingSince float64 // the last progress, or since when there has been something to read
	overtakenAt  float64 // when the consumer was first seen to pass this partition over; 0 if it doesn't
	stuck        bool
	attended     bool    // whether another partition of its topic has been committed since it got stuck
	extras       float64 // records that have been let through since it got stuck
}

// A mark is a commit.
type mark struct {
	offset int64
	at     float64
}

// Inherit tells a Log where the records end that others have released.
func (l *Log) Inherit(now float64, end int64) {
	switch {
	case end < l.end: // the topic has been created anew
		*l = Log{Topic: l.Topic, Owned: l.Owned, end: end, jumped: true}
	case l.observed && end > max(l.end, l.position):
		l.push(guess(stream.Span{From: max(l.end, l.position), To: end}, now))
		l.jumped = true
	default:
		l.end = end
	}
}

func guess(span stream.Span, now float64) run {
	return run{Jobs: Jobs{Kind: Unnamed, Records: float64(span.Len())}, span: span, at: now, origin: guessed}
}

func (l *Log) push(r run) {
	if len(l.unread) == 0 {
		l.waitingSince = r.at
	}
	l.unread, l.records, l.end = append(l.unread, r), l.records+r.Records, r.span.To
}

// add takes a batch that has been written, unless it is from before a takeover and so covered by what we inherited.
func (l *Log) add(b Batch, from origin) {
	if b.Span.To <= l.end || from == reported && len(l.unread) >= maxRuns {
		return
	}
	// The span may hold markers too, at places that aren't known.
	offsetsEach, before, start := float64(b.Span.Len())/b.Mix.Records(), 0.0, b.Span.From
	for _, jobs := range b.Mix {
		before += jobs.Records
		end := b.Span.From + int64(math.Round(before*offsetsEach))
		l.push(run{Jobs: jobs, span: stream.Span{From: start, To: end}, at: b.At, origin: from})
		start = end
	}
	for _, m := range l.early {
		l.passTo(m)
	}
	l.early = slices.DeleteFunc(l.early, func(m mark) bool { return m.offset < l.end })
}

// MoveTo sets the group's position. If the group has committed none, offset is where it would start.
// The Log's pacer must Observe afterwards.
func (l *Log) MoveTo(now float64, offset int64, committed bool) {
	if l.observed && offset == l.position && committed == l.committed {
		return
	}
	known := l.position
	if !l.observed {
		known = math.MaxInt64
		if len(l.unread) > 0 {
			known = l.unread[0].span.From
		}
	}
	if behind := (stream.Span{From: offset, To: min(known, l.end)}); behind.Len() > 0 {
		l.unread, l.records = slices.Insert(l.unread, 0, guess(behind, now)), l.records+float64(behind.Len())
	}
	m := mark{offset: offset, at: now}
	l.passTo(m)
	if l.observed && committed && offset > l.position {
		l.advanced = true
		if l.Owned && len(l.picked) == 0 {
			l.stoppedShort = l.stoppedShort || offset == l.end-1
			l.passedEnd = l.passedEnd || len(l.unread) == 0 || offset < l.unread[0].span.From
		}
	} else {
		l.jumped, l.done, l.early = true, nil, nil
	}
	if offset >= l.end {
		const kept = 64
		l.early = append(l.early[max(len(l.early)-kept, 0):], m)
	}
	l.observed, l.committed, l.position = true, committed, offset
	l.waitingSince, l.overtakenAt, l.stuck, l.attended, l.extras = now, 0, false, false, 0
}

// passOwnOffset counts the record at the group's position as finished.
func (l *Log) passOwnOffset(now float64) {
	if l.advanced {
		l.passTo(mark{offset: l.position + 1, at: now})
		if n := len(l.early); n > 0 && l.early[n-1].offset == l.position {
			l.early[n-1].offset++
		}
	}
}

// passTo moves the runs below a commit to done.
func (l *Log) passTo(m mark) {
	for len(l.unread) > 0 && l.unread[0].span.From < m.offset {
		first := &l.unread[0]
		passed := *first
		if m.offset < first.span.To {
			passed.span.To = m.offset
			part := float64(passed.span.Len()) / float64(first.span.Len())
			passed.Jobs, first.Jobs, first.span.From = first.Times(part), first.Times(1-part), m.offset
		} else {
			l.unread = l.unread[1:]
		}
		passed.doneAt = m.at
		l.done, l.records = append(l.done, passed), l.records-passed.Records
	}
	if len(l.unread) == 0 {
		l.unread, l.records = nil, 0
	}
}

// awaitsReport reports whether the group had by some time committed records that we have yet to hear of.
// Some clients commit past the marker that follows the last record, which is no record.
func (l *Log) awaitsReport(by float64) bool {
	return slices.ContainsFunc(l.early, func(m mark) bool { return m.at <= by && m.offset > l.end+1 })
}

// takeDone removes the runs that were committed by some time, and appends them to all.
func (l *Log) takeDone(by float64, all []run) []run {
	n := 0
	for n < len(l.done) && l.done[n].doneAt <= by {
		n++
	}
	all = append(all, l.done[:n]...)
	l.done = slices.Delete(l.done, 0, n)
	return all
}

// oldestAfter is when the first record was released that a commit at some time left uncommitted.
func (l *Log) oldestAfter(commit float64) float64 {
	if i := slices.IndexFunc(l.done, func(r run) bool { return r.doneAt > commit }); i >= 0 {
		return l.done[i].at
	}
	if len(l.unread) > 0 && l.isInQueue() {
		return l.unread[0].at
	}
	return math.Inf(1)
}

// postdate has the waiting records count as released at a time, if they were released earlier. That is for a consumer
// that has just started: the time in which there was none would else be taken for what their jobs cost.
func (l *Log) postdate(at float64) {
	for i := range l.unread {
		l.unread[i].at = max(l.unread[i].at, at)
	}
}

// Passed reports whether the group has finished all below an offset, or the topic has been created anew since.
func (l *Log) Passed(offset int64) bool {
	return l.observed && (l.position-l.OutOfOrder >= offset || l.end < offset)
}

// End is the offset after the last record released.
func (l *Log) End() int64 { return l.end }

// IsAwaited reports whether the group has records to commit, or is about to.
func (l *Log) IsAwaited() bool { return len(l.unread)+len(l.picked) > 0 || !l.observed }

// Uncommitted is the number of released records past the group's offset.
func (l *Log) Uncommitted() int64 { return int64(math.Round(l.records)) }

// Unfinished yields the records that have been picked for the partition, and that the group hasn't committed.
func (l *Log) Unfinished(yield func(Jobs) bool) {
	for i := range l.unread {
		if !yield(l.unread[i].Jobs) {
			return
		}
	}
	slices.Values(l.picked)(yield)
}

// Waited is how long the group has had records to read here without moving.
func (l *Log) Waited(now float64) float64 {
	if len(l.unread) == 0 {
		return 0
	}
	return now - l.waitingSince
}

// GuessedFor is how long the group's next records have been ones that this replica knows nothing of.
func (l *Log) GuessedFor(now float64) float64 {
	if len(l.unread) == 0 || l.unread[0].origin != guessed {
		return 0
	}
	return now - l.unread[0].at
}

// isInQueue reports whether the consumer is taken to be working towards the unread records. A group without an offset
// here that has been given nothing since we started may be waiting at the log's end, however far behind it looks.
func (l *Log) isInQueue() bool {
	isNew := !l.committed && len(l.picked) == 0 && (len(l.unread) == 0 || l.unread[len(l.unread)-1].origin == guessed)
	return !l.stuck && !isNew
}

// noteOvertaking finds a partition that its consumer has stopped committing while it goes on with others.
// Newest is when the latest record was released that the consumer has just committed, on any partition.
//
// Being passed over once is normal: Java's consumer works through one partition's fetched records before
// the next's. But it finishes a fetch before it starts on a later one. So a partition is stuck only if,
// after it was passed over, the consumer commits a record that it can't have had at that time.
func (l *Log) noteOvertaking(now, newest, margin float64) {
	switch {
	case len(l.unread) == 0 || l.advanced || l.unread[0].at+margin > newest:
	case l.overtakenAt == 0:
		l.overtakenAt = now
	case newest > l.overtakenAt+margin:
		l.stuck = true
	}
}
