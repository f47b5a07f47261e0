package topics

import (
	"fmt"
	"time"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/stream"
)

// CheckCaughtUp gives an AwaitingConsumersError if a group has records to read below an offset of the source.
func (s Spec) CheckCaughtUp(client *kafka.Client, group string, source kafka.Topic, index int32, end int64) error {
	commit, found, err := client.CommitOf(group, stream.Partition{Topic: source.Name, Index: index})
	if !found {
		return err
	}
	if behind, err := client.HasRecords(source, index, stream.Span{From: commit.Offset, To: end}); !behind {
		return err
	}
	return awaitConsumers(
		"group %q is new to the relay, and has yet to read the source's offsets from %d to %d, which it would "+
			"never get; let it read topic %q until it is past them, and then move it. The partition waits "+
			"for that, unless you take the group out of the config meanwhile. To skip them, stop it and run %s",
		group, commit.Offset, end-1, s.Source,
		resetCommand(group, fmt.Sprintf("%s:%d", s.Source, index), fmt.Sprint("--to-offset ", end)))
}

// Admit moves some groups as the first start moves all: once they have stopped on the source, they begin at the
// target's end.
func (m *Move) Admit(client Groups, groups []string, targetEnd int64, now time.Time) error {
	few := *m
	few.Consumers = groups
	if _, err := few.AwaitStop(client, now); err != nil {
		return err
	}
	return few.SeedNewcomers(client, m.Partition, targetEnd)
}
