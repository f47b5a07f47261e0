package bench

import (
	"cmp"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/test/clients"
	"github.com/fairway/fairway/test/clients/timeline"
)

const (
	quiet      = 30 * sec
	atFirst    = 60 * sec
	afterwards = 90 * sec
	// lastChance is how long the last small jobs get to start. It is beyond every target.
	lastChance = 15 * sec
)

var smallProducers = []string{small + "1", small + "2", small + "3", small + "4", small + "5"}

// Targets are the small jobs' wait and the consumer's busy time, at first and afterwards. "At first" runs from the
// first small job until the dump's first minute is over, so nothing is left out as warm-up.
type targets struct {
	worst, p99           time.Duration
	busyFirst, busyLater float64
}

// withSlowCommits returns the targets for a client on its defaults. It is given a whole commit interval's work
// unseen, so a dump of far costlier jobs holds the small ones up once.
func (t targets) withSlowCommits(farCostlier bool) targets {
	t.p99 = max(t.p99, 2*sec)
	if farCostlier {
		t.worst = 20 * sec
	}
	return t
}

// A dumpScene is small producers, one consumer, two replicas, and a dump that outlasts the scene.
type dumpScene struct {
	client      clients.Client
	consumers   int
	partitions  int32
	smallJob    time.Duration
	smallPeriod time.Duration
	dump        clients.Jobs
	targets

	// begin runs from the scene's start until the dump that counts has been sent, and calls startSmall on the way.
	begin func(d *dumpTake)
	// disturb, if set, runs from then on, and the first minute lasts until it returns.
	disturb func(d *dumpTake)
	// also, if set, judges more.
	also func(d *dumpTake)
	// onTimer says that the client has a setting for quicker commits, so the scene is played with and without it.
	onTimer bool
	// plain has no relay: the consumer reads the source.
	plain bool
}

func dumpScenes() []clientScene {
	autoCommit := targets{worst: 5 * sec, busyFirst: 0.75, p99: 1500 * ms, busyLater: 0.95}
	eachBatch := targets{worst: 2 * sec, busyFirst: 0.9, p99: 600 * ms, busyLater: 0.95}
	costs := targets{worst: 10 * sec, busyFirst: 0.85, p99: 3 * sec, busyLater: 0.95}
	changes := targets{worst: 5 * sec, p99: 1500 * ms, busyLater: 0.9}
	coarse := targets{worst: 10 * sec, busyFirst: 0.7, p99: 5 * sec, busyLater: 0.9}

	var scenes []clientScene
	add := func(name string, change func(s *dumpScene)) {
		s := dumpScene{
			client: clients.Java, consumers: 1, partitions: 12, smallJob: 30 * ms, smallPeriod: 500 * ms,
			dump:    clients.Jobs{Producers: []string{"dump"}, Length: 30 * ms},
			targets: autoCommit, begin: dumpAfterQuiet, onTimer: true,
		}
		change(&s)
		if s.onTimer && !s.plain {
			quick := s
			quick.client = s.client.Quickly()
			scenes = append(scenes, clientScene{
				name: "quick-" + name, wave: sleepy, client: quick.client, play: quick.play,
			})
			s.targets = s.withSlowCommits(s.dump.Length > 5*s.smallJob)
		}
		scenes = append(scenes, clientScene{name: name, wave: sleepy, client: s.client, play: s.play})
	}
	// The longest come first, since the starts are staggered.
	add("late-consumer", func(s *dumpScene) { s.begin = consumerStartsLate })
	add("unlike-costs", func(s *dumpScene) {
		s.dump = clients.Jobs{Producers: []string{"dear"}, Length: 300 * ms}
		s.targets, s.begin, s.also = costs, dumpJoinsACheapOne, judgeTimeOfUnlikeCosts
	})
	add("consumers-change", func(s *dumpScene) { s.targets, s.disturb = changes, scaleAndRedeployConsumers })
	add("replica-replaced", func(s *dumpScene) { s.targets, s.disturb = changes, replaceAReplica })

	add("java", func(*dumpScene) {})
	add("plain-topic", func(s *dumpScene) { s.plain = true })
	add("java-3.9", func(s *dumpScene) { s.client = clients.Java39 })
	add("java-new-protocol", func(s *dumpScene) { s.client = clients.Java.With("group.protocol=consumer") })
	add("confluent-kafka", func(s *dumpScene) { s.client = clients.ConfluentKafka })
	add("franz-go", func(s *dumpScene) { s.client = clients.FranzGo })
	add("sarama", func(s *dumpScene) { s.client = clients.Sarama })
	add("sarama-parallel", func(s *dumpScene) { s.client = clients.SaramaParallel })
	add("java-commit-sync", func(s *dumpScene) {
		s.client, s.targets, s.onTimer = clients.JavaCommitSync, eachBatch, false
	})
	add("java-new-protocol-commit-sync", func(s *dumpScene) {
		s.client, s.targets, s.onTimer = clients.JavaCommitSync.With("group.protocol=consumer"), eachBatch, false
	})
	add("kafkajs", func(s *dumpScene) { s.client, s.targets, s.onTimer = clients.KafkaJS, eachBatch, false })

	add("share-group-of-1", func(s *dumpScene) { s.client, s.partitions = clients.JavaShare, 2 })
	add("share-group-of-8", func(s *dumpScene) { s.client, s.partitions, s.consumers = clients.JavaShare, 2, 8 })

	add("48-partitions", func(s *dumpScene) { s.partitions = 48 })
	add("dump-on-2-of-12", func(s *dumpScene) { s.dump.Partitions = 2 })
	add("also-a-plain-topic", func(s *dumpScene) { s.begin, s.also = dumpBesideAPlainTopic, reportPlainTopic })

	// Two such jobs a second would be twice what the consumer can do, so the small producers are slower or cheaper.
	add("1s-jobs", func(s *dumpScene) { s.dump.Length, s.smallJob, s.smallPeriod, s.targets = sec, sec, 5*sec, coarse })
	add("1s-jobs-in-the-dump", func(s *dumpScene) { s.dump.Length, s.targets = sec, coarse })
	add("pool-of-16", func(s *dumpScene) { s.client, s.targets, s.onTimer = clients.JavaPool, coarse, false })

	add("shares-all-against-one", func(s *dumpScene) { s.begin, s.also = dumpOnAllAndOnOne, judgeAllAgainstOne })
	add("shares-of-equals", func(s *dumpScene) {
		s.dump.Producers, s.also = []string{"dump1", "dump2", "dump3", "dump4"}, judgeEquals
	})
	add("dump-before-the-start", func(s *dumpScene) { s.begin = dumpBeforeTheStart })
	return scenes
}

// A dumpTake is one run of a dumpScene.
type dumpTake struct {
	*take
	dumpScene
	worker    *clients.Worker
	stopSmall func()
	// dumped is when the dump began, or, if that was earlier, when the consumer could first have had it.
	dumped       time.Duration
	first, later timeline.Span
	// excused, if set, has the rebalances that the first minute's waits don't answer for.
	excused *timeline.Ownership
}

func (s dumpScene) play(t *take) {
	d := &dumpTake{take: t, dumpScene: s}
	t.setUp(s.partitions)
	s.begin(d)
	if s.disturb != nil {
		s.disturb(d)
	}
	d.first = timeline.Span{From: d.dumped, To: max(d.dumped+atFirst, t.Timeline.Now())}
	d.later = timeline.Span{From: d.first.To, To: d.first.To + afterwards}
	t.Timeline.Note(d.later.From, "afterwards")
	t.Timeline.SleepUntil(d.later.To)
	d.stopSmall()
	time.Sleep(2 * sec) // a job that is under way is reported when it ends
	for !t.Timeline.AllDone(small, timeline.Always) && t.Timeline.Now() < d.later.To+lastChance {
		time.Sleep(250 * ms)
	}
	require.True(t.T, d.worker.Running(), "the worker has ended")
	d.judgeAll()
}

func (d *dumpTake) threads() int { return d.consumers * cmp.Or(d.client.Threads, int(d.partitions)) }

func (d *dumpTake) judgeAll() {
	line := d.Timeline
	untilLater := timeline.Span{From: 0, To: d.first.To}
	worst := line.Waits(small, untilLater, d.excused)
	// A job may have been sent in the instant between the end and stopSmall.
	later := line.Waits(small, timeline.Span{From: d.later.From, To: timeline.Always.To}, nil)
	busyFirst := timeline.AtLeast(line.Busy(d.first, d.threads()), d.busyFirst)
	busyLater := timeline.AtLeast(line.Busy(d.later, d.threads()), d.busyLater)
	switch {
	case d.plain:
		d.judge("worst small wait at first", worst.Over(1, atFirst))
		busyFirst, busyLater = busyFirst.Reported(), busyLater.Reported()
	case d.excused != nil:
		d.judge("worst small wait at first, beyond the rebalances", worst.AtMost(1, d.worst))
		d.judge("the same, with them", line.Waits(small, untilLater, nil).AtMost(1, 0).Reported())
	default:
		d.judge("worst small wait at first", worst.AtMost(1, d.worst))
	}
	if d.disturb == nil {
		d.judge("busy in the first minute", busyFirst)
	}
	if d.plain {
		d.judge("small wait afterwards, p99", later.AtMost(0.99, 0).Reported())
		d.judge("busy afterwards", busyLater)
		return
	}
	d.judge("small wait afterwards, p99", later.AtMost(0.99, d.p99))
	d.judge("busy afterwards", busyLater)
	if d.also != nil {
		d.also(d)
	}

	if d.disturb == nil { // no status can foresee a rebalance
		shown, measured := line.Shown(small, untilLater)
		d.judge("status's worst wait at first", timeline.Agree(shown, measured, 1))
	}
	shown, measured := line.Shown(small, d.later)
	d.judge("status's median wait afterwards", timeline.Agree(shown, measured, 0.5))
}

func (d *dumpTake) startSmall() {
	d.stopSmall = d.KeepSending(clients.Jobs{Producers: smallProducers, Length: d.smallJob}, d.smallPeriod)
	if !d.plain {
		every := sec
		if d.disturb != nil {
			every = 250 * ms // the readings time the relay's rebalance
		}
		d.watch(every)
	}
}

// sendDump sends 40,000 jobs, or more if the consumer could do those in five minutes.
func (d *dumpTake) sendDump(jobs clients.Jobs) {
	d.dumped = d.mark("the dump of " + jobs.Producers[0])
	n := max(40_000, d.threads()*int(5*time.Minute/jobs.Length))
	d.Dump(jobs, n/len(jobs.Producers))
}

// beQuiet starts everything, and lets the small producers have the consumer to themselves.
func (d *dumpTake) beQuiet(topics ...string) {
	if d.plain {
		topics = []string{d.Source}
	} else {
		d.startRelays()
	}
	for range d.consumers - 1 {
		d.Start(d.client, clients.Subscription{Topics: topics})
	}
	d.worker = d.join(clients.Subscription{Topics: topics})
	d.startSmall()
	time.Sleep(quiet)
}

func dumpAfterQuiet(d *dumpTake) {
	d.beQuiet()
	d.sendDump(d.dump)
}

func dumpBeforeTheStart(d *dumpTake) {
	d.sendDump(d.dump)
	d.worker = d.join(clients.Subscription{})
	d.startRelays()
	d.dumped = d.Timeline.Now()
	d.startSmall()
}

// The small producers start with the consumer. Two minutes of their jobs would be a backlog of seven seconds' work.
func consumerStartsLate(d *dumpTake) {
	d.startRelays()
	d.sendDump(d.dump)
	time.Sleep(2 * time.Minute)
	d.worker = d.join(clients.Subscription{FromStart: true})
	d.dumped = d.mark("the consumer has joined")
	d.startSmall()
}

// The other topic takes 40% of the consumer's time, from before the dump until the end.
func dumpBesideAPlainTopic(d *dumpTake) {
	other := d.Source + ".other"
	d.Create(other, d.partitions)
	d.startRelays()
	d.worker = d.join(clients.Subscription{Topics: []string{d.Target, other}})
	d.KeepSending(clients.Jobs{Producers: []string{"other"}, Length: 30 * ms, Topic: other}, 75*ms)
	d.startSmall()
	time.Sleep(quiet)
	d.sendDump(d.dump)
}

func reportPlainTopic(d *dumpTake) {
	d.judge("the plain topic's wait afterwards, p99",
		d.Timeline.Waits("other", d.later, nil).AtMost(0.99, 0).Reported())
}

func dumpJoinsACheapOne(d *dumpTake) {
	d.beQuiet()
	d.sendDump(clients.Jobs{Producers: []string{"cheap"}, Length: 10 * ms})
	time.Sleep(atFirst)
	d.sendDump(d.dump)
}

func judgeTimeOfUnlikeCosts(d *dumpTake) {
	shares := d.Timeline.Shares(timeline.Span{From: d.dumped + 90*sec, To: d.later.To}, "cheap", "dear")
	d.judge("time of 10 ms and of 300 ms jobs, from 90 s on", timeline.Between(shares, 0.4, 0.6))
}

func dumpOnAllAndOnOne(d *dumpTake) {
	d.beQuiet()
	d.sendDump(clients.Jobs{Producers: []string{"all"}, Length: d.dump.Length})
	began := d.dumped
	d.sendDump(clients.Jobs{Producers: []string{"one"}, Length: d.dump.Length, Partitions: 1})
	d.dumped = began
}

// sinceTheDump leaves nothing out.
func (d *dumpTake) sinceTheDump() timeline.Span { return timeline.Span{From: d.dumped, To: d.later.To} }

func judgeAllAgainstOne(d *dumpTake) {
	shares := d.Timeline.Shares(d.sinceTheDump(), "all", "one")
	d.judge("time of a dump on all partitions, and on one", timeline.WithinPoints(shares, 5))
}

func judgeEquals(d *dumpTake) {
	d.judge("time of equal dumps", timeline.WithinPercent(d.Timeline.Shares(d.sinceTheDump(), d.dump.Producers...), 5))
}

// Workers are stopped with SIGTERM, as Kubernetes does it, and finish their batch first.
func scaleAndRedeployConsumers(d *dumpTake) {
	d.excused = &d.Consumers
	d.Timeline.SleepUntil(d.dumped + 20*sec)
	d.mark("three more consumers start")
	var more []*clients.Worker
	for range 3 {
		more = append(more, d.Start(d.client, clients.Subscription{}))
	}

	d.Timeline.SleepUntil(d.dumped + 60*sec)
	withFour := timeline.Span{From: d.dumped + 40*sec, To: d.mark("they are stopped")}
	d.terminate(more...)

	d.Timeline.SleepUntil(d.dumped + 80*sec)
	d.mark("the last consumer is redeployed")
	old := d.worker
	d.worker = d.Start(d.client, clients.Subscription{})
	d.Timeline.SleepUntil(d.dumped + 90*sec)
	d.terminate(old)

	d.Timeline.SleepUntil(d.dumped + 110*sec)
	busy := timeline.AtLeast(d.Timeline.Busy(withFour, 4), 0)
	d.judge("four consumers busy, from 20 s after their start", busy.Reported())
}

func (d *dumpTake) terminate(workers ...*clients.Worker) {
	for _, worker := range workers {
		d.mark("SIGTERM to " + worker.Name)
		worker.Signal(syscall.SIGTERM)
	}
}

// The new replica has an empty disk, as a pod on another node has.
func replaceAReplica(d *dumpTake) {
	d.excused = &d.owners
	d.Timeline.SleepUntil(d.dumped + 30*sec)
	d.mark("the second replica is stopped")
	require.Zero(d.T, d.relays[1].Stop())
	time.Sleep(5 * sec)
	d.mark("a new replica starts")
	d.AwaitShares(d.addRelay().Service, d.relays[0].Service)
	d.mark("it is at work")
	time.Sleep(15 * sec)
}
