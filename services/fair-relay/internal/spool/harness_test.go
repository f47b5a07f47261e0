package spool_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/pkg/disk"
	"github.com/fairway/fairway/pkg/runtime/ledger"
	"github.com/fairway/fairway/pkg/stream"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/keyorder"
	"github.com/fairway/fairway/services/fair-relay/internal/spool"
)

// record makes the source's record at an offset. Its key is its producer.
func record(offset int64) stream.Record {
	rng := rand.New(rand.NewPCG(uint64(offset), 0))
	r := stream.Record{Offset: offset, Timestamp: offset - 1, Key: []byte{"aaaabbc\xff"[rng.IntN(8)]}}
	switch rng.IntN(40) {
	case 0:
	case 1:
		r.Value, r.Headers = []byte{}, []*stream.Header{{Key: []byte{}}, {Key: []byte("h"), Value: []byte{}}}
	case 2:
		r.Value = slices.Repeat([]byte{byte(offset)}, 1000+rng.IntN(20_000))
	default:
		r.Value = fmt.Append(nil, "value ", offset)
	}
	return r
}

// A countingDisk counts the files that are opened.
type countingDisk struct {
	disk.FS
	opened atomic.Int64
}

func (d *countingDisk) OpenFile(path string, flag int) (disk.File, error) {
	d.opened.Add(1)
	return d.FS.OpenFile(path, flag)
}

// A bench is a spool with a source and a ledger around it, as the relay has.
type bench struct {
	testing.TB
	dir   string
	disk  *countingDisk
	store *spool.Store
	id    spool.Identity
	*spool.Spool
	found   spool.Recovery
	queues  map[string]*spool.Queue
	visited []spool.Waiting // when it was last opened

	settled     *ledger.Set
	start, next int64 // the source's start, and intake's place
	last        map[string]int64

	snapshot []spool.Saved
	objects  map[string][]byte
}

func newBench(tb testing.TB) *bench { return newLimitedBench(tb, 0) }

func newLimitedBench(tb testing.TB, maxBytes int64) *bench {
	b := &bench{
		TB: tb, dir: tb.TempDir(), disk: &countingDisk{FS: disk.Local},
		id:      spool.Identity{Pipeline: "pipe", SourceID: "id", Partition: 3, Sorting: "by key"},
		settled: ledger.NewSet(0), last: map[string]int64{}, objects: map[string][]byte{},
	}
	var err error
	b.store, err = spool.OpenStoreOn(b.disk, b.dir, maxBytes)
	require.NoError(b, err)
	tb.Cleanup(func() { require.NoError(b, b.store.Close()) })
	b.open()
	return b
}

func (b *bench) input() spool.RecoveryInput {
	return spool.RecoveryInput{
		Settled: b.settled.Clone(), SourceStart: b.start, Snapshot: b.snapshot, Keyed: true,
	}
}

// save adds the unsaved segments to the snapshot.
func (b *bench) save() {
	for _, t := range b.Plan().Unsaved {
		f, index, err := t.Open()
		if err != nil {
			b.open()
			return
		}
		b.objects[t.Name], err = io.ReadAll(io.NewSectionReader(f, 0, t.Size))
		require.NoError(b, errors.Join(err, f.Close()))
		b.snapshot = append(b.snapshot, spool.Saved{
			Name: t.Name, Size: t.Size, Index: func() (*storagev1.SegmentIndex, error) { return index, nil },
		})
		b.Saved([]string{t.Name})
	}
}

func (b *bench) fetch() {
	for t, due := b.NextFetch(); due; t, due = b.NextFetch() {
		require.NoError(b, t.Receive(bytes.NewReader(b.objects[t.Name])))
		b.Fetched(t.Name, nil)
	}
}

func (b *bench) compact() {
	for more := true; more; {
		var err error
		if more, err = b.Compact(func(name []byte) *spool.Queue { return b.queues[string(name)] }); err != nil {
			b.open()
		}
	}
}

// open opens the spool without closing the last, as after a crash.
func (b *bench) open() {
	var err error
	input := b.input()
	b.visited, input.Visit = nil, func(record spool.Waiting) { b.visited = append(b.visited, record) }
	b.Spool, b.found, err = b.store.Open(b.id, input)
	require.NoError(b, err)
	b.queues, b.next = map[string]*spool.Queue{}, b.found.Resume
	for _, q := range b.found.Queues {
		b.queues[q.Name] = q
	}
	b.checkVisited()
}

// checkVisited wants each waiting record to have been told of once, in order, with its place and its key.
func (b *bench) checkVisited() {
	require.Len(b, b.visited, int(b.Len()))
	positions, last := map[*spool.Queue]int{}, int64(-1)
	for _, seen := range b.visited {
		if seen.Offset <= last || b.settled.Contains(seen.Offset) || seen.Position != positions[seen.Queue] ||
			seen.Key != 0 && seen.Key != keyorder.Of([]byte(seen.Queue.Name)) {
			require.Fail(b, "a wrong record was visited", "%+v after offset %d", seen, last)
		}
		positions[seen.Queue]++
		last = seen.Offset
	}
}

// keyed counts the visited records that had fingerprints.
func (b *bench) keyed() int {
	return len(slices.DeleteFunc(slices.Clone(b.visited), func(seen spool.Waiting) bool { return seen.Key == 0 }))
}

func (b *bench) readTo(end int64) {
	for ; b.next < end; b.next++ {
		if r := record(b.next); !b.settled.Contains(b.next) {
			if b.queues[string(r.Key)] == nil {
				b.queues[string(r.Key)] = &spool.Queue{Name: string(r.Key)}
			}
			b.Append(b.queues[string(r.Key)], &r, 1000+b.next, keyorder.Of(r.Key))
		}
	}
	b.Reached(b.next)
}

func (b *bench) storeTo(end int64) {
	b.readTo(end)
	require.NoError(b, b.Flush())
}

// release takes up to n of a producer's records and settles up to keep of them, checking each.
// It reports false if it met damage, and then opens the spool again.
func (b *bench) release(name string, n, keep int, meanwhile func()) bool {
	q := b.queues[name]
	if q == nil {
		return true
	}
	var taken []spool.Entry
	for range min(n, q.Len()) {
		entry, err := b.Take(q)
		if _, away := errors.AsType[spool.SegmentNotLocalError](err); away {
			b.fetch()
			entry, err = b.Take(q)
		}
		if err != nil {
			b.open()
			return false
		}
		taken = append(taken, entry)
	}
	meanwhile()
	taken = taken[:min(keep, len(taken))]
	for _, entry := range taken {
		want := spool.Entry{Record: record(entry.Offset), ReadAt: 1000 + entry.Offset}
		require.Equal(b, want, entry)
		require.False(b, b.settled.Contains(entry.Offset), "offset %d is repeated", entry.Offset)
		require.GreaterOrEqual(b, entry.Offset, b.last[name], "out of order")
		b.last[name] = entry.Offset
		b.settled.Add(stream.Span{From: entry.Offset, To: entry.Offset + 1})
	}
	b.Finish(q, len(taken))
	b.Recycle()
	return true
}

var producers = []string{"a", "b", "c", "\xff"}

// drain releases everything below end, and wants the disk empty afterwards.
func (b *bench) drain(end int64) {
	for sound := false; !sound; {
		b.readTo(end)
		sound = !slices.ContainsFunc(producers, func(name string) bool { return !b.release(name, 1e9, 1e9, func() {}) })
	}
	require.Equal(b, end, b.settled.Low())
	require.NoError(b, b.Close())
	require.Equal(b, spool.Usage{}, b.Usage())
	require.Empty(b, b.files())
}

func (b *bench) files() []string {
	files, err := filepath.Glob(filepath.Join(b.dir, "pipe", "id", "3", "*"))
	require.NoError(b, err)
	return files
}

func (b *bench) edit(path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	require.NoError(b, err)
	require.NoError(b, os.WriteFile(path, change(data), 0o600))
}
