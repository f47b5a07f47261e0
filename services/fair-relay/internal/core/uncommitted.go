package core

import "slices"

// A partition remembers whose records the consumers have yet to commit, for so many runs.
const maxUncommittedRuns = 2048

// An UncommittedRun is records in the target. If a consumer stalls, their producer waits though it has no backlog.
type UncommittedRun struct {
	// Producer is nil for runs that came while there was no room to tell them apart.
	Producer  *Producer
	ArrivedAt int64 // of the oldest, in Unix milliseconds
	end       int64 // the target's offset after the last
}

func (p *Partition) noteUncommitted(run UncommittedRun) {
	last := len(p.uncommitted) - 1
	if last+1 >= maxUncommittedRuns {
		run.Producer, run.ArrivedAt = nil, min(run.ArrivedAt, p.uncommitted[last].ArrivedAt)
		p.uncommitted = p.uncommitted[:last]
	}
	p.uncommitted = append(p.uncommitted, run)
}

// Uncommitted returns an owned partition's runs that some group which sets the pace has yet to commit.
func (p *Partition) Uncommitted() []UncommittedRun {
	first := slices.IndexFunc(p.uncommitted, func(run UncommittedRun) bool { return !p.IsCommitted(run.end) })
	if first < 0 {
		return nil
	}
	return p.uncommitted[first:]
}
