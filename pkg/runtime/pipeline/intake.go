package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/runtime/intake"
	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/pkg/topics"
	"github.com/fairway/fairway/pkg/wait"
)

const (
	// An open transaction is normal, until it has hidden the same records for this long.
	blockedWarning = 10 * time.Second
	// A leader's election is ridden out in silence for this long.
	quietFailures = 3 * time.Second
	// If a service receives no batch for this long while other partitions need memory, what has been fetched for it
	// is dropped, and fetched again later.
	stallTime = 500 * time.Millisecond
	// That takes only this long if the service has said that it must wait.
	announcedStallTime = 5 * time.Millisecond
	// Fewer settled offsets than this are read and dropped, since what follows them has likely been fetched already.
	minSeekDistance = 10_000
)

// A Batch is the source's next unsettled records, or the error that ended intake.
// It has no records if intake has passed only offsets that are settled or hold none, as an aborted transaction's do.
// It is good until Done is called, and no other comes before that.
type Batch struct {
	Records []stream.Record
	To      int64 // the offset that intake has reached
	Err     error

	done chan receipt
}

// A receipt has the offset that the service has got to.
type receipt struct {
	reached int64
	waits   bool
}

// Done gives the batch's memory back to the replica's byte budget. Call it once the records have been copied:
// a service that then stops receiving, as when its disk is full, would otherwise hold up the other partitions.
func (b Batch) Done() { b.PutBack(b.To) }

// DoneAndWaiting is Done for a service that will receive no more until another partition has read on.
// That one may need the memory of what has been fetched for this one.
func (b Batch) DoneAndWaiting() { b.sign(receipt{reached: b.To, waits: true}) }

// PutBack is Done for a service that has had room only for the records below an offset.
// The others are fetched again, once it has received one more batch, which is empty.
func (b Batch) PutBack(from int64) { b.sign(receipt{reached: from}) }

func (b Batch) sign(r receipt) {
	select {
	case b.done <- r:
	default:
	}
}

// Read starts intake at offset from. Work calls it once, when it is ready to serve.
// Missing are the unsettled offsets below from that the service has no copy of.
func (o *Owner) Read(ctx context.Context, from int64, missing []stream.Span) (<-chan Batch, error) {
	if err := o.checkCopies(ctx, from); err != nil {
		return nil, err
	}
	if from > o.Source.To {
		if _, err := o.sourceReaching(ctx, from); err != nil {
			return nil, err
		}
	}
	if err := o.writeOff(ctx, missing); err != nil {
		return nil, err
	}

	a := o.assignment
	a.setState(stateWorking, nil)
	a.series.takeovers.Inc()
	a.series.position.Set(float64(from))
	a.trouble = service.Trouble{Log: a.log}
	a.log.Info().Int64("low", o.Settled.Low()).Int64("reading_from", from).Stringer("took", time.Since(o.began)).
		Msg("took the partition")

	r := &reader{
		Owner: o, batches: make(chan Batch), reached: from, stall: time.NewTimer(stallTime),
		feed:    a.intake.Open(kafka.Position{Topic: o.Topics().Source, Index: o.Partition, Offset: from}),
		trouble: service.Trouble{Log: o.Log}, blocked: service.Trouble{Log: o.Log},
	}
	o.background.Go(func() { r.run(ctx) })
	if len(a.Consumers) > 0 {
		o.background.Go(func() { o.followConsumers(ctx, r.fail) })
	}
	o.feed = r.feed
	return r.batches, nil
}

// A reader passes one partition's records from the replica's intake to the service.
type reader struct {
	*Owner
	feed    *intake.Feed
	batches chan Batch
	stall   *time.Timer
	reached int64 // the offset that the service has been told that intake has reached
	waits   bool  // whether the service has said that it must wait
	gapsTo  int64 // the owner knows of the gaps below this

	trouble, blocked service.Trouble
	failingSince     time.Time
	blockedAt        int64
	blockedSince     time.Time
}

func (r *reader) run(ctx context.Context) {
	defer r.feed.Pause()
	for ctx.Err() == nil {
		fetch, err := r.feed.Next(ctx)
		if err == nil {
			err = r.followEpoch(ctx, fetch)
		}
		if err == nil {
			r.deliver(ctx, fetch)
		} else if err = r.recover(ctx, err); err != nil {
			r.fail(ctx, err)
			return
		}
	}
}

// fail hands the service an error that ends its work. It can be called from any goroutine.
func (r *reader) fail(ctx context.Context, err error) {
	select {
	case r.batches <- Batch{Err: err}:
	case <-ctx.Done():
	}
}

// recover returns the errors that end intake. The source being out of reach is no reason to stop releasing.
func (r *reader) recover(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return nil //nolint:nilerr // the error is only the stop
	case errors.Is(err, kafka.ErrRecreated), errors.Is(err, errTruncated):
		return err
	case errors.Is(err, kafka.ErrOutOfRange):
		return r.skipDeleted(ctx)
	}
	if r.failingSince.IsZero() {
		r.failingSince = time.Now()
	}
	failing := time.Since(r.failingSince)
	if failing > quietFailures || !kafka.IsRetriable(err) || errors.Is(err, kafka.ErrDenied) {
		r.trouble.Report(zerolog.ErrorLevel, err.Error()+"; waiting")
		r.assignment.env.Health.Set(r.assignment.healthName(), err)
	}
	wait.Sleep(ctx, min(10*time.Millisecond+failing/2, time.Second))
	return nil
}

// deliver hands a fetch's unsettled records to the service, and waits until it is done with them.
func (r *reader) deliver(ctx context.Context, fetch kafka.Fetch) {
	r.failingSince = time.Time{}
	if r.trouble.Clear("reading the source again") {
		r.assignment.env.Health.Set(r.assignment.healthName(), nil)
	}
	r.watchOpenTransaction(fetch)

	records := r.filterSettled(fetch)
	r.assignment.service.Prepare(ctx, records)
	if ctx.Err() != nil { // Prepare may have been cut short
		return
	}
	next, series := r.Settled.NextUnsettled(fetch.To), r.assignment.series
	batch := Batch{Records: records, To: next, done: make(chan receipt, 1)}
	if next > r.reached && !r.offer(ctx, batch, fetch.From) {
		return
	}
	series.position.Set(float64(next))
	series.unread.Set(float64(max(fetch.End-next, 0)))
	if len(records) > 0 {
		r.reached = r.awaitDone(ctx, batch)
		r.count(records)
	}
	if ctx.Err() != nil { // the service may still be using the batch
		return
	}
	if r.reached < batch.To {
		r.refetchFrom(ctx, r.reached)
	} else if next-fetch.To >= minSeekDistance {
		r.feed.MoveTo(next)
	}
}

// count adds to the metrics those of a batch's records that the service hasn't put back.
func (r *reader) count(records []stream.Record) {
	var kept, bytes int
	for ; kept < len(records) && records[kept].Offset < r.reached; kept++ {
		bytes += records[kept].Size()
	}
	r.assignment.series.recordsIn.Add(float64(kept))
	r.assignment.series.bytesIn.Add(float64(bytes))
}

// refetchFrom gives the feed's memory back, and waits until the service receives again.
func (r *reader) refetchFrom(ctx context.Context, from int64) {
	r.feed.MoveTo(from)
	select {
	case r.batches <- Batch{To: r.reached}:
	case <-ctx.Done():
	}
}

// offer reports whether the service has received the batch. If not, its records will be fetched again.
func (r *reader) offer(ctx context.Context, batch Batch, from int64) bool {
	for patience := announcedStallTime; ; patience += patience / 4 { // a long wait shouldn't keep a core busy
		if !r.waits || patience > stallTime {
			patience = stallTime
		}
		r.stall.Reset(patience)
		select {
		case r.batches <- batch:
			r.reached = batch.To
			return true
		case <-ctx.Done():
			return false
		case <-r.stall.C:
		}
		if r.assignment.intake.IsShortOfMemory() {
			r.refetchFrom(ctx, from)
			return false
		}
	}
}

// awaitDone waits until the service has let go of the batch, and returns the offset that it has got to.
func (r *reader) awaitDone(ctx context.Context, batch Batch) int64 {
	for {
		r.stall.Reset(stallTime)
		select {
		case signed := <-batch.done:
			r.waits = signed.waits
			return signed.reached
		case <-ctx.Done():
			return batch.To
		case <-r.stall.C:
		}
		if r.assignment.intake.IsShortOfMemory() {
			r.feed.Pause()
		}
	}
}

// filterSettled notes the offsets that hold no record, and returns the records that aren't settled.
func (r *reader) filterSettled(fetch kafka.Fetch) []stream.Record {
	var gaps []stream.Span
	gap := func(from, to int64) {
		if from < to && r.gapsTo < to && r.Settled.NextUnsettled(from) < to {
			gaps = append(gaps, stream.Span{From: max(from, r.gapsTo), To: to})
		}
	}
	kept, expected := 0, fetch.From
	anySettled := fetch.Len() > 0 && r.Settled.Touches(fetch.Span)
	for i := range fetch.Records {
		record := &fetch.Records[i]
		gap(expected, record.Offset)
		expected = record.Offset + 1
		if anySettled && r.Settled.Contains(record.Offset) {
			continue
		}
		if kept != i {
			fetch.Records[kept] = *record
		}
		kept++
	}
	gap(expected, fetch.To)
	r.addGaps(gaps)
	r.gapsTo = max(r.gapsTo, fetch.To)
	return fetch.Records[:kept]
}

func (r *reader) watchOpenTransaction(fetch kafka.Fetch) {
	hidden := fetch.To >= fetch.Stable && fetch.Stable < fetch.End
	if !hidden || fetch.Stable != r.blockedAt || r.blockedSince.IsZero() {
		r.blockedAt, r.blockedSince = fetch.Stable, time.Now()
		if r.blocked.Clear("the open transaction on the source has ended") {
			r.assignment.Board.update(r.Partition, func(s *PartitionStatus) { s.sourceStalls = nil })
		}
	}
	blocked := time.Since(r.blockedSince)
	r.assignment.series.blocked.Set(blocked.Truncate(time.Millisecond).Seconds())
	if blocked > blockedWarning {
		text := topics.OpenTransaction("source", r.assignment.partitionOf(r.Topics().Source), fetch.Stable)
		r.blocked.Report(zerolog.WarnLevel, text)
		r.assignment.Board.update(r.Partition, func(s *PartitionStatus) { s.sourceStalls = []Stall{{Text: text}} })
	}
}
