package history

import (
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
)

const maxPoints = 180

// A moment is one interval, over all replicas.
type moment struct {
	partitions, covered int32
	backlog, ownBacklog int64
	// The longest waits.
	wait, underShare, ownWait float32
	in, out, load             float32
	// ownLoad is a part of comparedLoad, which is that of the replicas that had a row for the name.
	ownLoad, comparedLoad float32
}

// add takes a replica's interval, and its row for the name that was asked for, which may be nil.
func (m *moment) add(in *storagev1.HistoryInterval, own *storagev1.HistoryRow) {
	m.partitions, m.covered = max(m.partitions, in.GetPartitions()), m.covered+in.GetCovered()
	m.wait, m.underShare = max(m.wait, in.GetWaitSeconds()), max(m.underShare, in.GetUnderShareSeconds())
	m.backlog, m.load = m.backlog+in.GetBacklog(), m.load+in.GetLoad()
	m.in, m.out = m.in+in.GetInRate(), m.out+in.GetOutRate()
	if own != nil {
		m.ownBacklog, m.ownWait = m.ownBacklog+own.GetBacklog(), max(m.ownWait, own.GetWaitSeconds())
		m.ownLoad, m.comparedLoad = m.ownLoad+own.GetLoad(), m.comparedLoad+in.GetLoad()
	}
}

func (m *moment) isIncomplete() bool { return m.partitions == 0 || m.covered < m.partitions }

func pointOf(start int64, moments []moment) *relayv1.HistoryPoint {
	p, n := &relayv1.HistoryPoint{At: stamp(start)}, float64(len(moments))
	var ownLoad, comparedLoad float64
	for i := range moments {
		m := &moments[i]
		p.Incomplete = p.GetIncomplete() || m.isIncomplete()
		p.Backlog, p.OwnBacklog = max(p.GetBacklog(), m.backlog), max(p.GetOwnBacklog(), m.ownBacklog)
		p.WaitSeconds = max(p.GetWaitSeconds(), float64(m.wait))
		p.UnderShareSeconds = max(p.GetUnderShareSeconds(), float64(m.underShare))
		p.OwnWaitSeconds = max(p.GetOwnWaitSeconds(), float64(m.ownWait))
		p.InRate += float64(m.in) / n
		p.OutRate += float64(m.out) / n
		p.Load += float64(m.load) / n
		ownLoad, comparedLoad = ownLoad+float64(m.ownLoad), comparedLoad+float64(m.comparedLoad)
	}
	p.OwnTimeShare = shareOf(ownLoad, comparedLoad)
	return p
}
