package preview

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/recordbatch"
	"github.com/fairway/fairway/pkg/stream"
)

const (
	// The partitions share this much for a fetch each, within the next two bounds.
	sharedFetchBytes, leastFetchBytes, mostFetchBytes = 24 << 20, 64 << 10, 2 << 20
	decodedAtOnce                                     = 1024
	// An outage of Kafka is waited out for this long.
	patience = time.Minute
)

// A record is all that is kept of one.
type record struct {
	at       float64
	offset   int64
	producer *producer
	bytes    int
}

// A source is a topic's records. Tests have another.
type source interface {
	// read appends the first records of a span, and returns the offset at which to go on. It is safe to share.
	read(ctx context.Context, partition int, span stream.Span, to []record) (_ []record, next int64, _ error)
	offsetsAt(at float64) ([]int64, error)
}

// A kafkaSource reads with a few fetchers, so its memory doesn't depend on how far apart the partitions are.
type kafkaSource struct {
	*topic
	nameOf   extract.Func
	fetchers chan *fetcher
}

type fetcher struct {
	client  *kafka.Client
	memory  kafka.AnswerMemory
	decoder recordbatch.Decoder
	names   *nameCache
}

func (t *topic) open(ctx context.Context) *kafkaSource {
	s := &kafkaSource{
		topic: t, nameOf: t.producer.Func(t.schemas), fetchers: make(chan *fetcher, min(runtime.GOMAXPROCS(0)+1, 8)),
	}
	all := newNames(t.rules)
	for range cap(s.fetchers) {
		s.fetchers <- &fetcher{client: t.cluster.Client(ctx), names: all.newCache()}
	}
	return s
}

func (s *kafkaSource) close() {
	for range cap(s.fetchers) {
		(<-s.fetchers).client.Close()
	}
}

func (s *kafkaSource) read(ctx context.Context, partition int, span stream.Span, to []record) ([]record, int64, error) {
	f := <-s.fetchers
	defer func() { s.fetchers <- f }()
	fetched, err := s.fetch(ctx, f, kafka.Position{Topic: s.Topic, Index: int32(partition), Offset: span.From})
	if errors.Is(err, kafka.ErrOutOfRange) { // retention has overtaken the preview
		if start, failed := s.client.Start(s.partition(partition)); failed == nil && start > span.From {
			return to, start, nil
		}
	}
	if err != nil {
		return nil, 0, err
	}
	defer fetched.Recycle()
	for i := range fetched.Batches {
		for batch := fetched.Batches[i]; batch.Len() > 0 && batch.First < span.To; f.decoder.Reset() {
			if err := f.decoder.Decode(&batch, span.From, decodedAtOnce); err != nil {
				return nil, 0, err
			}
			if err := s.schemas.Load(ctx, f.decoder.Records); err != nil {
				return nil, 0, err
			}
			for k := range f.decoder.Records {
				if r := &f.decoder.Records[k]; r.Offset < span.To {
					to = append(to, record{
						at: float64(r.Timestamp) / 1000, offset: r.Offset, producer: f.names.of(s.nameOf(r)),
						bytes: r.Size(),
					})
				}
			}
		}
	}
	if fetched.Stable >= 0 && fetched.To >= fetched.Stable { // an open transaction isn't waited for
		return to, span.To, nil
	}
	return to, fetched.To, nil
}

func (s *kafkaSource) fetch(ctx context.Context, f *fetcher, from kafka.Position) (kafka.Fetched, error) {
	bytes := max(leastFetchBytes, min(sharedFetchBytes/int(s.Partitions), mostFetchBytes))
	return backoff.Retry(ctx, func() (fetched kafka.Fetched, err error) {
		address, err := f.client.Leader(from.Topic, from.Index)
		if err == nil {
			answers, _ := f.client.FetchFrom(address, kafka.FetchRequest{
				From: []kafka.Position{from}, MaxBytes: bytes, PartitionBytes: bytes, Memory: &f.memory,
			})
			fetched, err = answers[0], answers[0].Err
		}
		if err != nil && (!kafka.IsRetriable(err) || errors.Is(err, kafka.ErrOutOfRange)) {
			err = backoff.Permanent(err)
		}
		return fetched, err
	}, backoff.WithMaxElapsedTime(patience))
}
