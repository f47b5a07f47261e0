package group

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/pkg/wait"
)

// commitGrace is how long a transaction that is under way may take after its partition is told to stop.
const commitGrace = 3 * time.Second

// WriteContext returns a context that outlives a claim's by stopTime, and by the time to finish a transaction.
func WriteContext(ctx context.Context, stopTime time.Duration) (context.Context, context.CancelFunc) {
	writeCtx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(stopTime+commitGrace, abandon) })
	return writeCtx, func() { forget(); abandon() }
}

// A Claim is the assignment of one partition to this process.
type Claim struct {
	stream.Partition

	membership *membership
	offset     atomic.Pointer[kafka.Commit]
	cancel     context.CancelFunc
	done       chan struct{}
}

func (g *membership) startClaim(ctx context.Context, partition stream.Partition) *Claim {
	c := &Claim{Partition: partition, membership: g, done: make(chan struct{})}
	ctx, c.cancel = context.WithCancel(ctx)
	g.working.Add(1)
	go func() {
		defer close(c.done)
		defer g.working.Add(-1)
		g.Serve(ctx, c)
	}()
	return c
}

// Publish has the group's offset committed soon.
func (c *Claim) Publish(commit kafka.Commit) { c.offset.Store(&commit) }

// Hurry has that done sooner, for a relay upstream, which goes by the commits.
func (c *Claim) Hurry() { wait.Signal(c.membership.hurried) }

// Commit commits the group's offset now.
func (c *Claim) Commit(ctx context.Context, commit kafka.Commit) error {
	return c.viaMember(ctx, &commit)
}

// RunWhileOwned calls own until ctx ends. After each return it pauses, and confirms that the partition is still ours:
// whoever fenced us may be the rightful owner, and fencing them back would only stall it.
func (c *Claim) RunWhileOwned(ctx context.Context, own func()) {
	pauses := backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 2, MaxInterval: 2 * time.Second,
	}
	for {
		began := time.Now()
		own()
		if time.Since(began) > 10*time.Second {
			pauses.Reset()
		}
		for confirmed := false; !confirmed; {
			if !wait.Sleep(ctx, pauses.NextBackOff()) {
				return
			}
			confirmed = c.viaMember(ctx, nil) == nil
		}
	}
}

// viaMember has the membership's goroutine commit an offset or, with none, send a heartbeat.
func (c *Claim) viaMember(ctx context.Context, commit *kafka.Commit) error {
	req := memberRequest{partition: c.Partition, commit: commit, reply: make(chan error, 1)}
	select {
	case c.membership.requests <- req:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-req.reply:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
