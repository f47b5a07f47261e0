// Package intake reads all of a replica's source partitions with one fetch at a time for each broker,
// in bounded memory.
//
// Memory is taken in two steps. A fetch's answer is read off the socket only when there is room for it as it is on the
// wire. It is then decompressed a few batches at a time, as the partition's reader asks for records.
package intake

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/fairway/fairway/pkg/kafka"
)

// decompressors is how many partitions may decompress at once. A batch's size is known only afterwards,
// so each of them may hold one batch beyond the budget.
const decompressors = 2

// Kafka is what an Intake needs of a cluster. It must be safe to share. The methods are those of kafka.Client.
type Kafka interface {
	Nearest(ctx context.Context, topic kafka.Topic, index int32) (address string, err error)
	FetchFrom(address string, req kafka.FetchRequest) (answers []kafka.Fetched, throttled time.Duration)
}

// Connect returns a real cluster. Fetches wait at the broker, so they need a client that does nothing else.
func Connect(fetching, shared *kafka.Client) Kafka {
	return connected{Client: fetching, shared: shared}
}

type connected struct {
	*kafka.Client
	shared *kafka.Client
}

func (c connected) Nearest(ctx context.Context, topic kafka.Topic, index int32) (string, error) {
	return c.shared.WithContext(ctx).Nearest(topic, index)
}

// Config is what an Intake is made from.
type Config struct {
	Kafka Kafka
	// FetchedBytes is the memory for answers as they come from the brokers, and DecodedBytes for their records.
	// They are apart so that neither step can take all of it and then wait for the other.
	FetchedBytes, DecodedBytes int
	// Throttled is called, from any goroutine, when a broker tells us to wait because of a quota.
	Throttled func(time.Duration)
}

// An Intake is one replica's reading. It is safe to share.
type Intake struct {
	Config
	lifetime         context.Context
	fetched, decoded *budget
	decompressing    *semaphore.Weighted
	receiving        atomic.Int32 // feeds that wait for an answer

	mu       sync.Mutex // also guards the fetchers and their subscriptions
	fetchers map[string]*fetcher
}

// New returns an Intake that works until ctx ends.
func New(ctx context.Context, config Config) *Intake {
	return &Intake{
		Config: config, lifetime: ctx, fetched: newBudget(config.FetchedBytes), decoded: newBudget(config.DecodedBytes),
		decompressing: semaphore.NewWeighted(decompressors), fetchers: map[string]*fetcher{},
	}
}

// IsShortOfMemory reports whether any feed is waiting for memory. A fetch that only reads ahead doesn't count.
func (in *Intake) IsShortOfMemory() bool {
	return in.fetched.waiting.Load() > 0 && in.receiving.Load() > 0 || in.decoded.waiting.Load() > 0
}

// A budget is bytes that are taken and given back, first come, first served.
type budget struct {
	size    int
	free    *semaphore.Weighted
	waiting atomic.Int32
}

func newBudget(size int) *budget {
	return &budget{size: size, free: semaphore.NewWeighted(int64(size))}
}

// take returns how much it has taken, which is to be given back. Something larger than half of the budget counts as
// half: it has to be read at some time, and shouldn't have to wait until nothing else is held.
func (b *budget) take(ctx context.Context, bytes int) (int, error) {
	bytes = min(bytes, b.size/2)
	if b.free.TryAcquire(int64(bytes)) {
		return bytes, nil
	}
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	if err := b.free.Acquire(ctx, int64(bytes)); err != nil {
		return 0, err
	}
	return bytes, nil
}

func (b *budget) give(bytes int) {
	if bytes > 0 {
		b.free.Release(int64(bytes))
	}
}
