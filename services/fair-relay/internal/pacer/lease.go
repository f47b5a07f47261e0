package pacer

import "math"

const (
	// leaseTime is how long a share group's member should be busy with what one fetch gives it.
	leaseTime = 0.3
	// Releases to one partition can't follow each other much faster than this.
	leaseSpacing = 0.04
)

// leases paces the members of a share group that have partitions in common. Their costs are those of all of them
// together: a job's length, divided by their number.
//
// A member's fetch leases all the records that are waiting in a partition, and it acknowledges them with its next.
// A standing queue would therefore go to one member, while the others sat idle. So records are released in
// portions, one at a time, and only as many are unacknowledged as there are members,
// plus a few for whoever is done next. That needs no prediction, since acknowledgements come all the time.
type leases struct {
	members int // 0 for any other consumer

	// The latest portion: when it was picked, and the work in it.
	pickedAt, work float64
}

// SetMembers says that the consumer is so many members of a share group.
func (p *Pacer) SetMembers(now float64, members int) {
	before := p.leases.members
	p.leases.members = members
	if before > 0 && members > 0 && members != before {
		p.accounts.scale(math.Log(float64(before) / float64(members)))
		p.recount(now)
	}
}

// Members is how many consumers the pacer stands for.
func (p *Pacer) Members() int { return max(p.leases.members, 1) }

func (p *Pacer) isShareGroup() bool { return p.member && p.leases.members > 0 }

// portion is the work of one release.
func (p *Pacer) portion() float64 {
	if p.config.QueueDelay > 0 {
		return p.config.QueueDelay / float64(p.leases.members)
	}
	return max(leaseTime/float64(p.leases.members), leaseSpacing/float64(len(p.logs)))
}

// leaseAim is the work that may be unacknowledged.
func (p *Pacer) leaseAim() float64 {
	// While one member's acknowledgement is on its way to us, and our answer to it, the others finish theirs.
	return float64(p.leases.members)*p.portion() + max(p.portion(), leaseTime) + 1.5*p.writeTime
}

func (l *leases) picked(now, work float64) {
	if now > l.pickedAt {
		l.pickedAt, l.work = now, 0
	}
	l.work += work
}

// leaseRoom is the seconds of work that may be added to the present portion, if the next job takes so long.
func (p *Pacer) leaseRoom(now, job float64) float64 {
	aim, portion := p.leaseAim(), p.portion()
	room := min(aim-p.contention.shortfall(portion, job)-p.queue.work, portion)
	switch {
	case now == p.leases.pickedAt: // the portion is being filled
		return min(room, portion*p.contention.Time-p.leases.work)
	case now < p.leases.pickedAt+p.leases.work/2: // the last should have been taken first
		return 0
	case room >= portion/2:
		return min(room, portion*p.contention.Time)
	case p.queue.records <= float64(p.leases.members): // each job is longer than a portion
		return job
	default:
		return 0
	}
}
