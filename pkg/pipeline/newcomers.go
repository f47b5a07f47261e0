package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/fairway/fairway/pkg/doctor"
	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/ledger"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/pkg/topics"
)

// admitNewcomers takes on the consumer groups that have been added since the first start.
//
// What is released from now on includes every record after the last settled one. So a group that has read the source
// up to there misses nothing. The partition waits for one that hasn't, since each release would move that point on.
func (o *Owner) admitNewcomers(client groupClient, set *topics.Set) error {
	a, l := o.assignment, o.ledger
	groups, err := a.newcomers(client.Client, l, a.partition)
	if err != nil {
		return err
	}
	if len(groups) > 0 {
		if err := a.spec.CheckCaughtUp(client.Client, groups, set.Source, a.partition, l.Settled().End()); err != nil {
			return err
		}
		if err := a.move.Admit(client, groups, o.Target.To, time.Now()); err != nil {
			return err
		}
		a.log.Info().Msgf("the consumer groups %q get what is released from now on", groups)
	}
	if l.Serve(a.Consumers) {
		return o.save()
	}
	return nil
}

// newcomers returns the groups whose place in a partition is still their offset on the source.
func (p Pipeline) newcomers(client *kafka.Client, l *ledger.Ledger, index int32) (groups []string, _ error) {
	for _, group := range p.Consumers {
		isNew := !l.Serves(group)
		// One that was taken out of the config may have gone back to the source, and lost its offset on the target.
		// A share group can be without one in any case, until its first fetch.
		if !isNew && !client.IsShareGroup(group) {
			_, onSource, sourceErr := client.CommitOf(group, stream.Partition{Topic: p.Source.Topic, Index: index})
			_, onTarget, targetErr := client.CommitOf(group, stream.Partition{Topic: l.Target, Index: index})
			if err := errors.Join(sourceErr, targetErr); err != nil {
				return nil, err
			}
			isNew = onSource && !onTarget
		}
		if isNew {
			groups = append(groups, group)
		}
	}
	return groups, nil
}

// diagnoseNewcomers names the first partition that would wait for a group which is behind on the source.
func (p Pipeline) diagnoseNewcomers(ctx context.Context, client *kafka.Client, report *doctor.Report) {
	set, ledgers, err := p.Ledgers(ctx, client)
	if err != nil {
		return // as a rule, there is no ledger yet; else its own check has said what is wrong
	}
	err = eachPartition(set.Source.Partitions, func(index int32) error {
		l := ledgers[index]
		if l == nil || l.Sealed || l.Target != p.Target.Topic {
			return nil
		}
		groups, err := p.newcomers(client, l, index)
		if err != nil {
			return err
		}
		return p.spec().CheckCaughtUp(client, groups, set.Source, index, l.Settled().End())
	})
	if err != nil {
		report.Add(doctor.Fault, "consumers", "%v", err)
	}
}
