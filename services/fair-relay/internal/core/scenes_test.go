//go:build !race

// The core has one goroutine, so the race detector would only make these ten times slower.
// make test runs them without it.

package core_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A scene is small producers, some quiet, and then a dump.
type scene struct {
	client               client
	partitions, replicas int
	cost, quiet          float64
	dumpOn               []int
	before               func(w *world) // the quiet
	late                 float64        // how long after the dump the consumer starts, if it isn't there from the first

	// The worst wait of a small job and the consumer's busy part in the dump's first minute,
	// and the p99 and that part afterwards.
	firstWait, firstBusy, wait, busy float64
}

func baseScene(c client) scene {
	return scene{
		client: c, partitions: 12, replicas: 2, cost: 30 * ms, quiet: 30,
		firstWait: 5, firstBusy: 0.75, wait: 2, busy: 0.95,
	}
}

func (s scene) with(change func(s *scene)) scene {
	change(&s)
	return s
}

func (s scene) limits(firstWait, firstBusy, wait, busy float64) scene {
	s.firstWait, s.firstBusy, s.wait, s.busy = firstWait, firstBusy, wait, busy
	return s
}

// play returns the world and the time of the dump.
func (s scene) play(seed uint64) (w *world, start float64) {
	w = newWorld(defaults(), s.partitions, s.replicas, seed)
	if s.late == 0 {
		w.Groups[0].Start(s.client, 1)
		w.trickle(2, 30*ms)
	}
	if s.before != nil {
		s.before(w)
	}
	if s.quiet > 0 {
		w.Run(s.quiet + 5*w.Rng.Float64())
	}
	w.dump(job{Producer: "dump", Cost: s.cost}, 1_200_000, s.dumpOn...)
	if s.late > 0 {
		w.Run(s.late)
		w.Groups[0].Start(s.client, 1)
		w.trickle(2, 30*ms)
	}
	start = w.Now
	w.Run(165)
	return w, start
}

// measure plays the scene, and adds its figures.
func (s scene) measure(seed uint64, f measures) (w *world, start float64) {
	w, start = s.play(seed)
	threads := float64(max(s.client.Threads, 1))
	f.add("worst wait at first", slices.Max(w.waits(start, start+60)))
	f.add("busy at first", w.busy(start, start+60)/threads)
	f.add("p99 wait afterwards", p99(w.waits(start+60, start+150)))
	f.add("busy afterwards", w.busy(start+60, start+150)/threads)
	return w, start
}

func (s scene) judge(f measures) {
	f.atMost("worst wait at first", s.firstWait)
	f.atLeast("busy at first", s.firstBusy)
	f.atMost("p99 wait afterwards", s.wait)
	f.atLeast("busy afterwards", s.busy)
}

func TestSmallProducersDontWaitBehindADump(t *testing.T) {
	base := baseScene(java)
	pool := spring
	pool.Threads = 16
	for name, s := range map[string]scene{
		"java":                  base,
		"librdkafka":            baseScene(librdkafka),
		"franz-go":              baseScene(franzGo),
		"new protocol":          baseScene(newProtocol),
		"new protocol, quickly": baseScene(newProtocol.Quickly()).limits(2, 0.9, 1, 0.95),
		"sarama":                baseScene(sarama),
		"spring":                baseScene(spring).limits(2, 0.9, 0.6, 0.95),
		"kafkajs":               baseScene(kafkajs).limits(2, 0.9, 0.6, 0.95),
		"one replica":           base.with(func(s *scene) { s.replicas = 1 }),
		"four replicas":         base.with(func(s *scene) { s.replicas = 4 }),
		"48 partitions":         base.with(func(s *scene) { s.partitions = 48 }),
		"on 2 partitions":       base.with(func(s *scene) { s.dumpOn = []int{0, 2} }),
		"no quiet":              base.with(func(s *scene) { s.quiet = 0 }),
		"late consumer":         base.with(func(s *scene) { s.late = 120 }),
		"7 ms jobs":             base.with(func(s *scene) { s.cost = 7 * ms }),
		"120 ms jobs":           base.with(func(s *scene) { s.cost = 120 * ms }).limits(20, 0.75, 2, 0.95),
		"1 s jobs":              base.with(func(s *scene) { s.cost = 1 }).limits(20, 0.7, 5, 0.9),
		"pool":                  baseScene(pool).limits(10, 0.7, 5, 0.9),
		"far broker": base.with(func(s *scene) {
			s.before = func(w *world) { w.WriteTime = 0.4 }
		}).limits(6, 0.7, 3, 0.95),
	} {
		eachSeed(t, name, func(seed uint64, f measures) { s.measure(seed, f) }, s.judge)
	}
}

// With a queueDelay no longer queue is tried, which would in time make up for one that is too short.
func TestSlowTransactionsLeaveNoConsumerIdle(t *testing.T) {
	for _, writeTime := range []float64{0.2, 0.5, 1} {
		eachSeed(t, fmt.Sprint(writeTime, " s"), func(seed uint64, f measures) {
			config := defaults()
			config.Pacer.QueueDelay = 0.15
			w := newWorld(config, 12, 1, seed)
			w.WriteTime = writeTime
			w.Groups[0].Start(java.Quickly(), 1)
			w.dump(job{Producer: "dump", Cost: 2 * ms}, 120_000)
			w.Run(60)
			f.add("busy", w.busy(20, 60))
		}, func(f measures) { f.atLeast("busy", 0.95) })
	}
}

func TestTheTimeBeforeAConsumerStartsIsNotTakenForACost(t *testing.T) {
	eachSeed(t, "java", func(seed uint64, f measures) {
		w := newWorld(defaults(), 12, 2, seed)
		w.dump(job{Producer: "dump", Cost: 30 * ms}, 12_000)
		w.Run(120)
		w.Groups[0].Start(java, 1)
		w.trickle(2, 30*ms)
		longest := 0.0
		for range 60 {
			w.Run(0.5)
			longest = max(longest, w.Replicas[0].Inspect(w.Clock(), nil).Consumers[0].GetQueueSeconds())
		}
		f.add("longest queue shown", longest)
		f.add("worst wait", slices.Max(w.waits(120, 145)))
	}, func(f measures) {
		f.atMost("longest queue shown", 5)
		f.atMost("worst wait", 2)
	})
}

// The control: with a limit that never binds, the target is a plain topic.
func TestWithoutPacingSmallProducersWait(t *testing.T) {
	config := defaults()
	config.Pacer.MaxLag = 1e6
	w := newWorld(config, 12, 2, 0)
	w.Groups[0].Start(java, 1)
	w.trickle(2, 30*ms)
	w.dump(job{Producer: "dump", Cost: 30 * ms}, 12_000)
	w.Run(150)
	assert.Greater(t, w.waits(5, 60)[0], 60.0)
}

func TestUnlikeJobsShareTheConsumersTime(t *testing.T) {
	for name, c := range map[string]client{
		"java": java, "librdkafka": librdkafka, "franz-go": franzGo, "spring": spring,
	} {
		later := baseScene(c).limits(20, 0.85, 3, 0.95).with(func(s *scene) {
			s.cost, s.quiet = 300*ms, 60
			s.before = func(w *world) { w.dump(job{Producer: "cheap", Cost: 10 * ms}, 1_200_000) }
		})
		// Two that start in the same instant can only be told apart by varying their mix, which takes minutes.
		atOnce := later.limits(20, 0.7, 12, 0.9).with(func(s *scene) { s.quiet = 0 })
		for when, s := range map[string]scene{"later": later, "at once": atOnce} {
			eachSeed(t, name+" "+when, func(seed uint64, f measures) {
				w, start := s.measure(seed, f)
				settled := map[string]float64{"later": 90, "at once": 300}[when]
				w.Run(start + settled + 75 - w.Now)
				seconds, _ := w.use(start+settled, start+settled+60)
				f.add("distance from a half", math.Abs(seconds["cheap"]/(seconds["cheap"]+seconds["dump"])-0.5))
			}, func(f measures) {
				s.judge(f)
				f.atMost("distance from a half", 0.1)
			})
		}
	}
}

func TestAProducerOnOnePartitionGetsTheShareOfOneOnAll(t *testing.T) {
	for name, c := range map[string]client{"java": java, "spring": spring, "sarama": sarama} {
		s := baseScene(c).with(func(s *scene) {
			s.quiet, s.before = 0, func(w *world) { w.dump(job{Producer: "narrow", Cost: 30 * ms}, 100_000, 3) }
		})
		eachSeed(t, name, func(seed uint64, f measures) {
			w, start := s.measure(seed, f)
			seconds, _ := w.use(start, start+150)
			f.add("difference", math.Abs(seconds["narrow"]-seconds["dump"])/seconds[""])
		}, func(f measures) {
			s.judge(f)
			f.atMost("difference", 0.05)
		})
	}
}

func TestEqualProducersGetEqualShares(t *testing.T) {
	// Each may be a second's work ahead of another, which is a large part of what one of forty gets in the scene.
	for producers, limit := range map[int]float64{2: 0.05, 4: 0.05, 10: 0.2, 40: 0.3} {
		s := baseScene(java).with(func(s *scene) {
			s.quiet, s.before = 0, func(w *world) {
				w.Run(30)
				for i := range producers - 1 {
					w.dump(job{Producer: fmt.Sprint(i), Cost: 30 * ms}, 120_000)
				}
			}
		})
		eachSeed(t, fmt.Sprint(producers), func(seed uint64, f measures) {
			w, start := s.measure(seed, f)
			_, records := w.use(start, start+150)
			counts := []float64{records["dump"]}
			for i := range producers - 1 {
				counts = append(counts, records[fmt.Sprint(i)])
			}
			f.add("largest above smallest", slices.Max(counts)/slices.Min(counts)-1)
		}, func(f measures) {
			s.judge(f)
			f.atMost("largest above smallest", limit)
		})
	}
}

func TestAFastConsumerIsSoonBusy(t *testing.T) {
	for name, c := range map[string]struct {
		client
		within float64
	}{
		"java": {java, 40}, "franz-go": {franzGo, 40}, "streams": {streams, 6 * 30}, "connect": {connectSink, 6 * 60},
	} {
		eachSeed(t, name, func(seed uint64, f measures) {
			w := newWorld(defaults(), 12, 2, seed)
			w.Groups[0].Start(c.client, 1)
			// 100,000 jobs an interval, which is 20,000 a second for the usual one.
			w.dump(job{Producer: "dump", Cost: c.Interval / 100_000}, 120_000_000)
			w.Run(c.within + c.Interval)
			f.add("busy", w.busy(c.within, w.Now))
		}, func(f measures) { f.atLeast("busy", 0.9) })
	}
}

func TestABurstPassesAnIdleFastConsumer(t *testing.T) {
	eachSeed(t, "java", func(seed uint64, f measures) {
		w := newWorld(defaults(), 12, 2, seed)
		w.Groups[0].Start(java, 1)
		w.trickle(2, 0.05*ms)
		w.dump(job{Producer: "known", Cost: 0.05 * ms}, 240_000)
		for _, producer := range []string{"known", "new"} {
			w.Run(60 + 5*w.Rng.Float64())
			start := w.Now
			w.dump(job{Producer: producer, Cost: 0.05 * ms}, 1008)
			w.Run(30)
			burst := slices.DeleteFunc(slices.Clone(w.started), func(j *job) bool {
				return j.Producer != producer || j.Sent < start
			})
			f.add(producer, burst[1007].Started-start)
		}
	}, func(f measures) {
		f.atMost("known", 0.3)
		f.atMost("new", 2*java.Interval)
	})
}

func TestTheQueueIsShortForAConsumerThatCommitsEachJob(t *testing.T) {
	s := baseScene(eachJob).limits(1, 0.97, 0.15, 0.98).
		with(func(s *scene) { s.partitions, s.replicas, s.cost = 1, 1, 10*ms })
	eachSeed(t, "10 ms", func(seed uint64, f measures) {
		w, start := s.measure(seed, f)
		waits := w.waits(start+10, start+150)
		f.add("median wait", waits[len(waits)/2])
	}, func(f measures) {
		s.judge(f)
		f.atMost("median wait", 0.07)
	})
}

func TestWhatIsLearnedOutlastsRebalancesAndHandovers(t *testing.T) {
	eachSeed(t, "java", func(seed uint64, f measures) {
		w, _ := baseScene(java).play(seed)
		for _, change := range []func(){
			func() { w.Groups[0].Start(java, 4) },
			func() { w.Groups[0].Start(java, 1) },
			func() {
				old, next := w.Replicas[0], w.StartReplica()
				for _, p := range w.Partitions {
					if p.Owner == old {
						w.Move(p, next)
					}
				}
				old.Dead = true
			},
		} {
			start := w.Now
			change()
			w.Run(50)
			f.add("worst wait", slices.Max(w.waits(start, w.Now-5)))
			f.add("busy", w.busy(start, w.Now)/float64(len(w.Groups[0].Consumers)))
		}
	}, func(f measures) {
		f.atMost("worst wait", 2.5)
		f.atLeast("busy", 0.93)
	})
}

func TestOtherKindsOfConsumerStayBusy(t *testing.T) {
	for name, c := range map[string]struct {
		client
		cost, ramp, wait, busy float64
	}{
		"five a second":                {eachJob, 0.2, 30, 1.5, 0.98},
		"ten seconds a job":            {eachJob, 10, 300, 100, 0.95},
		"ten seconds a job, on java":   {java, 10, 900, 100, 0.95},
		"commits large batches":        {client{Batch: 1000}, 5 * ms, 600, 2, 0.95},
		"flink":                        {flink, 20 * ms, 600, flink.Interval / 2, 0.9},
		"a goroutine a partition":      {client{Interval: 1, PerPartition: true}, 100 * ms, 60, 1.5, 0.9},
		"a hundred 1 s jobs at once":   {client{Interval: 0.1, Threads: 100}, 1, 120, 3, 0.9},
		"ten-second jobs, 5 s commits": {client{Interval: 5, Threads: 200}, 10, 900, 40, 0.8},
	} {
		eachSeed(t, name, func(seed uint64, f measures) {
			w, threads := newWorld(defaults(), 6, 1, seed), float64(max(c.Threads, 1))
			w.Groups[0].Start(c.client, 1)
			w.dump(job{Producer: "dump", Cost: c.cost}, 1_200_000)
			w.Run(c.ramp)
			w.trickle(min(0.5, 0.05/c.cost*threads), c.cost)
			w.Run(max(2*c.ramp, 300))
			if c.PerPartition {
				threads = float64(len(w.Partitions))
			}
			f.add("busy", w.busy(c.ramp, w.Now)/threads)
			f.add("p99 wait", p99(w.waits(c.ramp, w.Now)))
		}, func(f measures) {
			f.atMost("p99 wait", c.wait)
			f.atLeast("busy", c.busy)
		})
	}
}
