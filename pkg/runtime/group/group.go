// Package group shares topics' partitions among a service's replicas, through a cooperative consumer group.
package group

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/pkg/wait"
)

const (
	// Health is the part of a service's readiness that its membership reports.
	Health            = "group"
	heartbeatInterval = 500 * time.Millisecond
	leaveTimeout      = 3 * time.Second
	// Offsets are committed with each heartbeat, or this long after a claim has asked to hurry.
	quickCommit = 100 * time.Millisecond
)

// A Group says which topics' partitions are shared out, and what is done with one.
type Group struct {
	Cluster *kafka.Cluster
	Name    string
	Env     service.Env
	// Subscription returns the present one. Any change starts a rebalance.
	Subscription func() Subscription
	// Refused is needed if an offer has a Purpose. It is told where the other members write a topic's records, if that
	// keeps the topic from this one.
	Refused func(topic, target string)
	// Serve has a partition until ctx ends, and must then return within kafka.RebalanceTimeout.
	Serve func(ctx context.Context, claim *Claim)
}

// A membership is a Group at work. One goroutine runs it, and starts and stops the claims.
type membership struct {
	Group
	member    *kafka.Member
	claims    map[stream.Partition]*Claim
	committed map[stream.Partition]kafka.Commit
	requests  chan memberRequest
	hurried   chan struct{}
	working   atomic.Int32 // claims that aren't done
}

// A memberRequest is a claim's use of the member: a commit, or else a heartbeat.
type memberRequest struct {
	partition stream.Partition
	commit    *kafka.Commit
	reply     chan error
}

// Run is a member of the group until ctx ends and the claims have stopped. It waits out every error.
func (group Group) Run(ctx context.Context) {
	// The member outlives ctx, to keep its partitions while they stop and then to say goodbye.
	memberCtx, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	g := &membership{
		Group: group, member: group.Cluster.Member(memberCtx, group.Name),
		claims: map[stream.Partition]*Claim{}, committed: map[stream.Partition]kafka.Commit{},
		requests: make(chan memberRequest), hurried: make(chan struct{}, 1),
	}
	go func() {
		<-ctx.Done()
		// Each claim has a time limit of its own. Once they are done, leaving the group gets only leaveTimeout.
		for g.working.Load() > 0 {
			time.Sleep(100 * time.Millisecond)
		}
		wait.Sleep(memberCtx, leaveTimeout)
		abandon()
	}()
	g.serve(ctx)
	g.stop(g.owned())
	g.member.Leave()
}

func (g *membership) serve(ctx context.Context) {
	trouble := service.Trouble{Log: g.Env.Log}
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	var joinedWith Subscription // nil when a join is due
	for {
		var err error
		if s := g.Subscription(); joinedWith == nil || !maps.EqualFunc(s, joinedWith, Offer.equals) {
			if err = g.join(ctx, s); err == nil {
				joinedWith = s
			}
		} else if err = g.member.Heartbeat(); err == nil {
			g.commitOffsets()
		}

		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, kafka.ErrRebalancing):
			joinedWith = nil
			continue
		case errors.Is(err, kafka.ErrExpelled):
			g.Env.Log.Warn().Msg(err.Error() + "; joining again")
			g.stop(g.owned())
			joinedWith = nil
			continue
		case err != nil:
			trouble.Report(zerolog.ErrorLevel, err.Error()+"; waiting")
		default:
			trouble.Clear("in touch with the group again")
		}
		g.Env.Health.Set(Health, err)
		if !g.answerUntil(ctx, ticker.C) {
			return
		}
	}
}

func (g *membership) answerUntil(ctx context.Context, tick <-chan time.Time) bool {
	var soon <-chan time.Time
	for hurried := g.hurried; ; {
		select {
		case req := <-g.requests:
			g.answer(req)
		case <-hurried:
			hurried, soon = nil, time.After(quickCommit)
		case <-soon:
			hurried, soon = g.hurried, nil
			g.commitOffsets()
		case <-tick:
			return true
		case <-ctx.Done():
			return false
		}
	}
}

// answer serves a request and all that wait behind it, with one call of each kind.
func (g *membership) answer(first memberRequest) {
	requests, commits := []memberRequest{first}, map[stream.Partition]kafka.Commit{}
	for more := true; more; {
		select {
		case req := <-g.requests:
			requests = append(requests, req)
		default:
			more = false
		}
	}
	for _, req := range requests {
		if req.commit != nil {
			commits[req.partition] = *req.commit
		}
	}
	heartbeat := sync.OnceValue(g.member.Heartbeat)
	commit := sync.OnceValue(func() kafka.TopicErrors { return g.member.Commit(commits) })
	for _, req := range requests {
		if req.commit != nil {
			req.reply <- commit()[req.partition.Topic]
		} else {
			req.reply <- heartbeat()
		}
	}
}

// join takes part in a rebalance. The partitions that stay keep working all the while.
func (g *membership) join(ctx context.Context, s Subscription) error {
	for {
		assigned, err := g.rebalance(ctx, s)
		if err != nil {
			return err
		}
		revoked := slices.DeleteFunc(g.owned(), func(p stream.Partition) bool { return assigned[p] })
		for _, p := range slices.SortedFunc(maps.Keys(assigned), stream.Partition.Compare) {
			if g.claims[p] == nil {
				g.claims[p] = g.startClaim(ctx, p)
			}
		}
		if len(revoked) == 0 {
			g.Env.Log.Info().Int("partitions", len(assigned)).Msg("joined the group")
			return nil
		}
		g.stop(revoked) // and join again, so that their new owners get them
	}
}

// rebalance returns the partitions that the member should have after one round.
func (g *membership) rebalance(ctx context.Context, s Subscription) (map[stream.Partition]bool, error) {
	names, data, err := s.encode()
	if err != nil {
		return nil, err
	}
	assignment, err := g.member.Join(ctx, kafka.Subscription{Topics: names, Owned: g.owned(), UserData: data}, assign)
	if err != nil {
		return nil, err
	}
	var told refusal
	if json.Unmarshal(assignment.UserData, &told) == nil && g.Refused != nil {
		if told.Target != "" {
			g.Refused(names[0], told.Target)
		}
		for topic, target := range told.Targets {
			g.Refused(topic, target)
		}
	}
	assigned := map[stream.Partition]bool{}
	for _, topic := range assignment.Topics {
		for _, p := range kafka.Partitions(topic.Topic, topic.Partitions) {
			assigned[p] = true
		}
	}
	return assigned, nil
}

func (g *membership) owned() []stream.Partition {
	return slices.SortedFunc(maps.Keys(g.claims), stream.Partition.Compare)
}

// stop ends claims, and keeps the session alive until they are done.
func (g *membership) stop(partitions []stream.Partition) {
	for _, p := range partitions {
		g.claims[p].cancel()
	}
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for _, p := range partitions {
		for done := false; !done; {
			select {
			case <-g.claims[p].done:
				done = true
			case <-ticker.C:
				_ = g.member.Heartbeat() // the next one in serve acts on the answer
			}
		}
	}
	g.commitOffsets()
	for _, p := range partitions {
		delete(g.claims, p)
		delete(g.committed, p)
	}
}

// commitOffsets commits what the claims have published. A failure just waits for the next round.
func (g *membership) commitOffsets() {
	commits := map[stream.Partition]kafka.Commit{}
	for p, c := range g.claims {
		if commit := c.offset.Load(); commit != nil && *commit != g.committed[p] {
			commits[p] = *commit
		}
	}
	if len(commits) == 0 {
		return
	}
	failed := g.member.Commit(commits)
	maps.DeleteFunc(commits, func(p stream.Partition, _ kafka.Commit) bool { return failed[p.Topic] != nil })
	maps.Copy(g.committed, commits)
}
