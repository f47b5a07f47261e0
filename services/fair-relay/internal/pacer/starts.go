package pacer

import "math"

// starts finds a client that commits a job as it starts it, as librdkafka does. With long jobs,
// its queue is a whole job longer than its commits say.
//
// Where one commit ends with a long job and the next with a short one, or the other way round, the time between them
// shows which of the two was done in it.
type starts struct {
	votes float64 // their recent mean: 1 for a client that does so, and -1 for one that doesn't
	// The commit before, and its longest job.
	at, last float64
}

// vote takes a commit of a busy consumer, with its work and its longest job.
func (s *starts) vote(at, work, last float64) {
	elapsed, started := at-s.at, work-last+s.last
	s.votes *= 0.99
	if math.Abs(started-work) > max(3*min(work, started), 2*fetchTime) && elapsed < 3*max(work, started) {
		vote := -1.0
		if math.Abs(math.Log(elapsed/started)) < math.Abs(math.Log(elapsed/work)) {
			vote = 1
		}
		s.votes += (vote - s.votes) / 6
	}
	s.at, s.last = at, last
}

// isRuledOut reports whether the consumer has been seen to finish its jobs before it commits them.
func (s *starts) isRuledOut() bool { return s.votes < -1./3 }

// inHand is the work that the consumer still had to do at a commit, of what it had committed.
func (s *starts) inHand(longestJob float64) float64 {
	if s.votes > 1./3 {
		return longestJob
	}
	return 0
}
