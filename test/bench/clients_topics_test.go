package bench

import (
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/test/rig"
)

// setUpTopics creates several sources, and starts two replicas on them. It returns the targets.
func (t *take) setUpTopics(n int, partitions int32) (targets []string) {
	t.setUp(partitions)
	t.Topics = nil
	for i := range n {
		topic := t.Sibling(fmt.Sprint("-", i))
		t.Create(topic.Source, partitions)
		t.Topics, targets = append(t.Topics, topic.Source), append(targets, topic.Target)
	}
	t.relays = startOn(t.Rig, n*int(partitions), t.Topics...)
	t.mark("the relays are at work")
	return targets
}

// startOn starts two replicas of a relay with these topics or patterns, and waits until they share the partitions.
func startOn(r *rig.Rig, partitions int, topics ...string) (relays []*rig.Relay) {
	for range 2 {
		relays = append(relays, r.NewRelayOf("topics: ['"+strings.Join(topics, "', '")+"']", "").Start())
	}
	awaitShares(r, partitions, relays...)
	return relays
}

// awaitShares waits until each replica is at work on its share of the partitions, for as long as they make progress.
func awaitShares(r *rig.Rig, partitions int, relays ...*rig.Relay) {
	misplaced := func() (n int) {
		time.Sleep(200 * time.Millisecond) // a scrape of thousands of partitions takes CPU from what is measured
		for _, relay := range relays {
			over := relay.Working() - partitions/len(relays)
			n += max(over, -over)
		}
		return n
	}
	rig.AwaitNone(misplaced)
	require.Zero(r.T, misplaced(), "partitions that the replicas have too many or too few")
}
