package topics

import (
	"errors"
	"fmt"
	"time"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/stream"
)

// A consumer that calls assign() is no member of its group, and shows only in its commits. It counts as having
// stopped when they have stood still for this long, which is two of the usual intervals and a little more.
const quietTime = 11 * time.Second

// An AwaitingConsumersError says why a partition must wait for a consumer group before it releases anything.
type AwaitingConsumersError struct{ error }

// Groups is what moving consumers needs of Kafka. A kafka.Client has it.
type Groups interface {
	IsShareGroup(group string) bool
	Members(group string) (map[stream.Partition]string, error)
	ClientIDs(group string) ([]string, error)
	CommitOf(group string, p stream.Partition) (commit kafka.Commit, found bool, err error)
	CommitFor(group string, p stream.Partition, commit kafka.Commit) error
	CommitDespiteMembers(txnID, group string, p stream.Partition, commit kafka.Commit) error
}

// A Move brings the consumer groups of one partition from the source to the target. It is for one goroutine.
type Move struct {
	Spec
	Partition int32

	lastSeen map[string]sighting // by group
	unfit    map[string]error    // why a group's client can't read the target
}

// NewMove returns that of a partition.
func NewMove(spec Spec, partition int32) Move {
	return Move{Spec: spec, Partition: partition, lastSeen: map[string]sighting{}, unfit: map[string]error{}}
}

// A sighting is a group's offset on the source, and since when it is known to have been there.
type sighting struct {
	offset int64
	since  time.Time
}

// Stop returns the lowest of the groups' offsets on the source, or nil if none has one.
func (m *Move) Stop(client Groups) (*int64, error) {
	offsets, err := m.sourceOffsets(client)
	return lowest(offsets), err
}

// AwaitStop is Stop, but gives an AwaitingConsumersError while a group may still be reading the source.
func (m *Move) AwaitStop(client Groups, now time.Time) (*int64, error) {
	source, target := m.in(m.Source), m.in(m.Target)
	for _, group := range m.Consumers { // first, so that it is said before anyone is moved
		if err := m.checkClients(client, group); err != nil {
			return nil, err
		}
	}
	arrived := map[string]bool{}
	for _, group := range m.Consumers {
		assigned, err := client.Members(group)
		switch {
		case errors.Is(err, kafka.ErrRebalancing):
			return nil, awaitConsumers("group %q is rebalancing; this partition starts when it has settled", group)
		case err != nil:
			return nil, err
		case assigned[source] != "":
			return nil, awaitConsumers("group %q still reads the source, and would get those records twice; "+
				"this partition starts when the group has stopped or moved to topic %q", group, m.Target)
		}
		arrived[group] = assigned[target] != ""
	}

	offsets, err := m.sourceOffsets(client)
	if err != nil {
		return nil, err
	}
	for _, group := range m.Consumers {
		offset, found := offsets[group]
		if last, seen := m.lastSeen[group]; found && (!seen || last.offset != offset) {
			m.lastSeen[group] = sighting{offset: offset, since: now}
		}
		if found && !arrived[group] && now.Sub(m.lastSeen[group].since) < quietTime {
			err = awaitConsumers(
				"group %q may still read the source without being a member; this partition starts when "+
					"its commits there have stood still for %v, or it has joined on topic %q",
				group, quietTime, m.Target)
		}
	}
	return lowest(offsets), err
}

func (m *Move) in(topic string) stream.Partition {
	return stream.Partition{Topic: topic, Index: m.Partition}
}

func (m *Move) sourceOffsets(client Groups) (map[string]int64, error) {
	offsets := map[string]int64{}
	for _, group := range m.Consumers {
		commit, found, err := client.CommitOf(group, m.in(m.Source))
		if err != nil {
			return nil, err
		}
		if found {
			offsets[group] = commit.Offset
		}
	}
	return offsets, nil
}

func lowest(offsets map[string]int64) (least *int64) {
	for _, offset := range offsets {
		if least == nil || offset < *least {
			least = &offset
		}
	}
	return least
}

// AwaitPrevious is the error of a partition that can't change its target before a group has finished the old one.
func (s Spec) AwaitPrevious(group string) error {
	return awaitConsumers("group %q has yet to read the rest of topic %q; this partition moves to topic %q when it has",
		group, s.Previous, s.Target)
}

func awaitConsumers(format string, args ...any) error {
	return AwaitingConsumersError{fmt.Errorf(format, args...)}
}
