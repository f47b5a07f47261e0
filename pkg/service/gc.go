package service

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// gcHeadroom is the least that the heap grows by between collections.
const gcHeadroom = 64 << 20

// tuneGC lets a small heap grow by gcHeadroom and a large one by a quarter. Go's default of doubling
// collects a small heap fifty times a second during a dump, and doubles a large backlog's tables.
// It runs again after each collection, and leaves a user's GOGC alone.
func tuneGC() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(25, min(400, 100*gcHeadroom/(live[0].Value.Uint64()+1)))))
	runtime.AddCleanup(new([32]byte), func(struct{}) { tuneGC() }, struct{}{})
}

// keepWithin has the collector run sooner as the process nears a budget, unless the user has set GOMEMLIMIT.
func keepWithin(budget int64) {
	const outsideTheHeap = 56 << 20 // the program's own pages, and what is allocated while a collection runs
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(budget - outsideTheHeap)
	}
}
