package intake

import (
	"context"
	"sync"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/recordbatch"
	"github.com/fairway/fairway/pkg/stream"
)

const (
	// A feed decompresses about this much at a time, or one larger batch, and decodes so many records at a time.
	partBytes, partRecords = 256 << 10, 2048
	// What a decoded record with a header or two takes, beside its bytes.
	recordOverhead = 200
)

var decoders = sync.Pool{New: func() any { return new(recordbatch.Decoder) }}

// A Feed reads one partition in order, as read_committed sees it. It is for one goroutine.
type Feed struct {
	intake       *Intake
	at           kafka.Position // of the next record to return
	subscription *subscription  // for what follows fetched

	fetched answer               // what is left of the last answer
	part    answer               // what is left of the batches that were last decompressed
	decoder *recordbatch.Decoder // which holds the records that Next last returned
}

// Open returns a feed that starts at a position. It fetches nothing until Next is called.
func (in *Intake) Open(at kafka.Position) *Feed { return &Feed{intake: in, at: at} }

// Offset is where Next goes on.
func (f *Feed) Offset() int64 { return f.at.Offset }

// Next waits for the next records, and frees those that it returned last. It returns none if only the partition's end
// has moved, and about twice a second while an open transaction hides records. After an error, it may be called again.
func (f *Feed) Next(ctx context.Context) (kafka.Fetch, error) {
	fetch, err := f.next(ctx)
	if err != nil {
		f.MoveTo(f.at.Offset)
		return kafka.Fetch{}, err
	}
	f.at.Offset = fetch.To
	return fetch, nil
}

func (f *Feed) next(ctx context.Context) (kafka.Fetch, error) {
	f.dropRecords()
	if len(f.part.Batches) == 0 {
		f.dropPart()
		if len(f.fetched.Batches) == 0 {
			f.dropFetched()
			if err := f.receive(ctx); err != nil {
				return kafka.Fetch{}, err
			}
		}
		if err := f.decompress(ctx); err != nil {
			return kafka.Fetch{}, err
		}
	}

	f.decoder = decoders.Get().(*recordbatch.Decoder)
	for len(f.part.Batches) > 0 && len(f.decoder.Records) < partRecords {
		batch := &f.part.Batches[0]
		if err := f.decoder.Decode(batch, f.at.Offset, partRecords); err != nil {
			return kafka.Fetch{}, f.at.Explain(err)
		}
		if batch.Len() == 0 {
			f.part.Batches = f.part.Batches[1:]
		}
	}
	fetch := kafka.Fetch{
		Span: stream.Span{From: f.at.Offset, To: f.part.To}, Records: f.decoder.Records,
		Stable: f.part.Stable, End: f.part.End,
		LeaderEpoch: f.part.LeaderEpoch,
	}
	if len(f.part.Batches) > 0 {
		fetch.To = fetch.Records[len(fetch.Records)-1].Offset + 1
	}
	return fetch, nil
}

func (f *Feed) receive(ctx context.Context) error {
	if f.subscription == nil {
		address, err := f.intake.Kafka.Nearest(ctx, f.at.Topic, f.at.Index)
		if err != nil {
			return err
		}
		f.subscription = f.intake.subscribe(address, f.at)
	}
	f.intake.receiving.Add(1)
	defer f.intake.receiving.Add(-1)
	select {
	case f.fetched = <-f.subscription.answers:
		f.subscription.markTaken(f.fetched)
		return f.fetched.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *Feed) decompress(ctx context.Context) (err error) {
	if err := f.intake.decompressing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.intake.decompressing.Release(1)
	if f.part.Fetched, err = f.fetched.Split(partBytes); err != nil {
		return f.at.Explain(err)
	}
	records := 0
	for i := range f.part.Batches {
		records += f.part.Batches[i].Len()
	}
	f.part.held, err = f.intake.decoded.take(ctx, f.part.Bytes+min(records, partRecords)*recordOverhead)
	return err
}

// Pause stops fetching ahead until that is needed again, and drops what has been. Next's last records stay valid.
func (f *Feed) Pause() {
	if f.subscription != nil {
		f.subscription.cancel()
		f.subscription = nil
	}
}

// MoveTo gives back all the feed's memory, that of Next's last records too, and has Next go on at offset.
func (f *Feed) MoveTo(offset int64) {
	f.Pause()
	f.dropRecords()
	f.dropPart()
	f.dropFetched()
	f.at.Offset = offset
}

// Close gives back all the feed's memory.
func (f *Feed) Close() { f.MoveTo(f.at.Offset) }

func (f *Feed) dropRecords() {
	if f.decoder != nil {
		f.decoder.Reset()
		decoders.Put(f.decoder)
		f.decoder = nil
	}
}

func (f *Feed) dropPart() {
	f.intake.decoded.give(f.part.held)
	f.part = answer{}
}

func (f *Feed) dropFetched() {
	f.intake.fetched.give(f.fetched.held)
	f.fetched.Recycle()
	f.fetched = answer{}
}
