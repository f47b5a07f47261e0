package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/rig"
)

// addsTopics gives the relay a pattern, with a group of its own. The second topic appears only afterwards.
// Their backlogs are still there for the next step's rollout.
func (p *pipeline) addsTopics(t *testing.T) {
	const backlog = 12_000
	add := func(name string) {
		topic := p.Sibling(name)
		topic.Source, topic.Target, topic.Workers = name, name+".fair", "mailers"
		topic.Client = topic.NewClient()
		topic.Create(topic.Source, partitions)
		topic.SendEach(backlog, func(i int) *kgo.Record {
			return topic.Record(fmt.Sprint("sender", i%5), int32(i%partitions))
		})
		p.mail = append(p.mail, topic)
	}
	add("mail.eu")
	p.upgrade(t, "relay.config.source.topic=events,"+ // the chart's default, which holds only for a single topic
		"relay.config.pipelines[0].topic=mail.*,relay.config.pipelines[0].consumerGroups={mailers}")
	add("mail.us")
	p.awaitSpread(t, 1)
	p.mailers = p.mail[0].Consume(rig.ConsumerOptions{Rate: 300, Also: p.mail[1:]})
	for _, topic := range p.mail {
		until(t, topic.Target+" flows", func() bool { return topic.Checker.Pending() < backlog })
	}
	history, err := output(p.fairwayctl("history"))
	require.NoError(t, err)
	require.Contains(t, history, `producer "dump" flooded`, "the history has outlived every pod")
}
