// Package slow is the consumer of the demo and the trial: an ordinary member of a group, which takes its time.
package slow

import (
	"context"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/fairway/fairway/pkg/event"
	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/wait"
)

const (
	// CommitEvery is what the docs advise.
	CommitEvery = 100 * time.Millisecond
	// catchUp is how much lateness is made up for, since sleeps overshoot.
	catchUp = 10 * time.Millisecond
)

// A Consumer works on one record at a time, whichever of its partitions that comes from.
type Consumer struct {
	Brokers      []string
	Topic, Group string
	// Login has the TLS and SASL settings, if the brokers need any.
	Login kafka.Config
	// Cost is how long one of a producer's records takes. The relay isn't told.
	Cost func(producer string) time.Duration
	// Handle may be called from several goroutines at once.
	Handle func(producer string, sent time.Time)
}

// Run consumes until ctx ends or something fails.
func (c Consumer) Run(ctx context.Context) error {
	conf := sarama.NewConfig()
	conf.Consumer.IsolationLevel = sarama.ReadCommitted
	conf.Consumer.Offsets.Initial = sarama.OffsetOldest
	conf.Consumer.Offsets.AutoCommit.Interval = CommitEvery
	conf.Consumer.MaxWaitTime = 20 * time.Millisecond // its commits queue behind its fetches
	if err := c.Login.Secure(conf); err != nil {
		return err
	}
	group, err := sarama.NewConsumerGroup(c.Brokers, c.Group, conf)
	if err != nil {
		return err
	}
	defer group.Close()
	m := &member{Consumer: c}
	for ctx.Err() == nil {
		if err := group.Consume(ctx, []string{c.Topic}, m); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

type member struct {
	Consumer
	mu   sync.Mutex
	free time.Time // when the work that has been taken on will be done
}

// reserve puts a record behind those of the other partitions, and returns when it will be done.
func (m *member) reserve(cost time.Duration) time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	if earliest := time.Now().Add(-catchUp); m.free.Before(earliest) {
		m.free = earliest
	}
	m.free = m.free.Add(cost)
	return m.free
}

func (*member) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*member) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (m *member) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		var producer string
		for _, header := range message.Headers {
			if string(header.Key) == event.ProducerHeader {
				producer = string(header.Value)
			}
		}
		if !wait.Sleep(session.Context(), time.Until(m.reserve(m.Cost(producer)))) {
			return nil
		}
		m.Handle(producer, message.Timestamp)
		session.MarkMessage(message, "")
	}
	return nil
}
