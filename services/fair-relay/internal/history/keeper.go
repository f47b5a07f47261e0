package history

import (
	"context"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/fairway/fairway/pkg/runtime/pipeline"
	"github.com/fairway/fairway/pkg/stream"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/control"
	"github.com/fairway/fairway/services/fair-relay/internal/figures"
)

// The core shows a wait for at least this long after its record has left, so looks at this pace miss none.
const lookInterval = Interval / 4

// A Replica is what a Keeper looks at.
type Replica interface {
	Waits(into *figures.Waits)
	Pipelines() []pipeline.Pipeline
	// Reading returns the partitions that are at work, by their pipelines' names, and whether each one's intake is.
	Reading() map[stream.Partition]bool
}

// A Keeper writes one replica's part of the history.
type Keeper struct {
	Topic   *Topic
	Control *control.Log
	Replica Replica

	recorder Recorder
	waits    figures.Waits
	lookedAt time.Time
	atWork   map[stream.Partition]bool
}

// Run ends with ctx. The relay works without a history, so nothing here is fatal or makes it unready.
func (k *Keeper) Run(ctx context.Context) {
	state, err := k.Control.Await(ctx, func(*control.State) bool { return true })
	if err != nil {
		return
	}
	var writing sync.WaitGroup
	defer writing.Wait()
	unwritten := make(chan *storagev1.HistoryInterval, longestDelay/Interval)
	defer close(unwritten)
	writing.Go(func() { k.Topic.write(ctx, unwritten) })

	start, next := time.Now().Truncate(Interval), time.After(untilNextLook())
	for ctx.Err() == nil {
		select {
		case <-state.Outdated:
			before := state.Rules
			if state = k.Control.State(); state.Rules != before {
				k.recorder.Note(ruleChanges(time.Now(), before, state.Rules)...)
			}
			continue
		case <-next:
		case <-ctx.Done():
		}
		now := time.Now()
		isLast := now.Sub(start) >= Interval || ctx.Err() != nil
		if isLast && k.recorder.looks == 0 || now.Sub(k.lookedAt) >= figures.TimeBetweenLooks(k.waits.Queues) {
			k.look(now)
		}
		if isLast {
			in := k.recorder.Finish(start, roomFor(len(state.Replicas)))
			in.Replica, start = xxhash.Sum64String(k.Control.Self.GetId()), now.Truncate(Interval)
			select {
			case unwritten <- in:
			default: // Kafka has been away for long, so the replica has no partitions to tell of
			}
		}
		next = time.After(untilNextLook())
	}
}

func untilNextLook() time.Duration {
	return time.Until(time.Now().Truncate(lookInterval).Add(lookInterval))
}

func (k *Keeper) look(now time.Time) {
	var coverage Coverage
	atWork := k.Replica.Reading()
	for _, p := range k.Replica.Pipelines() {
		coverage.Partitions += p.Board.SourcePartitions()
		for index, status := range p.Board.Partitions() {
			if atWork[stream.Partition{Topic: p.Name, Index: index}] || pipeline.IsBypassed(status.State) {
				coverage.Covered++
			}
		}
	}
	if event := takeover(now, k.Control.Self.GetAddress(), k.atWork, atWork); event != nil {
		k.recorder.Note(event)
	}
	k.Replica.Waits(&k.waits)
	k.recorder.Look(now, &k.waits, coverage)
	k.atWork, k.lookedAt = atWork, now
}

// roomFor returns the bytes that each of so many replicas has for an interval.
func roomFor(replicas int) int {
	const batchHeader, least = 80, 1 << 10
	return max(dayBytes/int(day/Interval)/max(replicas, 1)-batchHeader, least)
}
