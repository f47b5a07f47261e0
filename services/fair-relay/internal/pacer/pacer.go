package pacer

import (
	"math"
	"slices"
)

// A new member is noticed within this long.
const noticeTime = 0.25

// Config holds the user's settings.
type Config struct {
	QueueDelay float64 // if set, the queue to aim at
	MaxWindow  int     // how many records may be uncommitted when the consumer doesn't commit
	MaxLag     int     // if set, a fixed limit on each partition's uncommitted records, and no pacing
}

// A Pacer is the gate before one consumer.
type Pacer struct {
	config Config
	logs   []*Log
	member bool    // whether the consumer is a member of its group
	owned  float64 // the part of the Logs that this replica writes

	// What has been learned.
	accounts  accounts
	learner   learner
	cadence   cadence
	probe     probe
	writeTime float64 // from picking records until they can be read
	// inherited is every producer's window, for a while after another replica or the source has shown the speed.
	inherited window

	queue      queue
	since      sinceCommit
	quickAhead float64 // when the quick lane will have paid for what it has taken ahead of the pace
	contention contention
	leases     leases
}

// sinceCommit is what has happened since the last commit.
type sinceCommit struct {
	waiting         float64 // the time of that commit, or since when there has been something to commit
	heldAt, pacedAt float64 // when records were last held back; and the same, because the queue was full
	work            float64 // that the commit left
	extras          float64 // records let through because no commit came
}

// New returns a pacer for a consumer that reads the partitions of these Logs.
// It starts from what is known of the consumer that had them before, if there was one.
func New(now float64, config Config, logs []*Log, member bool, before *Pacer) *Pacer {
	p := &Pacer{
		config: config, member: member, accounts: accounts{costs: newCosts(), byKind: map[Kind]*account{}},
		contention: contention{Share: Share{Time: 1}}, learner: learner{spare: 1},
	}
	if before != nil {
		p.accounts, p.cadence, p.probe.queue = before.accounts.clone(), before.cadence, before.probe.queue
		p.writeTime, p.inherited, p.leases.members = before.writeTime, before.inherited, before.leases.members
		p.learner.spare, p.probe.nextAt, p.probe.pause = before.learner.spare, before.probe.nextAt, before.probe.pause
		p.queue.recounts, p.cadence.last, p.cadence.joined = before.queue.recounts, 0, 0
	}
	if member { // most clients start their timer when they get their partitions
		p.cadence.joined = now - noticeTime
	}
	if member && before != nil && !before.member {
		for _, l := range logs {
			l.postdate(p.cadence.joined)
		}
	}
	p.SetLogs(now, logs)
	return p
}

// SetLogs changes the consumer's partitions.
func (p *Pacer) SetLogs(now float64, logs []*Log) {
	p.logs, p.since.waiting, p.learner.pending = logs, now, nil
	for _, l := range logs {
		l.overtakenAt, l.stuck, l.attended, l.done = 0, false, false, nil
	}
	p.Disturb(now)
	p.Reowned(now)
}

// Reowned follows a change in which of the Logs are Owned.
func (p *Pacer) Reowned(now float64) {
	p.owned = 0
	for _, l := range p.logs {
		if l.Owned {
			p.owned++
		}
	}
	p.owned /= float64(len(p.logs))
	if p.owned == 1 {
		p.contention.lateness = 0
	}
	p.recount(now)
}

// Owned is the part of the consumer's partitions that this replica writes.
func (p *Pacer) Owned() float64 { return p.owned }

// Disturb says that the consumer may have stopped for another reason than its jobs, such as a rebalance.
// The time until its next commit is then only a limit on their costs.
func (p *Pacer) Disturb(now float64) { p.learner.disturbedAt = now }

// Observe looks at what the group's commits have done to the consumer's Logs. Call it after each look at the offsets.
func (p *Pacer) Observe(now float64) {
	advanced := slices.ContainsFunc(p.logs, func(l *Log) bool { return l.advanced })
	jumped := slices.ContainsFunc(p.logs, func(l *Log) bool { return l.jumped })
	if jumped {
		p.Disturb(now)
	}
	if advanced {
		p.noteCommit(now)
	}
	pending := len(p.learner.pending)
	p.learnFromPending(now)
	if advanced || jumped {
		for _, l := range p.logs {
			l.advanced, l.jumped = false, false
		}
		p.accounts.sweep(now, 10*p.halfLife())
		p.recount(now)
		p.since.work = p.queue.work
	} else if len(p.learner.pending) < pending {
		p.recount(p.cadence.last)
		p.since.work = p.queue.work
	}
}

func (p *Pacer) noteCommit(now float64) {
	if slices.ContainsFunc(p.logs, func(l *Log) bool { return l.stoppedShort }) &&
		!slices.ContainsFunc(p.logs, func(l *Log) bool { return l.passedEnd }) {
		for _, l := range p.logs {
			l.passOwnOffset(now)
		}
	}
	records, newest := 0.0, math.Inf(-1)
	for _, l := range p.logs {
		for i := len(l.done) - 1; i >= 0 && l.done[i].doneAt == now; i-- {
			records, newest = records+l.done[i].Records, max(newest, l.done[i].at)
		}
	}
	for _, l := range p.logs {
		l.noteOvertaking(now, newest, max(p.aim(), 0.25))
	}
	if !p.member {
		p.noteAttended()
	}
	patience := p.cadence.patience()
	if !p.member && p.cadence.wait == 0 { // it commits with its checkpoints, which may be minutes apart
		patience = math.Inf(1)
	}
	p.learner.pending = append(p.learner.pending, commit{
		at: now, held: p.since.heldAt > min(p.cadence.last, now-2*fetchTime), paced: now-p.since.pacedAt < 2*fetchTime,
		disturbedAt: p.learner.disturbedAt, patience: patience, raced: p.mayHaveRaced(now),
	})
	if waited := p.silence(now); p.cadence.wait > 0 && waited > p.lateAfter() {
		p.cadence.lateUntil = now + min(2*waited, 60)
	}
	if records > 0 {
		p.cadence.note(now, p.silence(now), records)
	}
	p.cadence.last = now
	p.since = sinceCommit{waiting: now, heldAt: p.since.heldAt, pacedAt: p.since.pacedAt}
}

// noteAttended marks the stuck partitions in whose topics a commit has just shown a reader.
func (p *Pacer) noteAttended() {
	read := map[string]bool{}
	for _, l := range p.logs {
		if l.advanced {
			read[l.Topic] = true
		}
	}
	for _, l := range p.logs {
		l.attended = l.attended || l.stuck && read[l.Topic]
	}
}

func (p *Pacer) hasUnread() bool {
	return slices.ContainsFunc(p.logs, func(l *Log) bool { return len(l.unread) > 0 && !l.stuck })
}

// startWaiting is called before a batch is added.
func (p *Pacer) startWaiting(at float64) {
	if !p.hasUnread() {
		p.since.waiting = max(at, p.cadence.last)
	}
}

// silence is how long the consumer has had something to commit.
func (p *Pacer) silence(now float64) float64 { return max(now-p.since.waiting, 0) }

// Picked notes records that are on their way to a partition, or with negative numbers that some no longer are.
// It returns how long they will be in the consumer's queue.
func (p *Pacer) Picked(now float64, log *Log, jobs Jobs, room Room) (wait float64) {
	wait = p.writeTime + p.Queue(now)
	log.picked.Add(jobs)
	p.count(now, now+p.writeTime, log, jobs)
	work := p.accounts.work(jobs)
	if !jobs.Quick {
		p.contention.released(now, p.aim(), work)
	}
	switch room.passage {
	case byPace:
		p.leases.picked(now, work)
	case byQuickLane:
		p.quickAhead = max(p.quickAhead, now) + work/quickShare/p.owned
	case bySilence:
		p.since.extras += jobs.Records
	}
	if log.stuck && room.passage == bySilence {
		log.extras += jobs.Records
	}
	return wait
}

// Written takes a batch that has been written, and the records that have been picked for the partition since.
// Took is the time since the batch was handed over for writing.
func (p *Pacer) Written(now float64, log *Log, b Batch, stillPicked Mix, took float64) {
	if !log.stuck { // they may have declared other costs than was expected
		p.queue.add(now, p.accounts.workOf(b.Mix)+p.accounts.workOf(stillPicked)-p.accounts.workOf(log.picked), 0)
	}
	log.picked = append(log.picked[:0], stillPicked...)
	if b.Span.Len() > 0 {
		p.writeTime += (min(took, 4*p.writeTime+0.1) - p.writeTime) / 8
		p.startWaiting(b.At)
		log.add(b, released)
	}
	if len(log.done) > 0 && log.done[len(log.done)-1].span.To > b.Span.From { // no commit is to come for them
		p.recount(now)
	}
}
