package bench

import (
	"strings"
	"time"

	"github.com/fairway/fairway/test/clients"
	"github.com/fairway/fairway/test/clients/timeline"
)

// Each of these consumers works on a plain topic. That one would keep it busy all the time is taken for granted,
// which asks a little more of the relay.
func habitScenes() []clientScene {
	scene := func(name string, w wave, client clients.Client, job, within time.Duration) clientScene {
		return clientScene{name: "habit-" + name, wave: w, client: client, play: func(t *take) {
			reachesItsRate(t, job, within)
		}}
	}
	byItself := clients.JavaCommitSync
	return []clientScene{
		scene("commits-every-65536", lasting, byItself.With("habit=65536"), 200*time.Microsecond, 7*time.Minute),
		scene("connect-sink", lasting, clients.Java.With("auto.commit.interval.ms=60000"),
			200*time.Microsecond, 3*time.Minute),
		scene("fetches-wait-for-10KB", sleepy, byItself.With("fetch.min.bytes=10000", "fetch.max.wait.ms=10000"),
			10*ms, 2*time.Minute),
		scene("commits-its-own-offset", sleepy, byItself.With("habit=own-offset"), 30*ms, 2*time.Minute),
		scene("consume-2000", sleepy, clients.ConfluentKafka.With("batch=2000"), 10*ms, 2*time.Minute),
		{
			name: "habit-pinned-commit", wave: sleepy, client: byItself.With("habit=pinned"),
			play: smallJobsPassAPinnedCommit,
		},
	}
}

func reachesItsRate(t *take, job, within time.Duration) {
	const hold = 60 * sec
	jobs, backlog := clients.Jobs{Producers: []string{"dump"}, Length: job}, int(2*hold/job)
	t.setUp(12)
	t.startRelays()
	t.join(clients.Subscription{})
	t.watch(sec)
	began := t.mark("the dump")
	var firstBatch time.Duration
	for t.Timeline.Now() < began+within+hold+2*sec {
		t.Dump(jobs, backlog-t.Timeline.Pending())
		time.Sleep(2 * sec)
		if firstBatch == 0 && t.Timeline.Worked(timeline.Always)["dump"] > 65_536*job {
			firstBatch = t.Timeline.Now() - began
		}
	}
	if strings.HasSuffix(t.scene.name, "65536") {
		t.judge("until its first batch is full", timeline.RampWithin(firstBatch, firstBatch > 0, 5*time.Minute))
	}
	busy := t.Timeline.Busy(timeline.Span{From: began + within, To: began + within + hold}, 1)
	t.judge("busy in the minute after "+within.String(), timeline.AtLeast(busy, 0.8))
}

// The consumer never commits on its only partition.
func smallJobsPassAPinnedCommit(t *take) {
	t.setUp(1)
	relay := t.addRelay().AwaitWorking(1)
	t.join(clients.Subscription{})
	t.Dump(clients.Jobs{Producers: []string{"dump"}, Length: 30 * ms}, 40_000)
	began := t.mark("the small jobs begin")
	t.KeepSending(clients.Jobs{Producers: smallProducers[:1], Length: 30 * ms}, 500*ms)
	time.Sleep(2 * time.Minute)
	waits := t.Timeline.Waits(small, timeline.Span{From: began + 30*sec, To: t.Timeline.Now() - lastChance}, nil)
	t.judge("small wait from 30 s on, p99", waits.AtMost(0.99, 2*sec))
	problems := strings.Join(relay.Overview().GetStatus().GetProblems(), "; ")
	t.judge("status says why", timeline.Verdict{Measured: problems, Met: strings.Contains(problems, "commit")})
}
