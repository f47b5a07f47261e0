package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/fairway/fairway/pkg/disk"
)

const (
	// The open spools share this much memory for fresh pages, within these bounds for each.
	sharedBuffer = 16 << 20
	minBuffer    = 256 << 10
	maxBuffer    = 4 << 20

	// A segment takes no more blocks once it has this many bytes; fewer, if the limit is small.
	segmentBytes = 16 << 20
	// No segment is larger than this, even with the largest batch that Kafka can send.
	maxSegmentBytes = 1 << 30

	// Once the disk has been full, what was in use then counts as the limit for this long.
	fullFor = 10 * time.Second
)

// These shares of the limit set what happens as it nears.
const (
	saveShare   = 0.5   // snapshots come early
	cacheShare  = 0.75  // saved segments that aren't being read leave the disk
	intakeShare = 0.875 // intake pauses; the rest is for fetching and compacting, which make room
)

// A Store is the folder that holds a process's spools, within one limit on their size. It is safe to share.
type Store struct {
	disk     disk.FS
	dir      string
	lock     io.Closer
	maxBytes int64
	damaged  sync.Map // of blockID: blocks to pass over when a spool is opened again
	// largeRecords is the memory for the large records that have been taken.
	largeRecords *semaphore.Weighted
	readers      atomic.Int32 // files that the spools have open for reading

	mu     sync.Mutex
	open   map[string]bool  // by folder
	sizes  map[string]int64 // by folder
	used   int64
	full   int64
	fullAt time.Time
}

type blockID struct {
	path string
	at   int64
}

// OpenStore is OpenStoreOn the local disk.
func OpenStore(dir string, maxBytes int64) (*Store, error) {
	return OpenStoreOn(disk.Local, dir, maxBytes)
}

// OpenStoreOn creates the folder if need be, and locks it against other processes.
// Without a maxBytes, the limit is four fifths of the space that the spools could have now.
func OpenStoreOn(volume disk.FS, dir string, maxBytes int64) (*Store, error) {
	if err := volume.MkdirAll(dir); err != nil {
		return nil, err
	}
	lock, err := volume.TryLock(filepath.Join(dir, "lock"))
	if err != nil {
		return nil, err
	} else if lock == nil {
		return nil, fmt.Errorf("another process is using %s; each replica needs a folder of its own", dir)
	}
	st := &Store{
		disk: volume, dir: filepath.Clean(dir), lock: lock,
		maxBytes: maxBytes, open: map[string]bool{}, sizes: map[string]int64{},
		largeRecords: semaphore.NewWeighted(largeRecordsBytes),
	}
	if err := st.measure(); err != nil {
		return nil, errors.Join(err, st.Close())
	}
	return st, nil
}

func (st *Store) measure() error {
	files := st.disk.DirFS(st.dir)
	names, err := fs.Glob(files, "*/*/*/*"+segmentSuffix)
	for _, name := range names {
		if info, err := fs.Stat(files, name); err == nil {
			folder := filepath.Dir(filepath.Join(st.dir, name))
			st.account(folder, st.sizes[folder]+info.Size())
		}
	}
	if err == nil && st.maxBytes == 0 {
		var volume syscall.Statfs_t
		err = syscall.Statfs(st.dir, &volume)
		st.maxBytes = max(MinBytes, (int64(volume.Bavail*uint64(volume.Bsize))+st.used)/5*4)
	}
	return err
}

// MinBytes is the smallest limit.
const MinBytes = 16 << 20

// Close unlocks the folder.
func (st *Store) Close() error { return st.lock.Close() }

// Usage returns the size of all segment files, those of partitions that have moved away too, and its limit.
func (st *Store) Usage() (used, limit int64) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if time.Since(st.fullAt) < fullFor {
		return st.used, min(st.maxBytes, st.full)
	}
	return st.used, st.maxBytes
}

// fits reports whether n more bytes stay within a share of the limit.
func (st *Store) fits(n int64, share float64) bool {
	used, limit := st.Usage()
	return float64(used+n) <= share*float64(limit)
}

func (st *Store) account(folder string, size int64) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.used += size - st.sizes[folder]
	if st.sizes[folder] = size; size == 0 {
		delete(st.sizes, folder)
	}
}

// noteError lowers the limit for a while if err says that the disk is full.
func (st *Store) noteError(err error) {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		st.mu.Lock()
		defer st.mu.Unlock()
		st.full, st.fullAt = st.used, time.Now()
	}
}

func (st *Store) folder(id Identity) string {
	return filepath.Join(st.dir, id.Pipeline, id.SourceID, strconv.Itoa(int(id.Partition)))
}

func (st *Store) acquire(folder string) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.open[folder] = true
}

func (st *Store) release(folder string) {
	st.mu.Lock()
	defer st.mu.Unlock()
	delete(st.open, folder)
}

func (st *Store) spools() int64 {
	st.mu.Lock()
	defer st.mu.Unlock()
	return int64(max(len(st.open), 1))
}

// segmentSize keeps segments small beside the limit, so that every spool can have a few on disk at once.
func (st *Store) segmentSize() int64 {
	return max(minBuffer, min(segmentBytes, st.maxBytes/32/st.spools()))
}

// buffer is how many bytes of fresh pages one spool may hold.
func (st *Store) buffer() int64 {
	return max(minBuffer, min(maxBuffer, sharedBuffer/st.spools(), st.segmentSize()))
}
