package core

import (
	"cmp"
	"math"
	"slices"

	"github.com/fairway/fairway/services/fair-relay/internal/pacer"
)

const (
	// A record counts for at least this much of a release, which is what it takes in memory.
	minRecordBytes = 200
	// A producer stays with one partition for at least this many seconds of work, or this many records. Some clients
	// commit after each partition's batch, and would spend much of their time on that with short batches.
	leastStreak, leastStreakRecords = 0.1, 8
	// It moves on after at most this many, so that its partitions stay level in record time. A consumer with windows
	// of that time holds a partition back that is ahead, and would wait for records that the relay has no room for.
	maxStreak = 500
	// A turn is at least this many seconds of the consumer's time. Nobody could notice shorter ones, and each costs
	// the relay as much to keep track of as several records do.
	shortestTurn = 0.001
	// A round ends once so many producers have had no room of their own.
	mostPassedOver = 64
)

// A lane is the scheduler's quick lane or its round.
type lane int

const (
	roundLane lane = iota
	quickLane
	lanes
)

// round picks what each consumer has room for.
func (c *Core) round(now float64) {
	c.rounds++
	c.due, c.retryAt = false, 0
	c.limits.Open(now)
	// The consumers take turns at being first, since they may share a rate limit.
	consumers := c.groups[0].consumers
	for _, g := range c.groups[1:] {
		consumers = append(slices.Clip(consumers), g.consumers...)
	}
	for i := range consumers {
		if s := consumers[(c.rounds+i)%len(consumers)].schedule; s != nil {
			if left := c.pickFor(now, s); left {
				c.retryIn(now, s.consumer.pacer.Aim()/10)
			}
		}
	}
	if c.limits.AwaitTime() {
		c.retryIn(now, roundSpacing)
	}
}

func (c *Core) retryIn(now, seconds float64) {
	at := now + max(soonestRetry, min(seconds, latestRetry))
	c.retryAt = min(cmp.Or(c.retryAt, at), at)
}

// A picker is one schedule's part in a round.
type picker struct {
	*Core
	*Schedule
	now        float64
	open       [lanes]int   // partitions that have records waiting and haven't been found full
	passedOver []*Producer  // whose windows are shut
	shut       []pacer.Kind // the windows that have been found so
	floods     int          // the producers that are flooding, up to mostPassedOver; 0 unless time is shared
	rooms      []pacer.Room // by group, for the record at hand
}

// pickFor goes in the scheduler's order for as long as there is room, and reports whether records are left.
func (c *Core) pickFor(now float64, s *Schedule) (left bool) {
	k := picker{Core: c, Schedule: s, now: now}
	left = k.reopen()
	if !s.Ready() {
		return left
	}
	if c.config.Unit == Time {
		for _, p := range s.backlogged[:min(len(s.backlogged), mostPassedOver)] {
			if s.consumer.pacer.IsFlood(p.waiting) {
				k.floods++
			}
		}
		s.timeTurn()
	}
	for more := true; more; {
		flow, quick := s.Next()
		more = flow != nil && k.serve(flow.Value, quick)
	}
	for _, p := range k.passedOver {
		p.passedOver = false
		p.update(0)
	}
	return left || s.Ready()
}

// reopen lets the queues go on that were parked until their partition has room, and reports whether some stay parked.
func (k *picker) reopen() (parked bool) {
	for _, p := range k.consumer.partitions {
		if p.ownership == nil || p.waiting == 0 || p.leader() != k.consumer {
			continue
		}
		k.wakeLenders(p)
		for l, queues := range p.parked {
			if len(queues) > 0 && queues[0].producer != nil {
				records, refusal, _ := k.room(queues[0], lane(l) == quickLane)
				if records == 0 && refusal == pacer.PartitionFull {
					p.closedIn[l], parked = k.rounds, true
					continue
				}
			}
			for _, q := range queues {
				q.parked = false
				if q.producer != nil {
					k.refresh(q)
				}
			}
			clear(queues)
			p.parked[l] = queues[:0]
			k.open[l]++
		}
	}
	return parked
}

// serve picks a run of the producer's records, or else takes it out of the way. It reports whether the round goes on.
func (k *picker) serve(p *Producer, quick bool) bool {
	if !k.limits.Admit(k.now, &p.limits, p.waiting, int(p.first.bytes)) {
		return true
	}
	q := p.first
	if q.lending {
		return k.lend(q)
	}
	if !k.canGo(q) {
		return true
	}
	records, refusal, record := k.room(q, quick)
	switch {
	case records > 0:
		k.pick(Run{Queue: q, Quick: quick, record: record}, records)
		return true
	case refusal == pacer.PartitionFull:
		return k.park(q, quick)
	case refusal == pacer.ProducerFull && k.tryNextTopic(p):
		return true
	case refusal == pacer.ProducerFull && len(k.passedOver) < mostPassedOver && !k.waitsFor(p):
		p.passedOver, k.passedOver = true, append(k.passedOver, p)
		p.update(0)
		if p.flow.TenantWaiting() == 0 { // else its tenant loses no turn
			p.passedOverAt = cmp.Or(p.passedOverAt, k.Level(p.flow))
		}
		return true
	default:
		return false
	}
}

// tryNextTopic is for a producer whose window is shut in one topic, since it has one in each.
// It reports whether there is another that hasn't been tried in this round.
func (k *picker) tryNextTopic(p *Producer) bool {
	if !k.rooms[len(k.rooms)-1].OnlyInTopic {
		return false
	}
	k.shut = append(k.shut, p.first.kind)
	for q := p.first.next; q != p.first; q = q.next {
		if !slices.Contains(k.shut, q.kind) {
			p.first, p.streak = q, 0
			return true
		}
	}
	return false
}

// waitsFor reports whether the others should wait while a producer's window is shut. While the consumer's speed is
// being found out, every window is, and floods would share by their windows and not by their weights. So the others
// then wait for a flood's next commit, unless there are so many floods that no window would ever open that way.
func (k *picker) waitsFor(p *Producer) bool {
	pacer := k.consumer.pacer
	if !pacer.IsFlood(p.waiting) || !pacer.IsSpeedingUp() {
		return false
	}
	left := pacer.CommitsPerHalfLife()
	for i := 0; i < len(k.backlogged) && left > 0; i++ {
		if pacer.IsFlood(k.backlogged[i].waiting) {
			left--
		}
	}
	return left > 0
}

// park takes a queue out of its producer's ring, unless no partition has room. The round then just
// ends, which keeps the producers' order and saves visiting them all.
func (k *picker) park(q *Queue, quick bool) bool {
	l, p := roundLane, q.partition
	if quick {
		l = quickLane
	}
	if p.closedIn[l] != k.rounds {
		p.closedIn[l] = k.rounds
		k.open[l]--
	}
	if k.open[l] <= 0 {
		return false
	}
	q.parked, p.parked[l] = true, append(p.parked[l], q)
	k.refresh(q)
	k.retryIn(k.now, soonestRetry)
	return true
}

// room returns how many of a queue's records may be picked, or why none may, and what one of them is to the pacers.
func (k *picker) room(q *Queue, quick bool) (records int, refusal pacer.Refusal, record pacer.Jobs) {
	p := q.partition
	records = p.maxBytes
	if p.picks != nil {
		records -= p.picks.bytes
	}
	if records <= 0 {
		return 0, pacer.PartitionFull, record
	}
	records = (records-1)/max(int(q.bytes), minRecordBytes) + 1
	record = q.record()
	record.Quick = quick
	request := pacer.Request{Record: record, Backlog: q.producer.waiting}
	if len(k.targets) > 1 {
		request.Family = pacer.FamilyOf(q.Name)
	}
	room := k.askPacers(p, request)
	if room.Records == 0 {
		refuser := p.target.audience[len(k.rooms)-1]
		refuser.group.refusedAt = k.now
		if refuser != p.target.lead { // its consumers have other partitions than this one
			room.Refusal = pacer.PartitionFull
		} else if room.Refusal != pacer.PartitionFull {
			k.limitedAt = k.now
		}
	}
	return min(records, room.Records), room.Refusal, record
}

// askPacers returns the least room that the partition's consumers have. It stops at the first that has none.
func (k *picker) askPacers(p *Partition, request pacer.Request) pacer.Room {
	least := pacer.Room{Records: math.MaxInt}
	k.rooms = k.rooms[:0]
	for i, reader := range p.readers {
		room := pacer.Room{Records: math.MaxInt}
		if p.setsPace(i) {
			room = reader.pacer.Room(k.now, p.logs[i], request)
		}
		k.rooms = append(k.rooms, room)
		if room.Records < least.Records {
			least = room
		}
		if least.Records == 0 {
			break
		}
	}
	return least
}

// record is what a queue's next record is expected to be. An operator's rule overrules the producer's own header.
func (q *Queue) record() pacer.Jobs {
	return pacer.Jobs{
		Kind: q.kind, Records: 1, DeclaredSeconds: cmp.Or(q.producer.cost, float64(q.declaredSeconds)),
	}
}

// price is what the scheduler charges for a record, but for a discount.
func (k *picker) price(q *Queue, record pacer.Jobs) (price, discount float64) {
	price = 1
	switch k.config.Unit {
	case Bytes:
		price = float64(max(q.bytes, 1))
	case Time:
		request := pacer.Request{Record: record, Backlog: q.producer.waiting}
		price, discount = k.consumer.pacer.Price(k.now, request, q.producer.flow.TenantWaiting(), k.floods)
	}
	return price, discount
}

// pick fills a run with up to most of its queue's records, for as long as it is the payer's turn.
func (k *picker) pick(run Run, most int) {
	q, record, payer := run.Queue, run.record, run.payer()
	p := q.partition
	cost := k.consumer.pacer.Work(record)
	// Longer streaks make for fewer partitions in a transaction. But a consumer may work on its
	// partitions side by side, so each should have something in the queue.
	seconds := k.consumer.pacer.Aim() / float64(2*len(k.consumer.partitions))
	if !k.consumer.pacer.CommitsSeldom() {
		seconds = max(seconds, min(leastStreak, leastStreakRecords*cost))
	}
	streak := int(min(math.Ceil(seconds/cost), maxStreak))
	most = q.Ready(min(most, max(streak-int(payer.streak), 1)))

	gained := 0.0 // a flood is owed the turns that it lost to other floods while its window was shut
	if payer.passedOverAt > 0 && k.floods > 1 && run.lender == nil {
		missed := max(k.Level(payer.flow)-payer.passedOverAt, 0)
		gained = -k.unit * missed / k.sharing.replicasOf(payer.contender)
	}
	payer.passedOverAt = 0
	price, discount := k.price(q, record)
	run.charge, run.tab = (price-discount)/k.unit*k.sharing.replicasOf(payer.contender), q.producer.limits.Tab()
	for again := true; again && run.Records < most; {
		k.Charge(payer.flow, run.charge)
		run.Records++
		next, nextQuick := k.Next()
		again = run.tab.Spend(k.now, int(q.bytes)) && next == payer.flow && nextQuick == run.Quick
	}
	run.Bytes, run.DeclaredSeconds = run.Records*int(q.bytes), float64(run.Records)*float64(q.declaredSeconds)

	if gained += discount * float64(run.Records); gained != 0 {
		k.consumer.pacer.Gained(k.now, record.Kind, gained, price)
	}
	jobs := record.Times(float64(run.Records))
	for i, reader := range p.readers {
		if wait := reader.pacer.Picked(k.now, p.logs[i], jobs, k.rooms[i]); p.setsPace(i) {
			run.Wait = max(run.Wait, duration(wait))
		}
	}
	k.sharing.note(cost*float64(run.Records), (price-discount)*float64(run.Records))
	k.addPick(p, run, k.rooms)
	k.nextRound = k.now + roundSpacing

	payer.streak += int32(run.Records)
	if int(payer.streak) >= streak {
		payer.rotate()
	}
	if run.lender == nil { // Charge has told the scheduler
		q.scheduled -= run.Records
		payer.waiting -= run.Records
	} else { // but all of a lender's own records still wait
		k.Add(payer.flow, run.Records)
	}
	k.take(q, run.Records)
}
