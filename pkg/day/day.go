// Package day draws random days of traffic for one consumer, and judges the waits that a queue gave on them beside
// those of an ideal fair queue. It shares no code with the relay. Its times are seconds.
package day

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// A Kind says what happens on a day, beside the tenants' ordinary batches.
type Kind string

// The kinds.
const (
	Calm Kind = "calm"
	// LikeFlood has a flood whose jobs are like one more tenant's.
	LikeFlood Kind = "like-flood"
	// Floods has one or two, whose jobs take from a hundredth to a hundred times as long as the tenants'.
	Floods Kind = "floods"
	// FloodsAgain has a tenant whose first flood is cheap, and whose second is 10 to 100 times as costly.
	FloodsAgain Kind = "floods-again"
	// LongJobs has a flood in which about one job in a hundred takes a hundred times as long.
	LongJobs Kind = "long-jobs"
	// CostRises has a flood whose jobs become 3 to 30 times as costly in its middle.
	CostRises Kind = "cost-rises"
	// Slowdown has a flood, and a consumer that takes two or three times as long over every job from some moment on.
	Slowdown Kind = "slowdown"
)

// longestMean bounds the mean length of a flood's jobs.
const longestMean = 3.0

// These bound the work of playing a day, so the fastest consumers have a lower load and shorter floods.
const (
	mostJobsASecond = 500
	mostFloodJobs   = 150_000
)

// A Batch is jobs that a tenant sends at once.
type Batch struct {
	At     float64
	Tenant string
	Flood  bool
	Jobs   []float64 // their lengths
}

// A Day is all that is sent to one consumer.
type Day struct {
	Length  float64
	Batches []Batch // in the order of sending
	// MeanJob is the tenants' mean job. LongJob is the highest of that and the floods' means.
	MeanJob, LongJob float64
	// Jobs that start from SlowsAt on take SlowsBy times as long.
	SlowsAt, SlowsBy float64
}

// Takes returns how long a job of some length takes if it starts at some time.
func (d *Day) Takes(job, start float64) float64 {
	if d.SlowsBy > 0 && start >= d.SlowsAt {
		return job * d.SlowsBy
	}
	return job
}

// Draw returns the day that follows from a seed. The tenants' mean job is between shortest and longest,
// and no flood's is shorter.
func Draw(kind Kind, seed uint64, shortest, longest float64) *Day {
	d := drawing{Day: &Day{}, rng: rand.New(rand.NewPCG(seed, 1)), shortest: shortest}
	d.MeanJob = d.scale(shortest, longest)
	d.LongJob, d.Length = d.MeanJob, max(240, 600*d.MeanJob)
	d.jobSpread, d.tenantSpread = d.between(0.2, 0.9), d.between(0.3, 0.9)
	if kind == Calm {
		d.addTenants(d.between(0.2, 0.7))
	} else {
		d.addTenants(d.between(0.05, 0.3))
	}
	d.addFloods(kind)
	slices.SortStableFunc(d.Batches, func(a, b Batch) int { return cmp.Compare(a.At, b.At) })
	return d.Day
}

// A drawing is a day that is being drawn.
type drawing struct {
	*Day
	rng      *rand.Rand
	shortest float64
	// The standard deviations, in logarithms, of a tenant's jobs and of the tenants' means.
	jobSpread, tenantSpread float64
}

func (d drawing) between(low, high float64) float64 { return low + (high-low)*d.rng.Float64() }

// scale is even over the orders of magnitude.
func (d drawing) scale(low, high float64) float64 {
	return math.Exp(d.between(math.Log(low), math.Log(high)))
}

// around is log-normal, with that mean.
func (d drawing) around(mean, spread float64) float64 {
	return mean * math.Exp(spread*d.rng.NormFloat64()-spread*spread/2)
}

// addTenants fills a part of the consumer's time. A few tenants send most of the batches, and most batches are small.
func (d drawing) addTenants(load float64) {
	means := make([]float64, int(d.scale(20, 500)))
	for i := range means {
		means[i] = d.around(d.MeanJob, d.tenantSpread)
	}
	zipf := rand.NewZipf(d.rng, 1.1, 3, uint64(len(means)-1))
	for work := min(load, mostJobsASecond*d.MeanJob) * d.Length; work > 0; {
		tenant := zipf.Uint64()
		b := Batch{At: d.between(0, d.Length), Tenant: fmt.Sprint("tenant-", tenant)}
		for range int(min(math.Pow(1-d.rng.Float64(), -1/0.75), LargestBatch)) {
			job := d.around(means[tenant], d.jobSpread)
			b.Jobs, work = append(b.Jobs, job), work-job
		}
		d.Batches = append(d.Batches, b)
	}
}

func (d drawing) addFloods(kind Kind) {
	like := d.around(d.MeanJob, d.tenantSpread)
	start, work := d.between(0, 0.4)*d.Length, d.between(0.3, 1.2)*d.Length
	switch kind {
	case Calm:
	case LikeFlood:
		d.send("flood", start, d.jobs(like, work))
	case Floods:
		for i := range 1 + d.rng.IntN(2) {
			d.send(fmt.Sprint("flood-", i), d.between(0, 0.5)*d.Length, d.jobs(d.MeanJob*d.scale(0.01, 100), work))
		}
	case FloodsAgain:
		cheap := d.MeanJob * d.scale(0.1, 1)
		d.send("flood", start/4, d.jobs(cheap, 0.15*d.Length))
		d.send("flood", 0.5*d.Length, d.jobs(cheap*d.scale(10, 100), work))
	case LongJobs:
		jobs := d.jobs(min(like, longestMean/100), work)
		for i := range jobs {
			if d.rng.IntN(100) == 0 {
				jobs[i] *= 100
			}
		}
		d.send("flood", start, jobs)
	case CostRises:
		d.send("flood", start, append(d.jobs(like, 0.2*d.Length), d.jobs(like*d.scale(3, 30), work)...))
	case Slowdown:
		d.send("flood", start, d.jobs(like, work))
		d.SlowsAt, d.SlowsBy = d.between(0.3, 0.7)*d.Length, d.between(2, 3)
	}
}

// jobs returns a flood's, with about that much work in them.
func (d drawing) jobs(mean, work float64) []float64 {
	mean = max(d.shortest, min(mean, longestMean))
	d.LongJob = max(d.LongJob, mean)
	jobs := make([]float64, int(min(math.Ceil(work/mean), mostFloodJobs)))
	for i := range jobs {
		jobs[i] = d.around(mean, d.jobSpread)
	}
	return jobs
}

// send adds a flood, which comes in pieces over anything from a tenth of a second to twenty seconds.
func (d drawing) send(tenant string, start float64, jobs []float64) {
	const pieces = 100
	takes, sent := d.scale(0.1, 20), 0
	for piece := range slices.Chunk(jobs, len(jobs)/pieces+1) {
		at := start + takes*float64(sent)/float64(len(jobs))
		d.Batches, sent = append(d.Batches, Batch{At: at, Tenant: tenant, Flood: true, Jobs: piece}), sent+len(piece)
	}
}
