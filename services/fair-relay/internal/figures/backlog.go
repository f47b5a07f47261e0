package figures

import (
	"time"

	"github.com/fairway/fairway/pkg/stream"
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/core"
	"github.com/fairway/fairway/services/fair-relay/internal/pacer"
)

// Of a backlog under a rate limit, this many seconds' worth counts as work that could run now.
const limitHorizon = 1

// Runnable returns the work that each group could do now, on each owned partition that has an entry in unread.
// That entry is how many of the source's records have yet to be read. It also returns how many queues it looked at.
func (fs *Figures) Runnable(
	t time.Time, unread map[stream.Partition]int64,
) (all map[stream.Partition][]*relayv1.Runnable, queues int) {
	now := fs.core.Seconds(t)
	heldBefore := fs.heldQueues
	fs.heldQueues, all = map[*core.Queue]int{}, map[stream.Partition][]*relayv1.Runnable{}
	for _, p := range fs.core.Owned() {
		state, readers := p.State(now), fs.core.Readers(p)
		sums := make([]runnable, len(readers))
		for _, queue := range state.Queues {
			q := queue.State()
			producer := q.Producer.State(now)
			if fs.isStuck(queue, heldBefore) || producer.Paused || producer.Diverted {
				continue
			}
			producer.Backlog.Bytes = q.NextBytes
			allowed := producer.Limits.AllowedPart(producer.Backlog, limitHorizon)
			for i, reader := range readers {
				sums[i].add(reader.Pacer, q.Next.Times(float64(q.Waiting)*allowed), allowed < 1)
			}
		}
		queues += len(state.Queues)
		if n, wanted := unread[p.ID()]; wanted {
			for i, reader := range readers {
				all[p.ID()] = append(all[p.ID()], sums[i].finish(reader, p, state.Quick.Out, n))
			}
		}
	}
	return all, queues
}

// isStuck reports whether a queue has been held since the last look, with no record leaving. Most holds are
// shorter: a segment is on its way from S3, or another producer's record with the same key is about to go.
func (fs *Figures) isStuck(queue *core.Queue, heldBefore map[*core.Queue]int) bool {
	q := queue.State()
	if !q.Held {
		return false
	}
	fs.heldQueues[queue] = q.Waiting
	waited, wasHeld := heldBefore[queue]
	return wasHeld && q.Waiting >= waited
}

// runnable adds up one consumer's work on one partition.
type runnable struct{ records, seconds, steadyLoad float64 }

// add takes jobs that are steady if they are what a limit lets through within its horizon.
func (r *runnable) add(reader *pacer.Pacer, jobs pacer.Jobs, steady bool) {
	seconds := reader.Work(jobs)
	r.records, r.seconds = r.records+jobs.Records, r.seconds+seconds
	if steady {
		r.steadyLoad += seconds / limitHorizon
	}
}

func (r *runnable) finish(
	reader core.ConsumerState, p *core.Partition, quickRate float64, unread int64,
) *relayv1.Runnable {
	for jobs := range reader.Log(p).Unfinished {
		r.add(reader.Pacer, jobs, false)
	}
	// Nobody knows whose the unread records are, so they are taken to be like the others.
	usual := reader.Pacer.Work(pacer.Jobs{Kind: pacer.Unnamed, Records: 1})
	each := usual
	if r.records > 0 {
		each = r.seconds / r.records
	}
	// The figures are for one member, and a pool's costs are those of all its members together.
	records, members := int64(r.records+0.5)+unread, float64(reader.Pacer.Members())
	return &relayv1.Runnable{
		Group: reader.Group, Records: records, Seconds: each * float64(records) * members,
		SteadyLoad: (r.steadyLoad + usual*quickRate) * members,
	}
}
