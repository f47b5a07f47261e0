package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/bits-and-blooms/bitset"
	"google.golang.org/protobuf/proto"

	"github.com/fairway/fairway/pkg/stream"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
)

// Format is the version of the records that this build writes, and the newest that it reads.
// Format 2 added claims and releases, and format 3 the consumer groups and whether they have left.
const Format = 3

const (
	headKey     = "head"
	chunkPrefix = "chunk/"
	chunkWords  = ChunkOffsets / 64
	maxOffset   = math.MaxInt64 / 2 // leaves room for arithmetic
	// A transaction stays small even when the mark leaps; the other tombstones follow later.
	maxTombstones = 2000
)

// ErrEmpty means that the ledger has never been written.
var ErrEmpty = errors.New("the ledger is empty")

// Head is what a ledger holds beside its offsets. See storagev1.LedgerHead.
type Head struct {
	SourceID, LedgerID string
	Epoch              uint32
	CopiedTo           int64
	OutputEnd          int64
	ResetID            int64
	State              []byte

	Target, TargetID             string
	LaterSourceID, LaterLedgerID string
	ConsumedTo                   int64
	ConsumersStop                *int64
	LeaderEpochs                 []stream.EpochEnd

	Groups []uint64
	Left   bool
}

// A Ledger is a Set, and the changes that its topic has yet to get.
type Ledger struct {
	Head
	set      *Set
	dirty    map[int64]bool // chunks to write
	stored   map[int64]bool // chunks that the topic has
	stale    []int64        // chunks to tombstone
	releases releases
}

// New returns a ledger in which everything below start is settled.
func New(head Head, start int64) *Ledger {
	return &Ledger{Head: head, set: NewSet(start), dirty: map[int64]bool{}, stored: map[int64]bool{}}
}

// Low is the first offset that isn't settled.
func (l *Ledger) Low() int64 { return l.set.low }

// Contains reports whether an offset is settled.
func (l *Ledger) Contains(offset int64) bool { return l.set.Contains(offset) }

// Settled returns a copy of the set.
func (l *Ledger) Settled() *Set { return l.set.Clone() }

// Settle adds a span to the set.
func (l *Ledger) Settle(span stream.Span) {
	l.set.add(span, func(n int64) { l.dirty[n] = true })
}

// Dirty is the number of chunks that Changes has to look at.
func (l *Ledger) Dirty() int { return len(l.dirty) }

// Rewind unsettles everything from offset on.
func (l *Ledger) Rewind(offset int64) {
	l.beginEpoch()
	l.set.cut(offset)
	l.CopiedTo = min(l.CopiedTo, offset)
}

// Unsettle takes spans out of the set. They may be in any order.
func (l *Ledger) Unsettle(spans []stream.Span) {
	if len(spans) == 0 {
		return
	}
	l.beginEpoch()
	end := l.set.End()
	holes := slices.Concat(spans, l.set.Unsettled(stream.Span{To: end}))
	slices.SortFunc(holes, func(a, b stream.Span) int { return cmp.Compare(a.From, b.From) })
	l.set = NewSet(0)
	var from int64
	for _, hole := range holes {
		l.Settle(stream.Span{From: from, To: min(hole.From, end)})
		from = max(from, hole.To)
	}
	l.Settle(stream.Span{From: from, To: end})
}

// beginEpoch voids the stored chunks, so that one whose tombstone is missed can't settle anything again.
func (l *Ledger) beginEpoch() {
	for n := range l.set.chunks {
		l.dirty[n] = true
	}
	l.Epoch++
}

// Changes returns the records that bring the topic up to date, and takes them as written. The last is the head.
func (l *Ledger) Changes(timestamp int64) ([]stream.Record, error) {
	var records []stream.Record
	var errs error
	put := func(key string, value proto.Message) {
		record := stream.Record{Timestamp: timestamp, Key: []byte(key)}
		if value != nil {
			var err error
			record.Value, err = proto.Marshal(value)
			errs = errors.Join(errs, err)
		}
		records = append(records, record)
	}

	for n := range l.dirty {
		chunk, live := l.set.chunks[n]
		if !live {
			l.stale = append(l.stale, n)
			continue
		}
		value := &storagev1.LedgerChunk{Format: Format, Epoch: l.Epoch}
		if chunk == nil || chunk.All() {
			l.set.chunks[n] = nil
		} else {
			value.Words = chunk.Words()
		}
		put(chunkKey(n), value)
		l.stored[n] = true
	}
	clear(l.dirty)

	for tombstones := 0; len(l.stale) > 0 && tombstones < maxTombstones; l.stale = l.stale[1:] {
		n := l.stale[0]
		if _, live := l.set.chunks[n]; !live && l.stored[n] {
			put(chunkKey(n), nil)
			delete(l.stored, n)
			tombstones++
		}
	}

	misplaced := l.releases.changes(l.OutputEnd, put)
	put(headKey, l.storedHead())
	return records, errors.Join(errs, misplaced)
}

func (l *Ledger) storedHead() *storagev1.LedgerHead {
	head := &storagev1.LedgerHead{
		Format: Format, SourceTopicId: l.SourceID, LedgerTopicId: l.LedgerID, Epoch: l.Epoch,
		Low: l.set.low, CopiedTo: l.CopiedTo, OutputEnd: l.OutputEnd, State: l.State, ResetId: l.ResetID,
		TargetTopic: l.Target, TargetTopicId: l.TargetID,
		LaterSourceTopicId: l.LaterSourceID, LaterLedgerTopicId: l.LaterLedgerID,
		ConsumedTo: l.ConsumedTo, FirstRelease: l.releases.first, ConsumersStop: l.ConsumersStop,
		Groups: l.Groups, Left: l.Left,
	}
	for _, e := range l.LeaderEpochs {
		head.LeaderEpochs = append(head.LeaderEpochs, &storagev1.LeaderEpoch{Epoch: e.Epoch, End: e.End})
	}
	return head
}

func loadHead(stored *storagev1.LedgerHead) Head {
	head := Head{
		SourceID: stored.GetSourceTopicId(), LedgerID: stored.GetLedgerTopicId(), Epoch: stored.GetEpoch(),
		CopiedTo: stored.GetCopiedTo(), OutputEnd: stored.GetOutputEnd(), State: stored.GetState(),
		ResetID: stored.GetResetId(),
		Target:  stored.GetTargetTopic(), TargetID: stored.GetTargetTopicId(),
		LaterSourceID: stored.GetLaterSourceTopicId(), LaterLedgerID: stored.GetLaterLedgerTopicId(),
		ConsumedTo: stored.GetConsumedTo(), ConsumersStop: stored.ConsumersStop,
		Groups: stored.GetGroups(), Left: stored.GetLeft(),
	}
	for _, e := range stored.GetLeaderEpochs() {
		head.LeaderEpochs = append(head.LeaderEpochs, stream.EpochEnd{Epoch: e.GetEpoch(), End: e.GetEnd()})
	}
	return head
}

func chunkKey(n int64) string { return chunkPrefix + strconv.FormatInt(n, 10) }

// A Loader rebuilds a ledger from its topic's committed records.
type Loader struct {
	// Most records are overwritten by later ones, so nothing is decoded until the end.
	latest map[string]*[]byte
	claims map[string][]byte
	headAt int64
}

// Add takes the topic's next record.
func (ld *Loader) Add(r *stream.Record) {
	if ld.AddClaim(r) {
		return
	}
	if string(r.Key) == headKey {
		ld.headAt = r.Offset
	}
	switch value := ld.latest[string(r.Key)]; {
	case r.Value == nil:
		delete(ld.latest, string(r.Key))
	case value != nil:
		*value = append((*value)[:0], r.Value...)
	default:
		if ld.latest == nil {
			ld.latest = map[string]*[]byte{}
		}
		ld.latest[string(r.Key)] = new(append([]byte{}, r.Value...))
	}
}

// HeadOffset returns where in the topic the last head is. Every transaction writes a head, so that tells them apart.
func (ld *Loader) HeadOffset() (offset int64, found bool) {
	return ld.headAt, ld.latest[headKey] != nil
}

// Ledger returns the ledger, or ErrEmpty.
func (ld *Loader) Ledger() (*Ledger, error) {
	if len(ld.latest) == 0 {
		return nil, ErrEmpty
	}
	if ld.latest[headKey] == nil {
		return nil, errors.New("it has records but no head")
	}
	var head storagev1.LedgerHead
	if err := decode(headKey, *ld.latest[headKey], &head); err != nil {
		return nil, err
	}
	if head.GetLow() < 0 || head.GetLow() > maxOffset {
		return nil, fmt.Errorf("its head has the impossible offset %d", head.GetLow())
	}
	l := New(loadHead(&head), head.GetLow())
	l.releases.first = head.GetFirstRelease()
	for key, value := range ld.latest {
		var err error
		switch {
		case strings.HasPrefix(key, releasePrefix):
			err = l.releases.load(key, *value)
		case key != headKey:
			err = l.loadChunk(key, *value)
		}
		if err != nil {
			return nil, err
		}
	}
	l.releases.sort()
	return l, nil
}

func (l *Ledger) loadChunk(key string, value []byte) error {
	var chunk storagev1.LedgerChunk
	if err := decode(key, value, &chunk); err != nil {
		return err
	}
	n, err := strconv.ParseInt(strings.TrimPrefix(key, chunkPrefix), 10, 64)
	words := chunk.GetWords()
	if err != nil || key != chunkKey(n) || n < 0 || n > maxOffset/ChunkOffsets ||
		len(words) != 0 && len(words) != chunkWords {
		return fmt.Errorf("its record %.40q is no chunk", key)
	}
	l.stored[n] = true
	switch {
	case chunk.GetEpoch() != l.Epoch || n < l.set.low/ChunkOffsets:
		l.stale = append(l.stale, n)
	case len(words) == 0:
		l.set.chunks[n] = nil
	default:
		l.set.chunks[n] = bitset.From(words)
	}
	return nil
}

func decode(key string, value []byte, into proto.Message) error {
	if err := storagev1.Unmarshal(value, Format, into); err != nil {
		return fmt.Errorf("its record %.40q: %w", key, err)
	}
	return nil
}
