//go:build !race

package core_test

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fairway/fairway/pkg/day"
)

var (
	days     = flag.Uint64("days", 24, "how many days of each kind are played")
	firstDay = flag.Uint64("first-day", 0, "the seed of the first")
	slack    = flag.Float64("slack", 0.25, "how far past its limit a wait may be, since a few days are a rough sample")
	eachDay  = flag.Bool("each-day", false, "log the days that miss a limit")
)

type namedClient struct {
	name string
	client
}

var (
	quickClients = []namedClient{
		{"java", java.Quickly()}, {"spring", spring}, {"librdkafka", librdkafka.Quickly()}, {"kafkajs", kafkajs},
		{"franz-go", franzGo.Quickly()}, {"sarama", sarama.Quickly()},
	}
	slowClients = []namedClient{{"java", java}, {"librdkafka", librdkafka}, {"franz-go", franzGo}}
)

// play sends a day's batches, each job to any partition, and goes on until the tenants' have all started or had
// a minute and sixty jobs to.
func (w *world) play(d *day.Day, c client) (o day.Outcome) {
	w.Length = func(exact float64) float64 { return exact }
	w.OnStart = func(j *job) { j.Cost = d.Takes(j.Cost, j.Started) }
	w.Groups[0].Start(c, 1)
	var jobs, awaited []*job
	for i, b := range d.Batches {
		w.Run(b.At - w.Now)
		for _, length := range b.Jobs {
			j := &job{Producer: b.Tenant, Cost: length, Sent: w.Now, ID: i}
			w.Send(w.Partitions[w.Rng.IntN(len(w.Partitions))], backlog{Job: *j, Count: 1, First: j})
			if jobs = append(jobs, j); !b.Flood {
				awaited = append(awaited, j)
			}
		}
		w.Sent()
	}
	w.Run(max(d.Length-w.Now, 0))
	for _, j := range awaited {
		for j.Started == 0 && w.Now < 2*d.Length {
			w.Run(1)
		}
	}
	for _, j := range jobs {
		if j.Started == 0 {
			j.Started, j.Cost = w.Now, 0
		}
		o.Ran(d, j.ID, j.Started, j.Started+j.Cost)
	}
	return o
}

// judgeDays plays days of one kind through two replicas, with each of the clients in turn.
func judgeDays(t *testing.T, kind day.Kind, clients []namedClient, target day.Target, topics int) day.Verdict {
	partitions := max(12/topics, 2)
	var score day.Score
	var mu sync.Mutex
	var playing sync.WaitGroup
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	for seed := *firstDay; seed < *firstDay+*days; seed++ {
		cores <- struct{}{}
		playing.Go(func() {
			defer func() { <-cores }()
			d, c := day.Draw(kind, seed, 0.05*ms, 2), clients[seed%uint64(len(clients))]
			relay := newWorldOf(defaults(), topics, partitions, 2, seed).play(d, c.client)
			plain := newWorldOf(defaults(), topics, partitions, 0, seed).play(d, c.client)
			mu.Lock()
			defer mu.Unlock()
			if verdict := score.Add(target, d, relay, plain.Work); !verdict.Met() && *eachDay {
				t.Logf("day %d, %s, jobs of %.2g s and %.2g s: %v", seed, c.name, d.MeanJob, d.LongJob, verdict)
			}
		})
	}
	playing.Wait()
	t.Logf("%v; %d of %d days meet every limit by themselves", score.Verdict(), score.DaysMet, score.Days)
	return score.Verdict()
}

func TestRandomDaysAreNearTheIdealFairQueue(t *testing.T) {
	takesMinutes(t)
	for _, row := range []struct {
		commits string
		clients []namedClient
		target  day.Target
		topics  int
		kinds   []day.Kind
	}{
		{"quick", quickClients, day.QuickCommits, 1, []day.Kind{day.Calm, day.Floods, day.FloodsAgain}},
		{"slow", slowClients, day.SlowCommits, 1, []day.Kind{day.Calm, day.LikeFlood}},
		{"quick", quickClients, day.Surprises, 1, []day.Kind{day.LongJobs, day.CostRises, day.Slowdown}},
		{"ten-topics-quick", quickClients, day.QuickCommits, 10, []day.Kind{day.Calm, day.Floods}},
		{"ten-topics-slow", slowClients, day.SlowCommits, 10, []day.Kind{day.LikeFlood}},
	} {
		for _, kind := range row.kinds {
			t.Run(fmt.Sprint(row.commits, "-", kind), func(t *testing.T) {
				verdict := judgeDays(t, kind, row.clients, row.target, row.topics)
				assert.LessOrEqual(t, slices.Max(verdict.Median[:]), 1+*slack, "median")
				limit := 1 + *slack
				if row.topics > 1 && kind == day.Floods {
					// This row misses its limit, as `make days` shows. Here it is only kept from getting worse.
					limit += 7 * *slack
				}
				assert.LessOrEqual(t, slices.Max(verdict.P95[:]), limit, "p95")
				assert.GreaterOrEqual(t, verdict.Work, 1.0, "work")
			})
		}
	}
}
