package kafka

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
)

// A Topic is a topic's identity and shape.
type Topic struct {
	Name        string
	ID          string // changes when the topic is deleted and created again
	Partitions  int32
	Replication int16
}

// NoID is every topic's id until the brokers' inter.broker.protocol.version is 2.8. The topics then get real ones.
const NoID = "AAAAAAAAAAAAAAAAAAAAAA"

// Recreated reports whether two ids that were seen for one name are those of different topics.
func Recreated(before, now string) bool {
	return before != now &&
		!slices.ContainsFunc([]string{before, now}, func(id string) bool { return id == "" || id == NoID })
}

// Topic describes a topic, without creating it. A missing one gives ErrNoTopic.
func (c *Client) Topic(name string) (Topic, error) {
	var topic Topic
	err := c.toAny(c.describe(name, &topic))
	if errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		return topic, noTopic(name)
	}
	return topic, access{operation: "Describe", topic: name}.explain(fmt.Sprintf("looking up topic %q", name), err)
}

func (c *Client) describe(name string, topic *Topic) request {
	return func(b *sarama.Broker) error {
		resp, err := b.GetMetadata(&sarama.MetadataRequest{Version: 10, Topics: []string{name}})
		if err != nil {
			return err
		}
		if len(resp.Topics) != 1 {
			return errIncomplete
		}
		if resp.Version < 10 {
			return errors.New("it knows no topic ids; Kafka 2.8 or later is needed")
		}
		*topic = c.cluster.routes.learn(resp)
		return asError(resp.Topics[0].Err)
	}
}

// TopicNames lists the topics that the ACLs let this client describe, in order.
func (c *Client) TopicNames() (names []string, err error) {
	err = c.toAny(func(b *sarama.Broker) error {
		resp, err := b.GetMetadata(&sarama.MetadataRequest{Version: 10})
		if err != nil {
			return err
		}
		for _, topic := range resp.Topics {
			names = append(names, topic.Name)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listing the topics: %w", err)
	}
	slices.Sort(names)
	return names, nil
}

// noTopic is also Kafka's own code, which is transient: brokers hear of a new topic at different times.
type noTopic string

func (e noTopic) Error() string { return fmt.Sprintf("topic %q %v", string(e), ErrNoTopic) }
func (noTopic) Unwrap() []error { return []error{ErrNoTopic, sarama.ErrUnknownTopicOrPartition} }

// Settings are a topic's settings by Kafka's names, with the broker's defaults filled in.
type Settings map[string]string

// Int returns a numeric setting, or fallback if the broker has none of that name.
func (s Settings) Int(name string, fallback int64) int64 {
	if n, err := strconv.ParseInt(s[name], 10, 64); err == nil {
		return n
	}
	return fallback
}

// Compacts reports whether Kafka keeps only the last record of each key.
func (s Settings) Compacts() bool { return strings.Contains(s["cleanup.policy"], "compact") }

// Expires reports whether Kafka deletes records by their age or the log's size.
func (s Settings) Expires() bool { return strings.Contains(s["cleanup.policy"], "delete") }

// Unclean reports whether a replica that lacks committed records may become the leader.
func (s Settings) Unclean() bool {
	return strings.EqualFold(s["unclean.leader.election.enable"], "true")
}

// Restamps reports whether Kafka replaces the records' timestamps.
func (s Settings) Restamps() bool { return s["message.timestamp.type"] == "LogAppendTime" }

// Retention is how many milliseconds records are kept for, or -1 if there is no such limit.
func (s Settings) Retention() int64 {
	if !s.Expires() {
		return -1
	}
	return s.Int("retention.ms", -1)
}

// MinInSync is how many replicas must be in sync for a partition to take a write.
func (s Settings) MinInSync() int { return int(s.Int("min.insync.replicas", 1)) }

// MaxBatchBytes is the size of the largest batch that the topic takes.
func (s Settings) MaxBatchBytes() int { return int(s.Int("max.message.bytes", 1<<20)) }

// Settings returns a topic's settings.
func (c *Client) Settings(topic string) (Settings, error) {
	settings, err := c.describeConfigs(sarama.TopicResource, topic)
	doing := fmt.Sprintf("reading the settings of topic %q", topic)
	return settings, access{operation: "DescribeConfigs", topic: topic}.explain(doing, err)
}

func (c *Client) describeConfigs(kind sarama.ConfigResourceType, name string) (Settings, error) {
	settings := Settings{}
	err := c.withRetry(func() error {
		return c.toAny(func(b *sarama.Broker) error {
			resp, err := b.DescribeConfigs(&sarama.DescribeConfigsRequest{
				Version: 2, Resources: []*sarama.ConfigResource{{Type: kind, Name: name}},
			})
			if err != nil {
				return err
			}
			if len(resp.Resources) != 1 {
				return errIncomplete
			}
			for _, entry := range resp.Resources[0].Configs {
				settings[entry.Name] = entry.Value
			}
			return asError(sarama.KError(resp.Resources[0].ErrorCode))
		})
	})
	return settings, err
}

// GrowTopic gives a topic at least that many partitions, and returns it once they show.
func (c *Client) GrowTopic(name string, partitions int32) (Topic, error) {
	err := c.toController(name, func(b *sarama.Broker) error {
		resp, err := b.CreatePartitions(&sarama.CreatePartitionsRequest{
			Version: 1, TopicPartitions: map[string]*sarama.TopicPartition{name: {Count: partitions}},
			Timeout: requestTimeout / 2,
		})
		if err != nil {
			return err
		}
		result := resp.TopicPartitionErrors[name]
		if result == nil {
			return errIncomplete
		}
		return withMessage(result.Err, result.ErrMsg)
	})
	if err != nil && !errors.Is(err, sarama.ErrInvalidPartitions) { // the code for "has that many already"
		doing := fmt.Sprintf("adding partitions to topic %q", name)
		return Topic{}, access{operation: "Alter", topic: name}.explain(doing, err)
	}
	return c.awaitTopic(name, partitions)
}

func (c *Client) awaitTopic(name string, partitions int32) (topic Topic, err error) {
	err = c.withRetry(func() error {
		if topic, err = c.Topic(name); err == nil && topic.Partitions < partitions {
			return fmt.Errorf("topic %q still has %d partitions: %w", name, topic.Partitions,
				sarama.ErrLeaderNotAvailable)
		}
		return err
	})
	return topic, err
}

func (c *Client) toController(topic string, req request) error {
	return c.withRetry(func() error {
		if _, err := c.Topic(topic); err != nil && !errors.Is(err, ErrNoTopic) {
			return err
		}
		controller := c.cluster.routes.controllerAddress()
		if controller == "" {
			return sarama.ErrNotController
		}
		return c.send(controller, req)
	})
}

// Indexes returns those of a topic with so many partitions, for the calls that take a list of them.
func Indexes(partitions int32) []int32 {
	indexes := make([]int32, partitions)
	for i := range indexes {
		indexes[i] = int32(i)
	}
	return indexes
}
