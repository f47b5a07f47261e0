package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/stream"
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/control"
	"github.com/fairway/fairway/services/fair-relay/internal/leave"
)

func phaseOf(state *control.State) relayv1.LeavePhase {
	switch {
	case state.Leave == nil:
		return relayv1.LeavePhase_LEAVE_PHASE_UNSPECIFIED
	case len(state.Leave.GetOffsets()) == 0:
		return relayv1.LeavePhase_LEAVE_PHASE_DRAINING
	default:
		return relayv1.LeavePhase_LEAVE_PHASE_DONE
	}
}

// Leave takes the next step that can be taken.
func (s *Server) Leave(ctx context.Context, req *relayv1.LeaveRequest) (*relayv1.LeaveResponse, error) {
	resp := &relayv1.LeaveResponse{}
	err := s.change(ctx, func(ctx context.Context, state *control.State, client *kafka.Client) (err error) {
		store := func(order *storagev1.Leave) error {
			entry := &storagev1.Control{Entry: &storagev1.Control_Leave{Leave: order}}
			return s.put(ctx, req.GetBy(), control.LeaveKey, entry)
		}
		switch done := phaseOf(state) == relayv1.LeavePhase_LEAVE_PHASE_DONE; {
		case done && req.GetCancel():
			return premature("the consumer groups have been moved to the source, and would get records twice; " +
				"to come back, start the relay with a new source.group")
		case len(state.Leave.GetMovedGroups()) > 0 && req.GetCancel():
			return premature("consumer group %q has been moved to the source, and would get records twice; "+
				"run fairwayctl leave to move the rest", state.Leave.GetMovedGroups()[0])
		case done: // their offsets mustn't be set back
			return nil
		case req.GetCancel():
			return s.put(ctx, req.GetBy(), control.LeaveKey, nil)
		case state.Leave == nil:
			if err := s.checkPurges(ctx, client, state.Purges); err != nil {
				return err
			}
			resp.WaitingFor = "intake to stop"
			return store(&storagev1.Leave{Id: time.Now().UnixMicro()})
		}
		var offsets map[int32]int64
		if offsets, resp.WaitingFor, err = s.stops(client, state, s.status(ctx, state)); offsets == nil {
			return err
		}
		move := leave.Move{Pipeline: s.Pipeline, Client: client, Order: state.Leave, Store: store}
		active, err := move.Groups(func(string) map[int32]int64 { return offsets })
		if active != "" {
			resp.WaitingFor = leave.ToStop(active) + ", which has read everything"
		}
		if active != "" || err != nil {
			return err
		}
		return move.Finish(offsets)
	})
	if err != nil {
		return nil, err
	}
	state := s.Control.State()
	resp.Phase, resp.Offsets = phaseOf(state), state.Leave.GetOffsets()
	return resp, nil
}

func (s *Server) checkPurges(ctx context.Context, client *kafka.Client, purges *control.Purges) error {
	if len(purges.Orders) == 0 {
		return nil
	}
	_, ledgers, err := s.Pipeline.Ledgers(ctx, client)
	if err != nil {
		return err
	}
	if err := leave.CheckPurges(purges, ledgers); err != nil {
		return premature("%v", err)
	}
	return nil
}

// stops returns where the consumer groups are to go on in the source, or says what has to happen first.
func (s *Server) stops(
	client *kafka.Client, state *control.State, status *relayv1.GetStatusResponse,
) (offsets map[int32]int64, waitingFor string, err error) {
	partitions := status.GetPartitions()
	if waitingFor := undrained(partitions); waitingFor != "" {
		return nil, waitingFor, nil
	}
	offsets = map[int32]int64{}
	for _, p := range partitions {
		offsets[p.GetIndex()] = max(p.GetStopAt(), p.GetLowWaterMark())
		source, err := client.Bounds(stream.Partition{Topic: s.Source.Topic, Index: p.GetIndex()})
		if err != nil {
			return nil, "", err
		}
		if source.From > offsets[p.GetIndex()] {
			return nil, "", premature("partition %d stopped at offset %d, which the source has since deleted; "+
				"cancel, so that the relay delivers what it has, and leave again", p.GetIndex(), p.GetStopAt())
		}
		// A replay takes intake back before a purge that is done.
		if end := min(state.Purges.End(p.GetIndex(), 0), source.To); end > offsets[p.GetIndex()] {
			return nil, "", premature("partition %d stopped at offset %d, and has purged records up to %d; "+
				"cancel, and leave again once the relay has passed them", p.GetIndex(), p.GetStopAt(), end)
		}
	}
	indexes := slices.Collect(maps.Keys(offsets))
	for _, group := range s.Consumers {
		commits, err := client.Commits(group, s.Target, indexes...)
		if err != nil {
			return nil, "", err
		}
		behind := func(p *relayv1.Partition) bool { return commits[p.GetIndex()].Offset < p.GetOutputEnd() }
		if slices.ContainsFunc(partitions, behind) {
			return nil, fmt.Sprintf("group %q to read and commit the rest of topic %q", group, s.Target), nil
		}
	}
	derived, err := s.Pipeline.UnreadAfterTarget(client)
	if err != nil {
		return nil, "", err
	}
	if len(derived) > 0 {
		return nil, fmt.Sprintf("a topic that is named after the target: %v. %s", derived[0], derived[0].Remedy()), nil
	}
	return offsets, "", nil
}

func undrained(partitions []*relayv1.Partition) (waitingFor string) {
	var backlog, held int64
	drained := true
	for _, p := range partitions {
		if p.StopAt == nil {
			return fmt.Sprintf("partition %d, which is %s, to stop its intake", p.GetIndex(), p.GetState())
		}
		if p.GetLowWaterMark() < p.GetStopAt() {
			drained, backlog = false, backlog+p.GetFlow().GetBacklog()
		}
		for _, n := range p.GetHeld() {
			held += n
		}
	}
	switch {
	case len(partitions) == 0:
		return "the topics to be in order"
	case drained:
		return ""
	case held > 0:
		return fmt.Sprintf("%d records to drain; some are paused or held, and must be resumed or diverted", backlog)
	default:
		return fmt.Sprintf("%d records to drain", backlog)
	}
}
