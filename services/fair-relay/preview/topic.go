package preview

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/pkg/survey"
	"github.com/fairway/fairway/pkg/topics"
)

var errEmpty = errors.New("has no records, so there is nothing to go by")

// A topic is the one that is previewed.
type topic struct {
	kafka.Topic
	*settings
	cluster *kafka.Cluster
	client  *kafka.Client
	schemas *extract.Schemas
}

func (t *topic) partition(index int) stream.Partition {
	return stream.Partition{Topic: t.Name, Index: int32(index)}
}

// findProducer chooses the place of the producers' names as init does, unless that is known.
func (t *topic) findProducer(ctx context.Context, pick int) error {
	if t.schemas == nil {
		t.schemas = extract.NewSchemas(t.registry, t.Name)
	}
	if t.producer.IsSet() {
		return nil
	}
	sample, err := topics.Sample(t.client, t.Topic)
	if err != nil {
		return err
	}
	if len(sample) == 0 {
		return fmt.Errorf("topic %q %w", t.Name, errEmpty)
	}
	found, err := survey.Of(ctx, t.schemas, sample)
	if err == nil {
		t.producer, err = found.Choose(pick)
	}
	return err
}

// keyDoubts looks for producers that share keys, whose order the replay doesn't keep.
func (t *topic) keyDoubts(ctx context.Context) ([]string, error) {
	if !t.keyOrder || t.producer.FollowsFromKey() {
		return nil, nil
	}
	keys, err := survey.KeysOf(ctx, t.client, t.Topic, t.producer, t.schemas)
	if err != nil || !keys.AreShared() {
		return nil, err
	}
	return []string{keys.Summary() + ". The relay keeps each key's order, so they would wait for each other, " +
		"which the preview leaves out. If keys are equal only by chance, set scheduler.keyOrder: false."}, nil
}

// offsetsAt returns where each partition was at a time, or -1 for one that has had no record since.
func (t *topic) offsetsAt(at float64) ([]int64, error) {
	return t.offsets(func(p stream.Partition) (int64, error) { return t.client.OffsetAt(p, timeOf(at)) })
}

// offsets asks for all partitions side by side, so that they share requests.
func (t *topic) offsets(find func(stream.Partition) (int64, error)) ([]int64, error) {
	offsets := make([]int64, t.Partitions)
	var asking errgroup.Group
	for i := range offsets {
		asking.Go(func() (err error) {
			offsets[i], err = find(t.partition(i))
			return err
		})
	}
	return offsets, asking.Wait()
}
