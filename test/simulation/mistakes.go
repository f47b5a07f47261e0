package simulation

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/simulation/kafkamodel"
)

// These scenes are operators' mistakes and everyday Kafka commands.

// startWithOtherTarget starts a second relay with the same source and group. It must be refused.
func (w *world) startWithOtherTarget() {
	w.countFault("second relay with another target", "")
	settings := w.config()
	settings.Target.Topic, settings.Target.Previous = "elsewhere", ""
	// With further topics it would stay, to serve those.
	settings.Source.Topics, settings.Rules, settings.Scheduler.DeadlineHeader = nil, nil, ""
	stray := newReplica(w, maxReplicas).launch(settings)
	select {
	case <-stray.exited:
		if stray.err == nil || !strings.Contains(stray.err.Error(), fmt.Sprintf("%q", w.target)) {
			w.failf("the second relay doesn't name the pipeline's target: %v", stray.err)
		}
	case <-time.After(time.Minute):
		w.failf("the second relay isn't refused")
	}
}

// whileDown ends every replica, one way or the other, and starts them again after a change.
func (w *world) whileDown(change func()) {
	var ending sync.WaitGroup
	for _, r := range w.running() {
		ending.Go(pick(w, r.stop, r.kill))
	}
	ending.Wait()
	change()
	for _, r := range w.replicas {
		r.start()
	}
}

// consumeInRelayGroup is a console consumer that was given the relay's group, and reads the source to its end.
func (w *world) consumeInRelayGroup() {
	w.countFault("foreign commits in the relay's group", "")
	commit := func() {
		for i, log := range w.sourceLogs() {
			w.kafka.Commit(w.config().Source.Group, sourceTopic, int32(i),
				kafkamodel.Commit{Offset: log.End(), NamesEpoch: true})
		}
	}
	if w.oneIn(2) {
		w.whileDown(commit)
	} else {
		commit()
	}
}

func (w *world) dropRelayOffsets() {
	w.countFault("the relay's offsets expired", "")
	w.whileDown(func() { w.kafka.ExpireOffsets(w.config().Source.Group) })
}

// leaveUnread stops the consumers, and lets the relay release what it will.
// It first has them read all that the source no longer has, since that couldn't be released again.
func (w *world) leaveUnread() bool {
	if !w.require("the source has every record that is still to come", func() bool {
		for partition, sent := range w.producers.sent {
			start := w.sourceLogs()[partition].Start()
			if slices.ContainsFunc(sent, func(r *kgo.Record) bool { return r.Offset < start && w.checker.Awaits(r) }) {
				return false
			}
		}
		return true
	}) {
		return false
	}
	w.consumers.stop()
	time.Sleep(3 * time.Second)
	return w.require("the ledger has the consumers' last commits",
		w.onEachTarget(func(i int, commit kafkamodel.Commit, _ bool) bool {
			head := w.ledgerHead(i)
			return head.ConsumedTo >= min(commit.Offset, head.OutputEnd)
		}))
}

// onEachTarget returns a condition on the consumers' offsets, which must hold on every partition of the target.
func (w *world) onEachTarget(holds func(partition int, commit kafkamodel.Commit, found bool) bool) func() bool {
	return func() bool {
		for i := range w.kafka.Partitions(w.target) {
			if commit, found := w.kafka.Committed(consumerGroup, w.target, int32(i)); !holds(i, commit, found) {
				return false
			}
		}
		return true
	}
}

// changeTarget follows the manual, with records unread in the old target.
func (w *world) changeTarget() {
	if !w.leaveUnread() {
		return
	}
	w.whileDown(func() { w.previous, w.target = w.target, w.target+"2" })
	w.countFault("target changed", w.target)
	w.restartConsumers()
}

func (w *world) deleteTarget() {
	if w.kafka.NoTopicIDs || !w.leaveUnread() { // without ids, only a shorter log shows a deletion
		return
	}
	// Before Kafka 3.6, a late write to the old topic would open a transaction in the new one that nothing ever ends.
	w.kafka.Unverified = false
	w.countFault("target deleted", w.target)
	if w.oneIn(2) {
		w.whileDown(func() { w.kafka.DeleteTopic(w.target) })
	} else {
		w.kafka.DeleteTopic(w.target)
	}
	w.restartConsumers()
}

// restartConsumers starts them on a target that may not exist yet. It then waits until the relay has released
// again what was unread in the last one, so that the next storm's retention doesn't take that first.
func (w *world) restartConsumers() {
	marks := w.producers.sendToEach()
	time.Sleep(w.upTo(10 * time.Second))
	w.consumers.start(w.target)
	w.awaitDelivery(marks)
}

func (w *world) awaitDelivery(records []*kgo.Record) {
	w.require("the scene's records are delivered", func() bool {
		return !slices.ContainsFunc(records, w.checker.Awaits)
	})
}

// expireTarget has the target's retention pass twice while the consumers are down.
// What the first time takes must be counted, and the second must find nothing.
func (w *world) expireTarget() {
	w.consumers.stop()
	for partition := range w.sourceLogs() {
		w.producers.send(w.heavyName(), int32(partition), 500)
	}
	var released int64
	w.require("the relay has stopped releasing", func() bool {
		time.Sleep(time.Minute) // it takes the relay that long to find out that only this topic's consumers are down
		before := released
		released = 0
		for _, log := range w.kafka.Partitions(w.target) {
			released += log.End()
		}
		return released == before
	})
	w.countFault("target's retention passed unread", w.target)
	countedBefore := w.lostSoFar()
	w.mayCountLost = true
	expired := w.expireUnread()
	time.Sleep(15 * time.Second)
	if again := w.expireUnread(); again > 0 {
		w.failf("after %d records had expired unread, %d more were released", expired, again)
	}
	w.require("the expired records are counted", func() bool { return w.lostSoFar()-countedBefore >= float64(expired) })
	w.require("their offsets are past the expired records",
		w.onEachTarget(func(i int, commit kafkamodel.Commit, _ bool) bool {
			return commit.Offset >= w.kafka.Partitions(w.target)[i].Start()
		}))
	w.consumers.start(w.target)
}

// expireUnread empties the target, and returns how many records the consumers have thus missed.
func (w *world) expireUnread() (missed int) {
	for i, log := range w.kafka.Partitions(w.target) {
		commit, _ := w.kafka.Committed(consumerGroup, w.target, int32(i))
		unread, _ := log.Read(max(commit.Offset, log.Start()), math.MaxInt)
		w.allowMissing(unread, func(*kgo.Record) bool { return true })
		log.DeleteBefore(log.Stable())
		missed += len(unread)
	}
	return missed
}

// truncateSource is an unclean election that loses records which the relay has read, and maybe released.
// New ones then take their offsets, and must all be delivered.
func (w *world) truncateSource() {
	partition := w.anyPartition()
	log, producer := w.sourceLogs()[partition], w.thinName()
	w.producers.stopped, w.mayCountLost = true, true
	cut := log.End()
	for range 1 + w.rng.IntN(5) {
		log.Append(w.producers.records(producer, partition, 20, 32)...) // the checker doesn't expect these
	}
	time.Sleep(w.upTo(4 * time.Second))

	w.countFault("source truncated", fmt.Sprint("partition ", partition, " from ", log.End(), " to ", cut))
	var regrown []*kgo.Record
	truncate := func() {
		log.Truncate(cut)
		time.Sleep(pick(w, 0, time.Second))
		regrown = w.producers.records(producer, partition, 1+w.rng.IntN(150), 32)
		w.producers.append(regrown)
	}
	if w.oneIn(2) {
		w.whileDown(truncate)
	} else {
		truncate()
	}
	w.producers.stopped = false
	w.awaitDelivery(regrown)
}

// upgradeBrokers gives the topics their ids.
func (w *world) upgradeBrokers() {
	if w.kafka.NoTopicIDs {
		w.countFault("topic ids appeared", "")
		w.kafka.NoTopicIDs = false
	}
}

// An opening is how the consumers come to the target, around the relay's first start.
type opening func(*world)

var openings = []opening{
	(*world).consumersWait, (*world).consumersWait, (*world).consumersComeLate, (*world).consumersStillReadSource,
}

func (w *world) consumersWait() { w.consumers.start(w.target) }

// consumersComeLate is after Kafka has dropped the offsets that the relay gave them.
func (w *world) consumersComeLate() {
	if w.awaitWork() {
		time.Sleep(2 * time.Second)
		w.countFault("consumers' first offsets expired", "")
		w.kafka.ExpireOffsets(consumerGroup)
		w.require("the relay has given them new ones",
			w.onEachTarget(func(_ int, _ kafkamodel.Commit, found bool) bool { return found }))
		w.consumers.start(w.target)
	}
}

// consumersStillReadSource has them move only after the relay has started. They may not be members of their group.
func (w *world) consumersStillReadSource() {
	w.countFault("consumers still read the source", "")
	for i := range w.sourceLogs() {
		w.kafka.Commit(consumerGroup, sourceTopic, int32(i), kafkamodel.Commit{NamesEpoch: true})
	}
	w.consumers.start(sourceTopic)
	time.Sleep(w.upTo(20 * time.Second))
	w.consumers.start(w.target)
}
