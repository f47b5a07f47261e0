package engine

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fairway/fairway/pkg/runtime/pipeline"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/pkg/wait"
	"github.com/fairway/fairway/services/sampler/internal/format"
	"github.com/fairway/fairway/services/sampler/internal/table"
)

const (
	// With nothing to commit, the ledger still hears of offsets that hold no record this often.
	bookkeepingInterval = time.Second
	// A quiet partition asks this often where the source ends, if units wait for it.
	endInterval = time.Second
	// maxRefetchWait is how long a partition waits for the others to fetch again what they had put back.
	maxRefetchWait = 5 * time.Second
)

// A worker serves one partition, from a takeover until it is given up.
type worker struct {
	*Engine
	owner        *pipeline.Owner
	partition    *table.Partition
	events       format.Partition
	room, output chan struct{} // say that there may be some

	// Under the table's lock: the offset below which it has all records, and where the source was last seen to end.
	reached int64
	end     sourceEnd
}

// A sourceEnd says that the records from before some time lie below an offset.
type sourceEnd struct {
	at     time.Time
	offset int64
}

// Work serves one partition until ctx ends or something fails.
func (e *Engine) Work(ctx context.Context, owner *pipeline.Owner) error {
	events, err := e.format.Open(owner.Head.State)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	gone := stream.Span{From: owner.Settled.Low(), To: owner.Source.From}
	from := max(gone.From, gone.To)
	batches, err := owner.Read(ctx, from, owner.Settled.Unsettled(gone))
	if err != nil {
		return err
	}

	w := &worker{Engine: e, owner: owner, events: events, reached: from}
	w.room, w.output = make(chan struct{}, 1), make(chan struct{}, 1)
	e.shared.With(func(t *table.Table, now time.Time) {
		t.SetSourcePartitions(int(e.Board.SourcePartitions()))
		w.partition, e.workers[w] = t.Open(now, owner.Partition, from < owner.Source.To), true
	})
	defer e.shared.With(func(t *table.Table, _ time.Time) {
		t.Close(w.partition)
		delete(e.workers, w)
	})
	group.Go(func() error { return w.admit(ctx, batches) })
	group.Go(func() error { return w.commit(ctx) })
	group.Go(func() error { w.followEnd(ctx); return nil })
	return group.Wait()
}

// followEnd lets the units of other partitions be decided while this one gets few records, or none.
func (w *worker) followEnd(ctx context.Context) {
	for wait.Sleep(ctx, endInterval) {
		var ask bool
		w.shared.With(func(t *table.Table, now time.Time) {
			ask = w.reached >= w.end.offset && t.Tail.Lags(now, w.partition)
		})
		if !ask {
			continue
		}
		at := time.Now()
		if offset, err := w.owner.SourceEnd(ctx); err == nil { // intake reports a source that is out of reach
			w.shared.With(func(t *table.Table, _ time.Time) {
				w.end = sourceEnd{at: at, offset: offset}
				w.reach(t, w.reached)
			})
		}
	}
}

// reach notes that the table has all the records below an offset.
func (w *worker) reach(t *table.Table, offset int64) {
	if w.reached = offset; offset >= w.end.offset {
		t.Tail.ReadAll(w.end.at, w.partition)
	}
}

func (w *worker) admit(ctx context.Context, batches <-chan pipeline.Batch) error {
	var parsed table.Batch
	for putBack := false; ctx.Err() == nil; {
		var batch pipeline.Batch
		if putBack {
			batch = w.refetch(ctx, batches)
		} else {
			batch = receive(ctx, batches)
		}
		categories := w.Categories() // first, since new ones may need more schemas
		w.AwaitSchemas(ctx, batch.Records)
		if ctx.Err() != nil {
			break
		}
		if batch.Err != nil {
			return batch.Err
		}
		if err := w.events.Parse(&parsed, categories, batch.Records); err != nil {
			return err
		}
		putBack = !w.addAll(ctx, batch, &parsed)
		if !putBack {
			w.owner.PublishRead(batch.To)
		}
		parsed.Reset()
	}
	return nil //nolint:nilerr // an error after ctx has ended is only the stop
}

// receive returns nothing if ctx ends.
func receive(ctx context.Context, batches <-chan pipeline.Batch) (batch pipeline.Batch) {
	select {
	case batch = <-batches:
	case <-ctx.Done():
	}
	return batch
}

// addAll reports whether the table has taken the whole batch.
//
// It never waits for room while it holds the batch, whose memory is the replica's fetch budget. The room may come only
// when another partition reads on, and that needs the budget. So it copies the rest of the batch, or if too much has
// been copied already, has it fetched again later. In a backlog, partitions wait for each other all the time.
func (w *worker) addAll(ctx context.Context, batch pipeline.Batch, parsed *table.Batch) bool {
	if w.add(parsed, batch.To) {
		batch.Done()
		return true
	}
	wait.Signal(w.syncNow)
	wait.Signal(w.voteNow)
	offset, bytes := parsed.Rest()
	if !w.detached.TryAcquire(int64(bytes)) {
		batch.PutBack(w.events.PutBack(offset))
		return false
	}
	defer w.detached.Release(int64(bytes))
	parsed.Detach()
	batch.DoneAndWaiting()
	for w.awaitChange(ctx) {
		if w.add(parsed, batch.To) {
			return true
		}
	}
	return false
}

// refetch returns the records that were put back, once there is room for some.
func (w *worker) refetch(ctx context.Context, batches <-chan pipeline.Batch) (batch pipeline.Batch) {
	for w.awaitChange(ctx) {
		turn, cancel := context.WithTimeout(ctx, maxRefetchWait) // the one whose turn it is may have lost its leader
		mine := w.refetching.Acquire(turn, 1) == nil
		cancel()
		room := false
		w.shared.With(func(t *table.Table, _ time.Time) { room = t.HasRoom(w.partition) })
		if room {
			receive(ctx, batches) // the empty one, which starts the fetch
			batch = receive(ctx, batches)
		}
		if mine {
			w.refetching.Release(1)
		}
		if room {
			break
		}
	}
	return batch
}

func (w *worker) awaitChange(ctx context.Context) bool {
	select {
	case <-w.room:
		return true
	case <-ctx.Done():
		return false
	}
}

// add reports whether the table has taken all of a batch, with which intake has reached an offset.
func (w *worker) add(batch *table.Batch, reached int64) (done bool) {
	w.shared.With(func(t *table.Table, now time.Time) {
		done = t.Add(now, w.partition, batch)
		if done {
			w.reach(t, reached)
		}
		if done && reached >= w.owner.Source.To {
			t.CaughtUp(now, w.partition)
		}
		if w.partition.Pending() {
			wait.Signal(w.output)
		}
	})
	return done
}

func (w *worker) commit(ctx context.Context) error {
	for ctx.Err() == nil {
		select {
		case <-w.output:
		case <-time.After(bookkeepingInterval):
		case <-ctx.Done(): // what has been granted still goes out
		}
		var out table.Output
		var more bool
		maxBytes := w.owner.CommitBytes()
		w.shared.With(func(*table.Table, time.Time) {
			out, more = w.partition.Take(maxBytes), w.partition.Pending()
		})
		if out.Empty() && !w.owner.HasGaps() {
			continue
		}
		txn, err := w.events.Transaction(out, w.owner.Topics().TargetSettings.MaxBatchBytes())
		if err == nil {
			_, err = w.owner.Commit(txn)
		}
		if err != nil {
			return err
		}
		w.shared.With(func(*table.Table, time.Time) { w.partition.Written(out) })
		wait.Signal(w.room)
		if more {
			wait.Signal(w.output)
		}
	}
	return nil
}
