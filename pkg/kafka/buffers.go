package kafka

import (
	"bytes"
	"slices"
	"sync"
)

// A bufferPool lends memory. Only large uses share it: if small ones took the large buffers too,
// there would come to be one of those for each call that is under way.
type bufferPool struct{ large sync.Pool }

const largeBuffer = 128 << 10

// get returns an empty buffer with room for so many bytes.
func (p *bufferPool) get(size int) *[]byte {
	var buffer *[]byte
	if size >= largeBuffer {
		buffer, _ = p.large.Get().(*[]byte)
	}
	if buffer == nil {
		buffer = new([]byte)
	}
	*buffer = slices.Grow((*buffer)[:0], size)
	return buffer
}

func (p *bufferPool) put(buffer *[]byte) {
	if cap(*buffer) >= largeBuffer {
		p.large.Put(buffer)
	}
}

// A backlog is fetched at hundreds of megabytes a second. New memory for all of that would keep the garbage collector
// busier than the records keep the service, so the large stretches reuse theirs. A stretch may wait for long, and
// shouldn't hold much more than it needs, so there is a pool for each multiple of bufferStep.
const bufferStep = 256 << 10

var stretchBuffers [4<<20/bufferStep + 1]bufferPool

// An AnswerMemory is where one large answer after another lies, until its partitions' parts have been copied out.
// The zero value is usable.
type AnswerMemory struct{ buffer []byte }

// A larger answer is one huge batch, which isn't worth keeping memory for, and shouldn't be there twice.
const largestLentAnswer = 12 << 20

// An answerPlace is where one answer lies.
type answerPlace struct {
	lent  []byte // nil if it has memory of its own
	bytes int
}

// reserver returns what an exchange calls before it reads the answer, which may be nil.
func (a *answerPlace) reserver(req FetchRequest) func(int) ([]byte, error) {
	if req.Memory == nil {
		return nil
	}
	return func(bytes int) (_ []byte, err error) {
		if req.Reserve != nil {
			err = req.Reserve(bytes)
		}
		// It stays taken if the fetch fails, since the socket may still write there. A small answer lets it go.
		buffer := req.Memory.buffer
		if req.Memory.buffer = nil; err == nil && bytes >= largeBuffer && bytes <= largestLentAnswer {
			a.lent = slices.Grow(buffer[:0], bytes)[:bytes]
		}
		return a.lent, err
	}
}

// keep returns a partition's part of an answer in memory that the stretch holds until Recycle. The part is copied,
// so that it doesn't keep the whole answer in memory, unless the answer has little else and memory of its own.
func (f *Fetched) keep(data []byte, answer *answerPlace) []byte {
	if answer.lent == nil && len(data) >= answer.bytes-answer.bytes/8 {
		return data
	}
	class := (len(data) - 1) / bufferStep
	if class == 0 || class >= len(stretchBuffers) {
		return bytes.Clone(data)
	}
	f.buffer = stretchBuffers[class].get((class + 1) * bufferStep)
	return append(*f.buffer, data...)
}

// Recycle lets a later fetch have the memory. No batch or record of this stretch, or of its parts, may be used again.
func (f *Fetched) Recycle() {
	if f.buffer != nil {
		stretchBuffers[cap(*f.buffer)/bufferStep-1].put(f.buffer)
		f.buffer = nil
	}
}
