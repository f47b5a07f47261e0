package spool

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/fairway/fairway/pkg/disk"
)

const segmentSuffix = ".seg"

// Where many producers write at once, one producer's turn reads a little of every segment, and opening a file costs
// three times as much as that read. So the spools share enough open files for 64 GiB, and each can count on a few.
const (
	sharedOpenFiles = 4096
	ownOpenFiles    = 8
)

// A segment is a file of blocks, on the disk, in the snapshot, or both. Only the owner that created it appends to it.
type segment struct {
	name            string
	size, headBytes int64
	blocks          []uint32 // that have waiting records
	live            int64    // bytes of those records

	local, saved bool
	fetching     bool
	readAt       time.Time // or when it was fetched
	unread       bool      // since it was fetched for a queue that waits for it
	retryAt      time.Time // after a failed fetch

	// A file without waiting records is still kept while it has copies of some that are being read
	// from the source again, below spareTo, and while those that were moved out of it aren't synced.
	spareTo  int64
	unsynced atomic.Int32

	erasure erasure
}

func (seg *segment) removeBlock(id uint32) {
	seg.blocks = slices.DeleteFunc(seg.blocks, func(other uint32) bool { return other == id })
}

// files are a spool's segments.
type files struct {
	store    *Store
	dir      string
	segments []*segment
	bytes    int64 // on the disk

	active  *segment
	writer  disk.File
	readers map[*segment]disk.File
	syncing sync.WaitGroup
}

func (fl *files) path(seg *segment) string { return filepath.Join(fl.dir, seg.name) }

func (fl *files) grow(bytes int64) {
	fl.bytes += bytes
	fl.store.account(fl.dir, fl.bytes)
}

// append writes a block, and returns where.
func (fl *files) append(block []byte) (_ *segment, at int64, err error) {
	defer func() { fl.store.noteError(err) }()
	if fl.active == nil {
		if err := fl.create(); err != nil {
			return nil, 0, err
		}
	}
	seg, at := fl.active, fl.active.size
	if _, err := fl.writer.WriteAt(block, at); err != nil {
		_ = fl.writer.Truncate(at) // gives the space back; a torn end would do no harm
		fl.seal()
		return nil, 0, err
	}
	fl.grow(int64(len(block)))
	seg.size += int64(len(block))
	if seg.size >= fl.store.segmentSize() {
		fl.seal()
	}
	return seg, at, nil
}

func (fl *files) create() error {
	if err := fl.store.disk.MkdirAll(fl.dir); err != nil {
		return err
	}
	name, err := uuid.NewV7() // sorts by time, and is unique among replicas
	if err != nil {
		return err
	}
	seg := &segment{name: name.String() + segmentSuffix, local: true}
	if fl.writer, err = fl.store.disk.OpenFile(fl.path(seg), os.O_WRONLY|os.O_CREATE|os.O_EXCL); err != nil {
		return err
	}
	fl.active, fl.segments = seg, append(fl.segments, seg)
	return nil
}

func (fl *files) seal() {
	if fl.active != nil {
		_ = fl.writer.Close() // the checksums catch what this might report
		fl.active, fl.writer = nil, nil
	}
}

func (fl *files) reader(seg *segment) (disk.File, error) {
	if f := fl.readers[seg]; f != nil {
		return f, nil
	}
	for other := range fl.readers { // a map's order is random, which makes a fair victim
		if len(fl.readers) < ownOpenFiles || fl.store.readers.Load() < sharedOpenFiles {
			break
		}
		fl.closeReader(other)
	}
	f, err := fl.store.disk.OpenFile(fl.path(seg), os.O_RDONLY)
	if err == nil {
		fl.readers[seg] = f
		fl.store.readers.Add(1)
	}
	return f, err
}

func (fl *files) closeReader(seg *segment) {
	if f := fl.readers[seg]; f != nil {
		_ = f.Close()
		delete(fl.readers, seg)
		fl.store.readers.Add(-1)
	}
}

// remove deletes a segment's file, if it has one.
func (fl *files) remove(seg *segment) error {
	if !seg.local {
		return nil
	}
	if seg == fl.active {
		fl.seal()
	}
	fl.closeReader(seg)
	if err := fl.store.disk.Remove(fl.path(seg)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	seg.local = false
	fl.grow(-seg.size)
	return nil
}

func (fl *files) sweep(copiedTo int64) (errs error) {
	fl.segments = slices.DeleteFunc(fl.segments, func(seg *segment) bool {
		if len(seg.blocks) > 0 || seg.fetching || seg.local && (seg.spareTo > copiedTo || seg.unsynced.Load() > 0) {
			return false
		}
		errs = errors.Join(errs, fl.remove(seg))
		return !seg.local
	})
	return errs
}

func (fl *files) close() {
	fl.seal()
	for seg := range fl.readers {
		fl.closeReader(seg)
	}
}
