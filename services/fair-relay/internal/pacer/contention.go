package pacer

import (
	"cmp"
	"math"
)

const (
	// debtMemory is how soon a debt fades. Replicas value the same records a little differently,
	// which mustn't add up for ever.
	debtMemory = 20
	// longestReport is how long a commit waits for another replica to say whose records it was of.
	longestReport = 1.5
)

// contention keeps a replica to its part of a consumer's time, while others have a backlog for that consumer too.
//
// All of them fill the same queue up to the same aim, so whichever looks first would get all the room. Therefore each
// counts its debt: the work that the others would have to release to match its own. A replica in debt stops a little
// short of the aim, and one that is owed goes a little beyond. Since the debt moves the aim by only a part,
// a replica that doesn't use its share idles nobody.
type contention struct {
	Share
	debt float64
	// recent is the work that the others would have released beside this replica's latest, if they keep their shares.
	recent    float64
	updatedAt float64
	lateness  float64 // of the others' reports; 0 if there are none
}

// A Share is a replica's place among those that have a backlog for a consumer.
type Share struct {
	// Time is its part of the consumer's time; 1 without contention.
	Time float64
	// Rank is the part of those replicas that come before it, in some order that all agree on.
	Rank float64
	// Queue, unless Rank is 0, is the first one's Probed. They must agree, or the boldest would get all the room.
	Queue float64
}

func (c *contention) released(now, aim, work float64) {
	c.fade(now, aim)
	owed := work * (1 - c.Time) / c.Time
	c.recent = max(c.recent+owed, 0)
	c.debt = min(c.debt+owed, max(c.debt, 2*max(owed, 1)))
}

func (c *contention) othersReleased(work float64) {
	if c.Time < 1 {
		c.debt = max(c.debt-work, min(c.debt, -2*max(work, 1)))
	}
}

func (c *contention) fade(now, aim float64) {
	c.debt, c.recent, c.updatedAt = c.debt*math.Exp(-(now-c.updatedAt)/debtMemory), c.unheard(now, aim), now
}

// unheard is the work that the others are taken to have in the queue, and not to have reported yet.
func (c *contention) unheard(now, aim float64) float64 {
	if c.Time == 1 || c.recent == 0 {
		return 0
	}
	return min(c.recent, aim) * math.Exp(-(now-c.updatedAt)/min(max(c.lateness, timingNoise), aim)*2)
}

// shortfall is how far short of the aim this replica stops, if its next job takes so long.
// The rank keeps replicas that are level from all releasing a long job in the same moment.
func (c *contention) shortfall(aim, job float64) float64 {
	if c.Time == 1 {
		return 0
	}
	return max(-0.3*aim, min((c.debt+c.Rank*job)/2, 0.5*aim))
}

// SetShare says which part of the consumer's time is for this replica's backlog.
func (p *Pacer) SetShare(share Share) {
	share.Time = max(min(share.Time, 1), 0.001)
	p.contention.Share = share
	if share.Time == 1 {
		p.contention.debt = 0
	}
	if share.Rank > 0 {
		p.probe = probe{queue: share.Queue}
	}
}

// Share returns what SetShare has set.
func (p *Pacer) Share() Share { return p.contention.Share }

// Probed is the queue that this replica has found the consumer to need, or is trying; 0 if the usual one will do.
func (p *Pacer) Probed() float64 {
	return cmp.Or(p.probe.trial.queue, p.probe.queue)
}

// Reported takes a batch that another replica has written to one of the consumer's partitions.
// Contending says that this replica's share is reckoned against that one's.
func (p *Pacer) Reported(now float64, log *Log, b Batch, contending bool) {
	c := &p.contention
	c.lateness += (min(2*(now-b.At), longestReport) - c.lateness) / 8
	p.startWaiting(b.At)
	log.add(b, reported)
	if log.isInQueue() {
		for i := len(log.unread) - 1; i >= 0 && log.unread[i].span.To > b.Span.From; i-- {
			p.queue.add(b.At, p.accounts.work(log.unread[i].Jobs), log.unread[i].Records)
		}
	}
	for _, jobs := range b.Mix {
		if contending && !jobs.Quick {
			c.othersReleased(p.accounts.work(jobs))
		}
	}
}
