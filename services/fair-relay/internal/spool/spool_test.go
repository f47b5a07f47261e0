package spool_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/pkg/stream"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/spool"
)

func TestEveryRecordComesOutOnceAndInOrderWhateverHappensToTheDisk(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			b, rng := newLimitedBench(t, int64(seed%2)<<20), rand.New(rand.NewPCG(seed, 0))
			flush := func() {
				if err := b.Flush(); err != nil {
					require.ErrorIs(t, err, spool.ErrFull)
				}
			}
			var end int64
			old := map[string][]byte{}
			for range 150 {
				switch files, step := b.files(), rng.IntN(20); {
				case step < 5:
					end += rng.Int64N(400)
					b.readTo(b.next + rng.Int64N(end-b.next+1))
				case step < 8:
					flush()
				case step == 8 && seed%4 > 0:
					b.save()
				case step == 9:
					b.compact()
				case step < 14:
					b.release(producers[rng.IntN(4)], rng.IntN(150), rng.IntN(200), func() {
						b.readTo(min(end, b.next+20))
						if rng.IntN(3) == 0 {
							flush()
						}
					})
					require.NoError(t, b.Sweep())
				case step == 14:
					b.open()
				case step == 15:
					for path, data := range old {
						require.NoError(t, os.WriteFile(path, data, 0o600))
					}
					b.open()
				case len(files) > 0:
					path := files[rng.IntN(len(files))]
					if step == 17 {
						require.NoError(t, os.Remove(path))
						continue
					}
					b.edit(path, func(data []byte) []byte {
						old[path] = slices.Clone(data)
						if len(data) == 0 {
							return data
						}
						if at := rng.IntN(len(data)); step == 16 {
							data = data[:at]
						} else {
							data[at] ^= 1 << rng.IntN(8)
						}
						return data
					})
				}
			}
			b.drain(end)
		})
	}
}

func TestRecordsThatLeaveAtOnceNeverTouchTheDisk(t *testing.T) {
	b := newBench(t)
	for end := int64(100); end < 20_000; end += 100 {
		b.readTo(end)
		require.False(t, b.Crowded() || b.Stale(time.UnixMilli(1000+end)))
		for _, name := range producers {
			b.release(name, 100, 100, func() {})
		}
	}
	assert.Empty(t, b.files())
	b.readTo(20_000)
	assert.True(t, b.Stale(time.UnixMilli(1000+30_000)))
}

func TestProducersThatTakeTurnsOverManySegmentsOpenEachOnce(t *testing.T) {
	const segments = 60
	b := newBench(t)
	for range segments {
		b.storeTo(b.next + 40)
		b.open() // which starts a new segment
	}
	require.Len(t, b.files(), segments)
	before := b.disk.opened.Load()
	for _, name := range producers {
		b.release(name, int(b.next), int(b.next), func() {})
	}
	assert.Zero(t, b.Len())
	assert.LessOrEqual(t, b.disk.opened.Load()-before, int64(segments))
}

func TestAReopenedSpoolNeedsNothingFromTheSource(t *testing.T) {
	b := newBench(t)
	b.storeTo(1000)
	b.readTo(2000)
	b.release("a", 700, 700, func() {})
	require.NoError(t, b.Close())
	b.start = 2000
	b.open()
	assert.Equal(t, int64(1300), b.Usage().Records)
	assert.Empty(t, b.found.Missing)
	b.drain(2000)
}

func TestTheWaitingKeysComeBackFromASnapshotThatIsNotFetched(t *testing.T) {
	b := newBench(t)
	b.storeTo(1000)
	b.release("a", 1000, 1000, func() {})
	b.save()
	for _, path := range b.files() {
		require.NoError(t, os.Remove(path))
	}
	b.start = 1000
	b.open()
	require.Empty(t, b.files())

	assert.Greater(t, b.keyed(), 400)
	assert.EqualValues(t, b.Len(), b.keyed())
}

func TestALeftoverThatSomeoneDeletesNoLongerCountsTowardsTheLimit(t *testing.T) {
	b := newBench(t)
	b.storeTo(1000)
	require.NoError(t, b.Close())
	used := func() int64 {
		_, err := b.store.Leftovers(b.id.Pipeline, b.id.SourceID)
		require.NoError(t, err)
		bytes, _ := b.store.Usage()
		return bytes
	}
	assert.Equal(t, b.Usage().DiskBytes, used())
	require.NoError(t, os.RemoveAll(filepath.Dir(b.files()[0])))
	assert.Zero(t, used())
}

func TestWhatNeitherHasIsReportedMissing(t *testing.T) {
	b := newBench(t)
	b.storeTo(100)
	lost := b.files()
	b.open()
	b.storeTo(200)
	require.NoError(t, os.Remove(lost[0]))
	b.start = 250
	b.open()
	assert.Equal(t, []stream.Span{{From: 0, To: 100}, {From: 200, To: 250}}, b.found.Missing)
	assert.Equal(t, int64(100), b.Usage().Records)
}

func TestCopiesAfterAHoleAreKeptUntilTheyHaveBeenReadAgain(t *testing.T) {
	b := newBench(t)
	b.storeTo(100)
	lost := b.files()
	b.open()
	b.storeTo(200)
	require.NoError(t, os.Remove(lost[0]))
	b.open()
	assert.Zero(t, b.found.Resume)
	b.storeTo(120)
	require.NoError(t, b.Close())

	b.start = 200 // retention came first
	b.open()
	assert.Empty(t, b.found.Missing)
	b.drain(200)
}

func TestBlocksSortedAnotherWayServeOnlyWhatTheSourceLacks(t *testing.T) {
	b := newBench(t)
	b.storeTo(100)
	b.id.Sorting, b.start = "by header", 40
	b.open()
	assert.Equal(t, int64(40), b.found.Resume)
	assert.Equal(t, int64(40), b.Usage().Records)
	b.drain(100)
}

func TestAFailedWriteLosesNothing(t *testing.T) {
	b := newBench(t)
	obstacle := filepath.Join(b.dir, "pipe")
	require.NoError(t, os.WriteFile(obstacle, nil, 0o600))
	b.readTo(500)
	require.Error(t, b.Flush())
	assert.Zero(t, b.CopiedTo())
	assert.True(t, b.release("a", 50, 50, func() {}))

	require.NoError(t, os.Remove(obstacle))
	require.NoError(t, b.Flush())
	assert.Equal(t, int64(500), b.CopiedTo())
	b.drain(500)
}

// fill appends records of a kilobyte, of which every hundredth is the slow producer's, and flushes when it is time.
func (b *bench) fill(records int, whenFull func()) {
	for _, name := range []string{"fat", "slow"} {
		if b.queues[name] == nil {
			b.queues[name] = &spool.Queue{Name: name}
		}
	}
	for range records {
		name := "fat"
		if b.next%100 == 0 {
			name = "slow"
		}
		b.Append(b.queues[name], &stream.Record{Offset: b.next, Value: make([]byte, 1000)}, 0, 0)
		b.next++
		b.Reached(b.next)
		if b.Ripe() && b.Flush() != nil {
			whenFull()
		}
	}
}

// empty takes all of a producer's records, and returns their offsets.
func (b *bench) empty(name string, each func()) (offsets []int64) {
	for q := b.queues[name]; q.Len() > 0; {
		entry, err := b.Take(q)
		if _, away := errors.AsType[spool.SegmentNotLocalError](err); !away {
			require.NoError(b, err)
			offsets = append(offsets, entry.Offset)
			b.settled.Add(stream.Span{From: entry.Offset, To: entry.Offset + 1})
			b.Finish(q, 1)
			b.Recycle()
		}
		b.fetch()
		each()
	}
	return offsets
}

func (b *bench) diskBytes() (n int64) {
	for _, path := range b.files() {
		info, err := os.Stat(path)
		require.NoError(b, err)
		n += info.Size()
	}
	return n
}

func TestASlowProducerDoesNotPinEveryonesSegments(t *testing.T) {
	const limit, segment = 32 << 20, 1 << 20
	b := newLimitedBench(t, limit)
	b.fill(20_000, func() { t.Fatal("full") })
	b.empty("fat", func() {})
	require.Greater(t, b.diskBytes(), int64(19e6), "the control")

	b.compact()
	require.NoError(t, b.Close())
	assert.Less(t, b.diskBytes(), 2*200*1000+2*int64(segment))
	b.open()
	assert.Len(t, b.empty("slow", func() {}), 200)
}

func TestABacklogMayBeLargerThanTheLimitOnceItIsSaved(t *testing.T) {
	const limit = 4 << 20
	b := newLimitedBench(t, limit)
	b.fill(20_000, b.save)
	require.Greater(t, b.Usage().Bytes, int64(4*limit))

	check := func() {
		if used, _ := b.store.Usage(); used > limit {
			t.Fatalf("%d bytes are in use", used)
		}
	}
	slow := b.empty("slow", check)
	assert.Equal(t, b.Usage().DiskBytes, b.diskBytes())
	assert.Len(t, slow, 200)
	assert.True(t, slices.IsSorted(slow))
	assert.Len(t, b.empty("fat", check), 19_800)
}

func TestARestoreNeedsOnlyTheIndex(t *testing.T) {
	b := newBench(t)
	b.storeTo(1000)
	b.save()
	require.NoError(t, os.Remove(b.files()[0]))
	b.start = 1000
	b.open()
	assert.Equal(t, int64(1000), b.Len())
	assert.Empty(t, b.files())
	b.drain(1000)
}

func TestDamageIsNeitherSavedNorFetched(t *testing.T) {
	b := newBench(t)
	b.storeTo(100)
	transfer := b.Plan().Unsaved[0]
	var damaged []byte
	b.edit(b.files()[0], func(data []byte) []byte {
		damaged = data
		data[len(data)-1]++
		return data
	})
	_, _, err := transfer.Open()
	require.ErrorIs(t, err, storagev1.ErrDamaged)
	require.ErrorIs(t, transfer.Receive(bytes.NewReader(damaged)), storagev1.ErrDamaged)
	require.ErrorIs(t, transfer.Receive(bytes.NewReader(damaged[:100])), storagev1.ErrDamaged)
}

func TestWhatALeftoverIsWorth(t *testing.T) {
	b := newBench(t)
	b.storeTo(100)
	b.save()
	b.storeTo(200)
	leftovers := func() []spool.Leftover {
		all, err := b.store.Leftovers("pipe", "id")
		require.NoError(t, err)
		return all
	}
	require.Empty(t, leftovers(), "it is open")
	require.NoError(t, b.Close())
	leftover := leftovers()[0]

	for _, c := range []struct {
		start, copiedTo int64
		saved           bool
		want            spool.RetentionVerdict
	}{
		{0, 200, false, spool.Nothing},
		{50, 200, false, spool.Everything},
		{100, 200, true, spool.Nothing},
		{150, 200, true, spool.Everything},
		{300, 200, true, spool.Everything}, // the rest was never read
		{300, 300, true, spool.Part},       // the rest is on some other disk
	} {
		input := spool.RecoveryInput{Settled: b.settled, SourceStart: c.start}
		if c.saved {
			input.Snapshot = b.snapshot
		}
		verdict, err := leftover.Verdict(input, c.copiedTo)
		require.NoError(t, err)
		assert.Equal(t, c.want, verdict, "%+v", c)
	}

	b.open()
	require.NoError(t, leftover.Remove())
	assert.Len(t, b.files(), 2, "it is open again")
	require.NoError(t, b.Close())
	require.NoError(t, leftover.Remove())
	used, _ := b.store.Usage()
	assert.Zero(t, used)
	assert.Empty(t, leftovers())
}
