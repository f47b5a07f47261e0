package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/runtime/group"
	"github.com/fairway/fairway/pkg/runtime/pipeline"
	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/pkg/topics"
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/control"
)

const (
	// A replica keeps so much of the history while it can't write it.
	longestDelay = 10 * time.Minute
	// After an interval's end, the replicas have this long to write it before it is missed.
	writeTime = 2 * time.Second
)

// TopicName is the name of a relay's history topic.
func TopicName(source pipeline.Source) string { return source.Prefix() + ".history" }

// Settings are those that the topic is created with, beside another topic's.
func Settings(model topics.Destination) kafka.Settings {
	s := topics.Durable(model)
	s["cleanup.policy"], s["message.timestamp.type"] = "delete", "CreateTime"
	s["retention.ms"], s["segment.ms"] = fmt.Sprint(day.Milliseconds()), fmt.Sprint((day / 8).Milliseconds())
	s["retention.bytes"], s["segment.bytes"] = fmt.Sprint(dayBytes), fmt.Sprint(dayBytes/8)
	return s
}

// CheckSettings refuses a topic that takes no records without keys.
func CheckSettings(topic string, s kafka.Settings) error {
	if s.Compacts() {
		return fmt.Errorf("the history topic %q mustn't be compacted; run kafka-configs.sh --alter --topic %s "+
			"--add-config cleanup.policy=delete", topic, topic)
	}
	return nil
}

// A Topic is where the history is. It is safe to share.
type Topic struct {
	control *control.Log
	id      stream.Partition
	// Reading a full day takes a core for a second, so questions take turns.
	asking *semaphore.Weighted
}

// NewTopic returns the one beside a control topic.
func NewTopic(log *control.Log) *Topic {
	return &Topic{control: log, id: stream.Partition{Topic: TopicName(log.Source)}, asking: semaphore.NewWeighted(1)}
}

// write stores intervals until there are no more. Once ctx has ended, it tries each only once.
func (t *Topic) write(ctx context.Context, intervals <-chan *storagev1.HistoryInterval) {
	writeCtx, abandon := group.WriteContext(ctx, 0)
	defer abandon()
	client := t.control.Cluster.Client(writeCtx)
	defer client.Close()
	loop := service.Loop{
		Env: t.control.Env, Retry: Interval,
		Warning: "the history isn't being kept", Recovered: "the history is being kept again",
	}
	_ = loop.Until(ctx, func() error { return t.create(client) }) // it fails only when ctx ends
	for in := range intervals {
		value, _ := proto.Marshal(in) // its names are text
		store := func() error {
			_, err := client.Append(t.id, []stream.Record{{Timestamp: in.GetStart() * 1000, Value: value}})
			if errors.Is(err, kafka.ErrNoTopic) {
				err = errors.Join(err, t.create(client))
			}
			return err
		}
		if store() != nil {
			_ = loop.Until(ctx, store)
		}
	}
}

func (t *Topic) create(client *kafka.Client) error {
	if _, err := client.Topic(t.id.Topic); !errors.Is(err, kafka.ErrNoTopic) {
		return err
	}
	model, err := topics.Describe(client, control.TopicName(t.control.Source))
	if err == nil {
		_, _, err = client.EnsureTopic(t.id.Topic, 1, model.Topic.Replication, Settings(model))
	}
	return err
}

// Ask reads the answer for a time, and for a producer or tenant unless name is nil.
func (t *Topic) Ask(ctx context.Context, from, to time.Time, name *string) (*relayv1.GetHistoryResponse, error) {
	if err := t.asking.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer t.asking.Release(1)
	client := t.control.Cluster.Client(ctx)
	defer client.Close()
	if written := time.Now().Add(-writeTime).Truncate(Interval); written.Before(to) {
		to = written
	}
	answer := NewAnswer(from, to, name)
	err := t.read(client, from.Truncate(Interval), func(in *storagev1.HistoryInterval, isFirst bool) bool {
		start := time.Unix(in.GetStart(), 0)
		if isFirst && start.After(from) && start.Before(to) { // what was before the history began isn't missing from it
			answer = NewAnswer(start, to, name)
		}
		answer.Add(in)
		return start.Before(to.Add(longestDelay))
	})
	if err != nil {
		return nil, fmt.Errorf("reading the history: %w", err)
	}
	return answer.Finish(), nil
}

// read passes on the intervals from a time, and says which is the topic's first, until visit returns false.
func (t *Topic) read(client *kafka.Client, from time.Time, visit func(*storagev1.HistoryInterval, bool) bool) error {
	topic, err := client.Topic(t.id.Topic)
	if err != nil {
		return err
	}
	offset, err := client.OffsetAt(t.id, from)
	if err != nil || offset < 0 {
		return err
	}
	bounds, err := client.Bounds(t.id)
	var fetch kafka.Fetch
	for reader := client.Reader(topic, 0, max(offset, bounds.From)); err == nil && reader.Offset < bounds.To; {
		fetch, err = reader.Fetch(fetch.Records)
		for i := range fetch.Records {
			record, in := &fetch.Records[i], &storagev1.HistoryInterval{}
			if err := storagev1.Unmarshal(record.Value, Format, in); err != nil {
				return fmt.Errorf("offset %d of topic %q: %w", record.Offset, topic.Name, err)
			}
			if !visit(in, record.Offset == bounds.From) {
				return nil
			}
		}
	}
	return err
}
