//go:build !race

package core_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
)

// onThreeTopics returns a world in which one consumer reads three topics of two partitions. The first has indexes
// 0 and 1.
func onThreeTopics(c client, seed uint64) *world {
	w := newWorldOf(defaults(), 3, 2, 2, seed)
	w.Groups[0].Start(c, 1)
	return w
}

func TestATenantHasOneShareOverAllItsTopics(t *testing.T) {
	for name, c := range map[string]client{"java": java, "spring": spring, "sarama": sarama} {
		eachSeed(t, name, func(seed uint64, f measures) {
			w := onThreeTopics(c, seed)
			w.dump(job{Producer: "everywhere", Cost: 30 * ms}, 120_000)
			w.dump(job{Producer: "once", Cost: 30 * ms}, 120_000, 0, 1)
			w.Run(120)
			seconds, _ := w.use(0, w.Now)
			f.add("off half", math.Abs(seconds["once"]/seconds[""]-0.5))
		}, func(f measures) { f.atMost("off half", 0.05) })
	}
}

func TestCostsAreLearnedForEachTopic(t *testing.T) {
	w := onThreeTopics(spring, 0)
	w.dump(job{Producer: "mixed", Cost: 2 * ms}, 1_000_000, 0, 1)
	w.dump(job{Producer: "mixed", Cost: 100 * ms}, 100_000, 2, 3)
	w.dump(job{Producer: "plain", Cost: 10 * ms}, 100_000, 4, 5)
	w.Run(180)
	seconds, _ := w.use(60, w.Now)
	assert.InDelta(t, 0.5, seconds["plain"]/seconds[""], 0.07)
	assert.Greater(t, w.busy(60, w.Now), 0.95)
}

func TestALimitCoversEveryTopicUnlessItsRuleNamesOne(t *testing.T) {
	w := onThreeTopics(spring, 0)
	w.setRules(
		ruleFor("everywhere", func(r *relayv1.Rule) { r.MaxRecords = new(5.0) }),
		ruleFor("once", func(r *relayv1.Rule) { r.Topic, r.Paused = "source-1", new(true) }))
	w.dump(job{Producer: "everywhere", Cost: 10 * ms}, 12_000)
	w.dump(job{Producer: "once", Cost: 10 * ms}, 600)
	w.Run(10)
	assert.InDelta(t, 300, w.recordsIn(60)["everywhere"], 15)
	_, records := w.use(0, w.Now)
	assert.InDelta(t, 400, records["once"], 0)
}

func TestARuleForOneTopicGivesNoSecondShare(t *testing.T) {
	w := onThreeTopics(spring, 0)
	w.setRules(ruleFor("ruled", func(r *relayv1.Rule) { r.Topic, r.MaxRecords = "source-1", new(1000.0) }))
	w.dump(job{Producer: "ruled", Cost: 10 * ms}, 120_000)
	w.dump(job{Producer: "plain", Cost: 10 * ms}, 120_000)
	records := w.recordsIn(60)
	assert.InDelta(t, 0.5, records["plain"]/records[""], 0.05)
}

func TestAGroupThatHasGoneSetsThePaceOnlyForAMinute(t *testing.T) {
	config := defaults()
	config.Groups = []string{"workers", "archive"}
	w := newWorld(config, 6, 2, 0)
	w.Groups[0].Start(spring, 1)
	w.Groups[1].Start(spring, 1)
	w.Groups[1].Consumers[0].Slowdown = 10
	w.dump(job{Producer: "dump", Cost: 10 * ms}, 1_200_000)
	w.Run(60)
	assert.Less(t, w.busy(20, 60), 0.15)

	w.Groups[1].Start(spring, 0)
	w.Run(140)
	assert.Less(t, w.busy(65, 115), 0.05, "it may only be restarting")
	assert.Greater(t, w.busy(140, 200), 0.95)

	w.Groups[1].Start(spring, 1)
	w.Groups[1].Consumers[0].Slowdown = 10
	w.Run(60)
	assert.Greater(t, w.busy(200, 260), 0.95, "it isn't waited for while it catches up")

	w.Groups[0].Start(spring, 0)
	w.Groups[1].Start(spring, 0)
	w.Run(120)
	before := w.released()
	w.Run(600)
	assert.Equal(t, before, w.released(), "with nobody there, the backlog stays where it can be put in order")
}

// A program that assigns itself its partitions may share its group's name with another, which reads another topic.
func TestATopicThatNobodyReadsAnyMoreGetsNothingAndHoldsUpNoOther(t *testing.T) {
	outside := java.Quickly()
	outside.Outside = true
	for name, quiet := range map[string]float64{"the other is busy": 0, "the other is quiet at first": 60} {
		eachSeed(t, name, func(seed uint64, f measures) {
			w := newWorldOf(defaults(), 2, 2, 2, seed)
			w.Groups[0].Start(outside, 1)
			w.dump(job{Producer: "unread", Cost: 30 * ms}, 120_000, 0, 1)
			w.Run(30)
			for _, at := range w.Groups[0].Consumers[0].Cursors[:2] {
				at.Paused = true
			}
			w.Run(quiet)
			w.dump(job{Producer: "read", Cost: 30 * ms}, 120_000, 2, 3)
			w.Run(90)
			from, unread := w.Now, w.status(0).Uncommitted+w.status(1).Uncommitted
			w.Run(120)
			f.add("busy", w.busy(from, w.Now))
			assert.Equal(f.t, unread, w.status(0).Uncommitted+w.status(1).Uncommitted)
		}, func(f measures) { f.atLeast("busy", 0.9) })
	}
}
