package admin

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/fairway/fairway/pkg/runtime/pipeline"
	"github.com/fairway/fairway/pkg/stream"
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/proto/fairway/relay/v1/relayv1connect"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/control"
	"github.com/fairway/fairway/services/fair-relay/internal/pacer"
)

// A survey is all the replicas' answers together.
type survey struct {
	replicas   []*relayv1.Replica
	answered   []*storagev1.Heartbeat
	partitions map[stream.Partition]*relayv1.Partition
	producers  []*relayv1.Producer // each replica's part of them
	consumers  []*relayv1.Consumer
	matches    [][]*relayv1.Match // each replica's
	underShare *relayv1.Wait
	floods     []*relayv1.Flood // each replica's part of them

	ageSeconds      float64
	hasSharedQueues bool
}

func (s *Server) survey(ctx context.Context, state *control.State, req *relayv1.InspectRequest) survey {
	return s.surveyOf(ctx, s.replicas(state), req)
}

func (s *Server) surveyOf(ctx context.Context, replicas []*storagev1.Heartbeat, req *relayv1.InspectRequest) survey {
	ask := func(ctx context.Context, replica *storagev1.Heartbeat) (*relayv1.InspectResponse, error) {
		return s.ask(ctx, replica, req)
	}
	all := survey{partitions: map[stream.Partition]*relayv1.Partition{}}
	for _, answer := range askEach(ctx, replicas, ask) {
		for _, p := range answer.resp.GetPartitions() {
			p.Topic = cmp.Or(p.GetTopic(), s.Control.Source.Topic) // during an upgrade, some replicas name none
		}
		all.add(answer.replica, answer.resp, answer.err)
	}
	slices.SortFunc(all.replicas, func(a, b *relayv1.Replica) int {
		return cmp.Compare(a.GetAddress(), b.GetAddress())
	})
	all.consumers = mergeConsumers(all.consumers)
	return all
}

func (all *survey) add(replica *storagev1.Heartbeat, resp *relayv1.InspectResponse, err error) {
	seen := &relayv1.Replica{
		Address: replica.GetAddress(), Version: replica.GetVersion(),
		KafkaSilenceSeconds: resp.GetKafkaSilenceSeconds(),
	}
	all.replicas = append(all.replicas, seen)
	if err != nil {
		seen.Problem = err.Error()
		return
	}
	for _, p := range resp.GetPartitions() {
		p.Replica = replica.GetAddress()
		// During a handover, or with a frozen replica, two may claim it.
		if all.partitions[idOf(p)].GetState() != working {
			all.partitions[idOf(p)] = p
		}
	}
	all.answered, all.matches = append(all.answered, replica), append(all.matches, resp.GetMatches())
	all.producers = append(all.producers, resp.GetProducers()...)
	all.consumers = append(all.consumers, resp.GetConsumers()...)
	all.floods = append(all.floods, resp.GetFloods()...)
	if all.underShare == nil || resp.GetUnderShare().GetSeconds() > all.underShare.GetSeconds() {
		all.underShare = resp.GetUnderShare()
	}
	all.ageSeconds = max(all.ageSeconds, resp.GetAgeSeconds())
	all.hasSharedQueues = all.hasSharedQueues || resp.GetHasSharedQueues()
}

func (all *survey) unreachable() []*relayv1.Replica {
	return slices.DeleteFunc(slices.Clone(all.replicas), func(r *relayv1.Replica) bool { return r.GetProblem() == "" })
}

func (all *survey) total() *relayv1.Flow {
	total := &relayv1.Flow{}
	for _, p := range all.partitions {
		addFlow(total, p.GetFlow())
	}
	return total
}

// isIncomplete reports whether more may be waiting in some pipelines than the answers show.
func (all *survey) isIncomplete(pipelines []pipeline.Pipeline) bool {
	partitions := 0
	for _, p := range pipelines {
		for _, id := range partitionsOf(p) {
			seen := all.partitions[id]
			if partitions++; seen.GetFlow() == nil && (len(pipelines) == 1 || !pipeline.IsBypassed(seen.GetState())) {
				return true
			}
		}
	}
	return partitions == 0 ||
		slices.ContainsFunc(all.replicas, func(r *relayv1.Replica) bool { return r.GetKafkaSilenceSeconds() > 0 })
}

// mergeConsumers leaves one entry for each. The replicas that feed a consumer each see the whole of it.
func mergeConsumers(all []*relayv1.Consumer) (merged []*relayv1.Consumer) {
	slices.SortFunc(all, func(a, b *relayv1.Consumer) int {
		return cmp.Or(cmp.Compare(a.GetGroup(), b.GetGroup()), slices.Compare(a.GetTopics(), b.GetTopics()),
			slices.Compare(a.GetPartitions(), b.GetPartitions()))
	})
	for _, c := range all {
		i := slices.IndexFunc(merged, func(other *relayv1.Consumer) bool {
			return other.GetGroup() == c.GetGroup() && other.GetMember() == c.GetMember()
		})
		if i < 0 {
			merged = append(merged, c)
			continue
		}
		sum := merged[i]
		sum.QueueSeconds, sum.Load = max(sum.GetQueueSeconds(), c.GetQueueSeconds()), max(sum.GetLoad(), c.GetLoad())
		sum.CommitIntervalSeconds = max(sum.GetCommitIntervalSeconds(), c.GetCommitIntervalSeconds())
		sum.QueueUnknown = sum.GetQueueUnknown() || c.GetQueueUnknown()
		sum.SlowCommits = sum.GetSlowCommits() || c.GetSlowCommits()
		sum.State = string(pacer.Graver(pacer.State(sum.GetState()), pacer.State(c.GetState())))
	}
	return merged
}

func (s *Server) ask(
	ctx context.Context, replica *storagev1.Heartbeat, req *relayv1.InspectRequest,
) (*relayv1.InspectResponse, error) {
	req = proto.CloneOf(req)
	req.Replica = replica.GetId()
	if replica == s.Control.Self {
		return s.Inspect(ctx, req)
	}
	return relayv1connect.NewPeerServiceClient(s.peers.To(replica)).Inspect(ctx, req)
}
