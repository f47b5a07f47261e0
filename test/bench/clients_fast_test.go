package bench

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/clients"
	"github.com/fairway/fairway/test/clients/timeline"
	"github.com/fairway/fairway/test/realredis"
	"github.com/fairway/fairway/test/rig"
)

// These scenes show that the relay's caution doesn't starve a consumer that is fast.
const (
	fastRate = 20_000
	fastJob  = sec / fastRate
)

func fastScenes() []clientScene {
	coldStart := func(w wave, commits, limit time.Duration) clientScene {
		return clientScene{
			name: fmt.Sprintf("fast-%.0fs-commits", commits.Seconds()), wave: w,
			client: clients.Java.With(fmt.Sprint("auto.commit.interval.ms=", commits.Milliseconds())),
			play:   func(t *take) { rampFromAColdStart(t, commits, limit) },
		}
	}
	return []clientScene{
		coldStart(lasting, 60*sec, 6*60*sec),
		coldStart(heavy, 30*sec, 6*30*sec),
		coldStart(heavy, 5*sec, 40*sec),
		{name: "fast-bursts", wave: heavy, client: clients.Java, play: burstsOnAnIdleConsumer},
		{name: "steady-cold-start", wave: heavy, client: clients.Java, play: steadyThroughAStartAndAKill},
		{name: "steady-cutover", wave: heavy, client: clients.Java, play: steadyThroughACutover},
		{name: "fast-joined-by-small", wave: heavy, client: clients.Java, play: smallJobsJoinAFastDump},
		{name: "sampler", wave: alone, play: samplerAsTheConsumer},
	}
}

// The scene ends as soon as the consumer has been busy for a whole commit interval, and at least 30 s.
func rampFromAColdStart(t *take, commits, limit time.Duration) {
	hold := max(commits, 30*sec)
	jobs := clients.Jobs{Producers: []string{"dump"}, Length: fastJob}
	backlog := int((hold + 10*sec) / fastJob) // kept topped up, so that the relay never runs out
	t.setUp(12)
	t.Dump(jobs, backlog)
	t.join(clients.Subscription{})
	t.startRelays()
	t.watch(sec)

	began := t.Timeline.Now()
	var ramp time.Duration
	var reached bool
	for !reached && t.Timeline.Now() < began+limit+hold+2*sec {
		time.Sleep(2 * sec)
		t.Dump(jobs, backlog-t.Timeline.Pending())
		// The last second's jobs may not have been reported yet.
		ramp, reached = t.Timeline.Ramp(timeline.Span{From: began, To: t.Timeline.Now() - sec}, 0.9, hold)
	}
	t.judge("from a cold start until 90% busy", timeline.RampWithin(ramp, reached, limit))
	last := t.Timeline.Now() - sec
	busy := t.Timeline.Busy(timeline.Span{From: last - hold, To: last}, 1)
	t.judge(fmt.Sprintf("busy in the last %.0f s", hold.Seconds()), timeline.AtLeast(busy, 0).Reported())
}

func burstsOnAnIdleConsumer(t *take) {
	const commits, idle = 5 * sec, 20 * sec
	t.setUp(12)
	t.startRelays()
	t.join(clients.Subscription{})
	t.watch(sec)
	// send returns the waits of a dump, once it has been done or patience has run out.
	send := func(producer string, n int, patience time.Duration) timeline.Waits {
		sent := timeline.Span{From: t.mark(fmt.Sprint(n, " jobs of ", producer)), To: timeline.Always.To}
		t.Dump(clients.Jobs{Producers: []string{producer}, Length: fastJob}, n)
		for t.Timeline.Pending() > 0 && t.Timeline.Now() < sent.From+patience {
			time.Sleep(250 * ms)
		}
		return t.Timeline.Waits(producer, sent, nil)
	}

	proof := send("known", 15*fastRate, 90*sec)
	t.judge("the last of 300,000 jobs that prove it fast", proof.AtMost(1, 0).Reported())
	time.Sleep(idle)
	// "At once" is well within one commit interval, so no commit can have been waited for.
	t.judge("the last of 1,000 from that producer", send("known", 1000, 30*sec).AtMost(1, sec))
	time.Sleep(idle)
	t.judge("the last of 1,000 from a new one", send("new", 1000, 30*sec).AtMost(1, 2*commits))
}

// steadyRate is what 20 producers send together, to a consumer that could do ten times as much.
const steadyRate = 2000

func sendSteadily(t *take) {
	jobs := clients.Jobs{Length: fastJob}
	for i := range 20 {
		jobs.Producers = append(jobs.Producers, fmt.Sprint("steady", i))
	}
	t.KeepSending(jobs, sec/steadyRate)
}

// worstDelay lets some time pass, and returns the waits of what was sent in its first half.
func worstDelay(t *take, from, span time.Duration) timeline.Waits {
	t.Timeline.SleepUntil(from + span)
	return t.Timeline.Waits("steady", timeline.Span{From: from, To: from + span/2}, nil)
}

func steadyThroughAStartAndAKill(t *take) {
	t.setUp(12)
	t.startRelays()
	t.join(clients.Subscription{})
	began := t.mark("the traffic starts")
	sendSteadily(t)
	t.judge("worst delay from a cold start", worstDelay(t, began, 50*sec).AtMost(1, 15*sec))

	killed := t.mark("kill -9 of both replicas")
	for _, relay := range t.relays {
		relay.Kill()
	}
	for _, relay := range t.relays {
		relay.Start()
	}
	t.judge("worst delay after kill -9", worstDelay(t, killed, 50*sec).AtMost(1, 12*sec))
}

// The delay counts from the new consumer's start, since no relay can shorten the time without one.
func steadyThroughACutover(t *take) {
	t.setUp(12)
	onSource := t.join(clients.Subscription{Topics: []string{t.Source}})
	sendSteadily(t)
	time.Sleep(6 * sec) // until it has committed
	t.addRelay()
	t.addRelay()
	time.Sleep(20 * sec)
	onSource.Signal(syscall.SIGTERM)
	t.Until("the consumer has left the source", func() bool { return !onSource.Running() })
	t.Start(t.scene.client, clients.Subscription{}).AwaitPartitions()
	t.AwaitShares(t.relays[0].Service, t.relays[1].Service)
	moved := t.mark("the consumer and the relays are at work")
	time.Sleep(5 * sec)
	rate := float64(t.Timeline.Worked(timeline.Span{From: moved, To: moved + 4*sec})["steady0"]/fastJob) * 20 / 4
	t.judge("its rate in the first 4 s, of that on the source", timeline.AtLeast(rate/steadyRate, 0.9))
	t.judge("worst delay after that", worstDelay(t, moved, 30*sec).AtMost(1, 0).Reported())
}

func smallJobsJoinAFastDump(t *take) {
	const job = sec / 1500
	t.setUp(12)
	t.startRelays()
	t.join(clients.Subscription{})
	t.Dump(clients.Jobs{Producers: []string{"dump"}, Length: job}, 150_000)
	time.Sleep(45 * sec)
	began := t.mark("20 small jobs a second begin")
	t.KeepSending(clients.Jobs{Producers: smallProducers, Length: job}, sec/20)
	time.Sleep(22 * sec)
	busy := t.Timeline.Busy(timeline.Span{From: began, To: began + 20*sec}, 1)
	t.judge("busy in the next 20 s", timeline.AtLeast(busy, 0.9))
}

// The sampler reads the same records twice: from the source, and then from a relay that has spooled them all.
// Both rates run from the first record to the last, so the relay's ramp counts.
func samplerAsTheConsumer(t *take) {
	const records, partitions, patience = 16 * million, 12, 75 * sec
	t.setUp(partitions)
	next := inTurn("type", 1000, partitions)
	producer := kgo.RecordHeader{Key: "producer", Value: []byte("dump")}
	fill(t.Rig, records, func(i int) *kgo.Record {
		record := next(i)
		record.Headers = []kgo.RecordHeader{record.Headers[0], producer}
		record.Timestamp = time.Now().Add(-time.Minute) // else only the second reading would be of a backlog
		return record
	})

	redis := realredis.Servers{realredis.Start(t.test)}
	// rates returns a new sampler's records a second, on the whole and in its best second.
	rates := func(topic, group string) (whole, best float64) {
		r := *t.Rig
		r.Source, r.Group, r.Target = topic, group, group+".sampled"
		sampler := r.Sampling().NewSampler(redis.Setting()).Start()
		defer func() { _, _ = r.Admin.DeleteTopic(context.Background(), r.Target) }()
		defer sampler.Kill()
		return readingRates(&r, sampler, records, patience)
	}
	own, _ := rates(t.Source, t.Workers+"-direct")
	t.startRelays()
	t.Until("the relays have read the source", func() bool {
		return t.relays[0].Metric("fairway_records_in_total")+t.relays[1].Metric("fairway_records_in_total") >= records
	})
	t.watch(sec)
	t.mark("the sampler starts on the target")
	relayed, best := rates(t.Target, t.Workers)

	t.judge("its speed behind the relay, of its own", timeline.AtLeast(relayed/own, 0.7))
	t.judge("the same in its best second", timeline.AtLeast(best/own, 0).Reported())
	t.judge("records a second", timeline.Verdict{Measured: fmt.Sprintf("%.0f against %.0f", relayed, own), Met: true})
}

func readingRates(r *rig.Rig, sampler *rig.Service, records float64, patience time.Duration) (whole, best float64) {
	count := func() float64 { return sampler.Metric("fairway_records_in_total") }
	var first float64
	r.Until("the sampler has begun", func() bool { first = count(); return first > 0 })
	began, last := time.Now(), first
	secondBegan, secondFirst := began, first
	for last < records && time.Since(began) < patience {
		time.Sleep(100 * ms)
		last = count()
		if took := time.Since(secondBegan); took >= sec {
			best = max(best, (last-secondFirst)/took.Seconds())
			secondBegan, secondFirst = time.Now(), last
		}
	}
	return (last - first) / time.Since(began).Seconds(), best
}
