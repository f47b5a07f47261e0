package kafkamodel

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type topic struct {
	id         [16]byte
	settings   map[string]string
	partitions []*Partition
}

var defaultSettings = map[string]string{
	"cleanup.policy": "delete", "retention.ms": "604800000", "retention.bytes": "-1", "max.message.bytes": "1048588",
	"min.insync.replicas": "2", "message.timestamp.type": "CreateTime", "unclean.leader.election.enable": "false",
}

// CreateTopic creates a topic. Its settings are only reported:
// retention and compaction happen when they are called for.
func (c *Cluster) CreateTopic(name string, partitions int32, settings map[string]string) {
	t := &topic{settings: maps.Clone(defaultSettings)}
	maps.Copy(t.settings, settings)
	binary.BigEndian.PutUint64(t.id[8:], uint64(c.next()))
	c.topics[name] = t
	c.GrowTopic(name, partitions)
}

// GrowTopic gives a topic that many partitions.
func (c *Cluster) GrowTopic(name string, partitions int32) {
	for t := c.topics[name]; len(t.partitions) < int(partitions); {
		t.partitions = append(t.partitions, newPartition(c.candidate()))
	}
}

// DeleteTopic deletes a topic, and the groups' offsets on it.
func (c *Cluster) DeleteTopic(name string) {
	delete(c.topics, name)
	maps.DeleteFunc(c.offsets, func(key offsetKey, _ Commit) bool { return key.topic == name })
}

// Partitions returns those of a topic, or none if there is no such topic.
func (c *Cluster) Partitions(name string) []*Partition {
	if t := c.topics[name]; t != nil {
		return t.partitions
	}
	return nil
}

func (s *state) partition(name string, index int32) *Partition {
	if t := s.topics[name]; t != nil && int(index) < len(t.partitions) {
		return t.partitions[index]
	}
	return nil
}

// led returns a partition that the broker believes it leads. The client's leader epoch may be -1.
func (b *broker) led(name string, index, leaderEpoch int32) (*Partition, *kerr.Error) {
	switch p := b.view().partition(name, index); {
	case p == nil:
		return nil, kerr.UnknownTopicOrPartition
	case leaderEpoch > p.epoch:
		return nil, kerr.UnknownLeaderEpoch
	case leaderEpoch >= 0 && leaderEpoch < p.epoch:
		return nil, kerr.FencedLeaderEpoch
	case p.leader != b.id:
		return nil, kerr.NotLeaderForPartition
	default:
		return p, nil
	}
}

func (b *broker) metadata(req *kmsg.MetadataRequest) *kmsg.MetadataResponse {
	view, resp := b.view(), kmsg.NewPtrMetadataResponse()
	inSync := view.replicasInSync()
	for _, id := range inSync {
		resp.Brokers = append(resp.Brokers, kmsg.MetadataResponseBroker{NodeID: id, Host: hostOf(id), Port: port})
	}
	resp.ControllerID = b.id
	topics := req.Topics
	if topics == nil { // which asks for all
		for _, name := range slices.Sorted(maps.Keys(view.topics)) {
			topics = append(topics, kmsg.MetadataRequestTopic{Topic: &name})
		}
	}
	for _, asked := range topics {
		answer := kmsg.MetadataResponseTopic{Topic: asked.Topic, ErrorCode: kerr.UnknownTopicOrPartition.Code}
		if t := view.topics[*asked.Topic]; t != nil {
			answer.ErrorCode = 0
			if !b.NoTopicIDs {
				answer.TopicID = t.id
			}
			for i, p := range t.partitions {
				answer.Partitions = append(answer.Partitions, kmsg.MetadataResponseTopicPartition{
					Partition: int32(i), Leader: p.leader, LeaderEpoch: p.epoch,
					Replicas: []int32{0, 1, 2}, ISR: inSync,
				})
			}
		}
		resp.Topics = append(resp.Topics, answer)
	}
	return resp
}

func (b *broker) createTopics(req *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	resp := kmsg.NewPtrCreateTopicsResponse()
	for _, asked := range req.Topics {
		var err *kerr.Error
		switch {
		case b.stale != nil:
			err = kerr.RequestTimedOut
		case b.topics[asked.Topic] != nil:
			err = kerr.TopicAlreadyExists
		case !req.ValidateOnly:
			settings := map[string]string{}
			for _, setting := range asked.Configs {
				settings[setting.Name] = *setting.Value
			}
			b.CreateTopic(asked.Topic, asked.NumPartitions, settings)
		}
		resp.Topics = append(resp.Topics, kmsg.CreateTopicsResponseTopic{Topic: asked.Topic, ErrorCode: codeOf(err)})
	}
	return resp
}

func (b *broker) createPartitions(req *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	resp := kmsg.NewPtrCreatePartitionsResponse()
	for _, asked := range req.Topics {
		var err *kerr.Error
		switch {
		case b.stale != nil:
			err = kerr.RequestTimedOut
		case b.topics[asked.Topic] == nil:
			err = kerr.UnknownTopicOrPartition
		case len(b.Partitions(asked.Topic)) >= int(asked.Count):
			err = kerr.InvalidPartitions
		default:
			b.GrowTopic(asked.Topic, asked.Count)
		}
		resp.Topics = append(resp.Topics,
			kmsg.CreatePartitionsResponseTopic{Topic: asked.Topic, ErrorCode: codeOf(err)})
	}
	return resp
}

func (b *broker) describeConfigs(req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	resp := kmsg.NewPtrDescribeConfigsResponse()
	for _, asked := range req.Resources {
		answer := kmsg.DescribeConfigsResponseResource{
			ResourceType: asked.ResourceType, ResourceName: asked.ResourceName,
		}
		if t := b.view().topics[asked.ResourceName]; t == nil {
			answer.ErrorCode = kerr.UnknownTopicOrPartition.Code
		} else {
			for name, value := range t.settings {
				answer.Configs = append(answer.Configs,
					kmsg.DescribeConfigsResponseResourceConfig{Name: name, Value: &value})
			}
		}
		resp.Resources = append(resp.Resources, answer)
	}
	return resp
}
