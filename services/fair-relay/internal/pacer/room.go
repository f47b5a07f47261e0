package pacer

import (
	"cmp"
	"math"
)

const (
	// The queue that is aimed at lasts for three commits, but at least the first of these seconds for each partition,
	// and at most the second. It is longer by a part of the interval, since errors have that long to add up,
	// and by a part of a job, which may end early.
	leastAim, quickAim   = 0.03, 0.12
	intervalAim, jobsAim = 0.03, 0.45
	// The uncommitted work may be this many intervals, on top of the queue. So a dead consumer stops the flow.
	uncommittedIntervals = 1.25
	// The aim and that limit already cover the records in a transaction that takes no more than these seconds.
	quickWrite = 0.03

	// The quick lane may take this part of the consumer's time ahead of the pace.
	quickShare = 0.5
	// A backlog of more records than this is a flood.
	floodRecords = 256
	// While no commit comes, a producer with no more than this waiting counts as a small one.
	smallBacklog = 50

	// A member that has been silent for this long, and for three of its intervals, may be waiting for a full batch.
	// It then gets twice as many records after each such time, or at least this part of its usual rate.
	silenceAllowed, doubling, trickle = 20, 15, 0.1
)

// A Request asks for room for one producer's records.
type Request struct {
	Record  Jobs // the next one
	Backlog int  // how many of them wait for this consumer
	// Family stands for the producer in all its topics, if there are several.
	Family Kind
}

// IsFlood reports whether so many records on this replica are more than an ordinary batch.
func (p *Pacer) IsFlood(backlog int) bool { return float64(backlog) > floodRecords*p.owned }

// Room is the answer to a Request.
type Room struct {
	// OnlyInTopic says of ProducerFull that the producer may have room in another topic.
	OnlyInTopic bool
	Records     int
	// Refusal says what else is refused too, if there is no room.
	Refusal Refusal

	passage passage
}

// A Refusal says how far a lack of room extends.
type Refusal uint8

const (
	// ConsumerFull means that there is no room for any backlog.
	ConsumerFull Refusal = iota
	// ProducerFull means that other producers may still have room.
	ProducerFull
	// PartitionFull means that the consumer's other partitions may still have room.
	PartitionFull
)

// A passage is the rule under which records get through.
type passage uint8

const (
	byPace passage = iota
	byQuickLane
	bySilence
)

// Room says how many of a producer's records may go to a partition now.
func (p *Pacer) Room(now float64, log *Log, r Request) Room {
	switch {
	case !log.observed:
		return Room{Refusal: PartitionFull}
	case p.config.MaxLag > 0:
		left := float64(p.config.MaxLag) - log.records - log.picked.Records()
		return Room{Records: records(left), Refusal: PartitionFull}
	case log.stuck && !p.member && !log.attended: // whoever reads its topic is likely to be down
		return Room{Refusal: PartitionFull}
	case log.stuck:
		return p.stalledRoom(now, r, log.Waited(now), log.extras, log.records, PartitionFull)
	}
	room := p.pacedRoom(now, r)
	if room.Records > 0 {
		return room
	}
	p.since.heldAt = now
	switch overdue := p.overdue(now); {
	case overdue == 0:
		return room
	case p.member:
		return p.stalledRoom(now, r, overdue, p.since.extras, p.queue.records, ProducerFull)
	case log.IsAwaited(): // a group without members is more likely to be down, or misspelled
		return Room{Refusal: PartitionFull}
	default: // but it may be several programs, and one record shows whether this partition's is still there
		return Room{Records: 1, Refusal: PartitionFull}
	}
}

func (p *Pacer) pacedRoom(now float64, r Request) Room {
	p.accounts.expect(now, r.Record)
	job, aim := p.accounts.work(r.Record), p.aim()
	room, unspent := Room{}, p.mostUncommitted()+p.burst(now, aim)-p.queue.work
	var seconds float64
	switch {
	case p.isShareGroup():
		seconds, unspent = p.leaseRoom(now, job), unspent+float64(p.leases.members)*p.queue.longestJob
	case p.queue.records < 2: // some clients commit a job only once they have the next
		seconds = p.queueRoom(now, aim, job)
	default:
		seconds = min(p.queueRoom(now, aim, job), unspent)
	}
	// Without this, a small producer's records would wait for room, and then again behind another replica's.
	if seconds <= 0 && r.Record.Quick && (unspent+aim > 0 || p.member && unspent+p.mostUncommitted() > 0) {
		seconds, room.passage = p.quickRoom(now), byQuickLane
	}
	if seconds <= 0 {
		p.since.pacedAt = now
		return room
	}
	inTopic, inAll := p.windowRoom(now, r)
	room.Records, room.Refusal = records(min(seconds/job, inTopic, inAll)), ProducerFull
	room.OnlyInTopic = r.Family != 0 && records(inAll) > 0
	return room
}

// slowness is what a transaction takes beyond a quick one. So much more work must be on its way to a busy consumer.
// It is allowed no sooner, since all that is on its way may turn out to cost a hundred times as much.
func (p *Pacer) slowness() float64 { return max(p.writeTime-quickWrite, 0) }

func (p *Pacer) mostUncommitted() float64 {
	return uncommittedIntervals*p.cadence.patience() + p.aim() + p.slowness()
}

// records rounds up, so that a job that is longer than all the room there ever is still gets through.
func records(n float64) int { return int(min(math.Ceil(max(n-1e-6, 0)), math.MaxInt32)) }

// queueRoom is the seconds of work that would bring the predicted queue up to the aim.
func (p *Pacer) queueRoom(now, aim, job float64) float64 {
	aim += p.burst(now, aim)
	room := aim - p.contention.shortfall(aim, job) - p.ahead(now) - p.contention.unheard(now, aim)
	// Waiting until there is room for a good few makes for fewer transactions.
	p.queue.full = room <= 0 || p.queue.full && room < min(aim/4, 0.1)
	if p.queue.full {
		return 0
	}
	return room * p.contention.Time
}

func (p *Pacer) quickRoom(now float64) float64 {
	return (p.usualAim() - max(p.quickAhead-now, 0)*quickShare) * p.owned
}

// burst is the work beyond the aim that a consumer may get by now, if it has had time to spare at its last commits.
// An even pace only ever shows that it keeps up. A burst just before a commit shows how much faster it is.
// So it comes in steps, each larger than the one before and closer to the commit: the later a step, the more it
// proves, and the likelier the consumer is still at it.
func (p *Pacer) burst(now, aim float64) float64 {
	var all float64
	switch spare := p.learner.spare; {
	case spare <= 0:
		return 0
	case spare == 1:
		all = aim
	default:
		all = max(3*aim, p.cadence.interval()/2)
	}
	for lead, left := commitLead, p.cadence.untilNext(now)-p.writeTime; left > lead; lead *= 4 {
		if 4*lead > p.cadence.interval()/4 {
			return 0
		}
		all /= 2
	}
	return all
}

// aim is the queue that the pacer tries to keep, in seconds.
func (p *Pacer) aim() float64 { return max(p.usualAim(), p.Probed()) }

func (p *Pacer) usualAim() float64 {
	if p.isShareGroup() {
		return p.leaseAim()
	}
	interval, job := p.cadence.interval(), p.queue.longestJob
	aim := cmp.Or(p.config.QueueDelay,
		min(max(3*interval, leastAim*float64(len(p.logs))), quickAim)+intervalAim*interval+
			jobsAim*math.Sqrt(max(interval, job)*job)+p.contention.lateness/4)
	// A partition is written by one transaction at a time, so the queue must at least last until the next has ended.
	return max(aim+p.writeTime/2, p.writeTime)
}

// overdue is how long the consumer has been silent beyond what its habits and its jobs explain.
func (p *Pacer) overdue(now float64) float64 {
	overdue := p.silence(now) - max(silenceAllowed, 3*p.cadence.wait, 2*p.since.work)
	if overdue <= 0 || !p.hasUnread() {
		return 0
	}
	return overdue
}

// stalledRoom is for a consumer, or one of its partitions, that has gone so long without a commit. It may be hung, or
// be working past a record that pins its commit, or wait for a full batch. Small producers go on, as they do
// no harm in the first case and need it in the second. Floods get what the third needs, slowly.
func (p *Pacer) stalledRoom(now float64, r Request, waited, extras, uncommitted float64, refusal Refusal) Room {
	job, most := p.accounts.work(r.Record), float64(p.config.MaxWindow)
	if float64(r.Backlog) <= smallBacklog*p.owned {
		allowed := min(p.quickRoom(now)/job, most-uncommitted)
		return Room{Records: records(allowed), Refusal: refusal, passage: byQuickLane}
	}
	doubled := p.firstWindow() * (math.Exp2(waited/doubling) - 1)
	allowed := min(doubled, max(2*p.cadence.batch(), trickle*p.owned*waited/job))
	return Room{Records: int(max(min(allowed-extras, most-uncommitted), 0)), Refusal: refusal, passage: bySilence}
}
