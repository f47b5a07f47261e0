package intake

import (
	"slices"
	"time"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/pkg/wait"
)

const (
	// How long a broker holds a fetch that finds nothing.
	idleWait = 500 * time.Millisecond
	// A fetch costs the broker a look at every partition in it. So while all have been read to their ends,
	// fetches begin some time apart, and the longer the more partitions there are.
	minSpacing, spacingPerPartition = 5 * time.Millisecond, 50 * time.Microsecond
	// A fetch that waits at the broker can't take a partition in. So for this long after a partition has subscribed,
	// or was left out for want of room, fetches wait only briefly.
	changeoverTime = time.Second

	// A partition's part of an answer. The least has room for a batch of Kafka's default limit.
	minPartitionBytes, maxPartitionBytes = 1<<20 + 1<<10, 4 << 20
	// A partition is left out of fetches while its reader has yet to take this much.
	maxQueuedBytes, maxQueuedAnswers = 1 << 20, 4
)

// An answer is one partition's part of a fetch, with the bytes of the budget that it holds.
type answer struct {
	kafka.Fetched
	held int
}

// A subscription is a partition's place in a broker's fetches. It ends with its first error.
type subscription struct {
	fetcher *fetcher
	answers chan answer

	at          kafka.Position
	queuedBytes int
	behind      bool      // whether the broker had more than the last answer brought
	askedAt     time.Time // when it was last in a fetch
	servedAt    time.Time // when it last got records
	answeredAt  time.Time // when it last got any answer
	stable, end int64     // as in that answer
}

// A fetcher fetches from one broker for as long as it has subscriptions.
type fetcher struct {
	*Intake
	address       string
	subscriptions map[*subscription]bool
	changed       chan struct{}
	joined        time.Time // when the latest subscription came
}

func (in *Intake) subscribe(address string, at kafka.Position) *subscription {
	in.mu.Lock()
	defer in.mu.Unlock()
	f := in.fetchers[address]
	if f == nil {
		f = &fetcher{
			Intake: in, address: address, subscriptions: map[*subscription]bool{}, changed: make(chan struct{}, 1),
		}
		in.fetchers[address] = f
		go f.run()
	}
	s := &subscription{fetcher: f, answers: make(chan answer, maxQueuedAnswers), at: at, behind: true, stable: -1}
	f.subscriptions[s], f.joined = true, time.Now()
	f.wake()
	return s
}

// cancel ends the subscription, and drops the answers that haven't been taken.
func (s *subscription) cancel() {
	f := s.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.subscriptions, s)
	for len(s.answers) > 0 {
		f.fetched.give((<-s.answers).held)
	}
	f.wake()
}

// markTaken notes that the reader has received an answer.
func (s *subscription) markTaken(a answer) {
	f := s.fetcher
	f.mu.Lock()
	defer f.mu.Unlock()
	wasLeftOut := s.queuedBytes >= maxQueuedBytes || len(s.answers) >= maxQueuedAnswers-1
	s.queuedBytes -= a.Bytes
	if wasLeftOut {
		f.wake()
	}
}

func (s *subscription) hasRoom() bool {
	return s.queuedBytes < maxQueuedBytes && len(s.answers) < maxQueuedAnswers
}

func (f *fetcher) wake() {
	wait.Signal(f.changed)
}

func (f *fetcher) run() {
	var memory kafka.AnswerMemory
	for last := (time.Time{}); f.lifetime.Err() == nil; {
		subscriptions, req, pause := f.plan(last)
		if pause < 0 {
			return
		}
		if pause > 0 {
			select {
			case <-f.changed:
			case <-time.After(pause):
			}
			continue
		}

		last = time.Now()
		held := 0
		req.Memory = &memory
		req.Reserve = func(bytes int) (err error) {
			held, err = f.fetched.take(f.lifetime, bytes)
			return err
		}
		answers, throttled := f.Kafka.FetchFrom(f.address, req)
		f.fetched.give(f.deliver(subscriptions, answers, held))
		if throttled > 0 {
			f.Throttled(throttled)
		}
	}
}

// plan returns the next fetch, or how long to wait before asking again. That is negative if the fetcher's work is over.
func (f *fetcher) plan(last time.Time) (ready []*subscription, req kafka.FetchRequest, pause time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.subscriptions) == 0 {
		delete(f.fetchers, f.address)
		return nil, req, -1
	}
	now, behind, leftOut := time.Now(), 0, 0
	spacing := minSpacing + time.Duration(len(f.subscriptions))*spacingPerPartition
	changing := now.Sub(f.joined) < changeoverTime
	for s := range f.subscriptions {
		if !s.hasRoom() {
			changing = changing || now.Sub(s.answeredAt) < changeoverTime
			leftOut++
			continue
		}
		ready = append(ready, s)
		if s.behind {
			behind++
		}
	}
	pause = last.Add(spacing).Sub(now)
	if behind == 0 && pause > 0 {
		return nil, req, pause
	}
	if len(ready) == 0 {
		return nil, req, idleWait
	}

	ready, othersWait := oncePerPartition(ready)
	order(ready)
	req.Nearest = true
	req.Wait, req.MaxBytes = idleWait, max(f.FetchedBytes/2/len(f.fetchers), minPartitionBytes)
	req.PartitionBytes = min(max(req.MaxBytes/max(behind+leftOut, 1), minPartitionBytes), maxPartitionBytes)
	if changing || othersWait {
		req.Wait = spacing
	}
	for _, s := range ready {
		req.From, s.askedAt = append(req.From, s.at), now
	}
	return ready, req, 0
}

// oncePerPartition has pipelines with the same source take turns, since a fetch can name a partition only once.
// It reports whether one is left out that may have records to get, other than those that would end this fetch too.
func oncePerPartition(subscriptions []*subscription) (_ []*subscription, othersWait bool) {
	chosen, places := subscriptions[:0], make(map[stream.Partition]int, len(subscriptions))
	for _, s := range subscriptions {
		id := s.at.Partition()
		i, taken := places[id]
		if !taken {
			places[id], chosen = len(chosen), append(chosen, s)
			continue
		}
		othersWait = othersWait || s.at.Offset != chosen[i].at.Offset
		if s.askedAt.Before(chosen[i].askedAt) {
			chosen[i] = s
		}
	}
	return chosen, othersWait
}

// order puts first the partition with a backlog that has waited longest, since only the first is sure to get a batch.
// Then come those that have been read to their ends, so that a trickle doesn't wait for the dumps on other partitions.
// The other backlogs take turns for the rest of the answer.
func order(subscriptions []*subscription) {
	caughtUp := 0
	for i, s := range subscriptions {
		if !s.behind {
			subscriptions[caughtUp], subscriptions[i] = s, subscriptions[caughtUp]
			caughtUp++
		}
	}
	if backlogs := subscriptions[caughtUp:]; len(backlogs) > 0 {
		slices.SortFunc(backlogs, func(a, b *subscription) int { return a.servedAt.Compare(b.servedAt) })
		subscriptions[0], backlogs[0] = backlogs[0], subscriptions[0]
	}
}

// deliver passes each answer that has records, an error or a new end offset to its reader, together with its part of
// the budget that the fetch has reserved. It returns the part of that which is left over.
func (f *fetcher) deliver(subscriptions []*subscription, answers []kafka.Fetched, held int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	for i, s := range subscriptions {
		a := answer{Fetched: answers[i]}
		if !f.subscriptions[s] || a.Err == nil && a.Stable < 0 { // cancelled, or left out by a broker that throttles us
			continue
		}
		s.behind = a.To < a.Stable
		// While an open transaction hides records, the reader gets empty answers too, so that it can tell how long.
		hidden := a.Stable < a.End && now.Sub(s.answeredAt) >= idleWait
		if a.Err == nil && a.Len() == 0 && a.Stable == s.stable && a.End == s.end && !hidden {
			continue
		}
		if a.Err != nil {
			delete(f.subscriptions, s)
		}
		if a.Len() > 0 {
			s.servedAt = now
		}
		a.held = min(a.Bytes, held)
		held -= a.held
		s.at.Offset, s.queuedBytes = a.To, s.queuedBytes+a.Bytes
		s.answeredAt, s.stable, s.end = now, a.Stable, a.End
		s.answers <- a
	}
	return held
}
