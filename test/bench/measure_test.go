package bench

import (
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/rig"
)

const rounds = 3

func process(b *testing.B, pid int) procfs.Proc {
	p, err := procfs.NewProc(pid)
	require.NoError(b, err, "the benchmarks need Linux")
	return p
}

func cpuSeconds(b *testing.B, pid int) float64 {
	stat, err := process(b, pid).Stat()
	require.NoError(b, err)
	return stat.CPUTime()
}

// peakMiB is the most memory that a process has had resident.
func peakMiB(b *testing.B, pid int) float64 {
	status, err := process(b, pid).NewStatus()
	require.NoError(b, err)
	return float64(status.VmHWM >> 20)
}

// A pace is how one process did one job.
type pace struct {
	rate, cpu, peak float64 // records a second, CPU seconds for a million, and MiB
}

// timed watches a count from when it starts to move until it reaches end, so no start-up is counted.
// A look may be a scrape, which takes CPU from what is measured. So looks come close together only near the ends.
func timed(b *testing.B, pid int, end float64, count func() float64) pace {
	deadline := time.Now().Add(3 * rig.Patience)
	after := func(pause time.Duration) float64 {
		require.True(b, time.Now().Before(deadline), "the job doesn't end")
		time.Sleep(max(pause, 20*ms))
		return count()
	}
	first := count()
	for first == 0 {
		first = after(0)
	}
	began, cpu, n := time.Now(), cpuSeconds(b, pid), first
	for n < end {
		left := time.Since(began).Seconds() * (end - n) / max(n-first, 1)
		n = after(time.Duration(min(left/4, 0.25) * float64(time.Second)))
	}
	done := n - first
	return pace{
		rate: done / time.Since(began).Seconds(), cpu: (cpuSeconds(b, pid) - cpu) / done * million,
		peak: peakMiB(b, pid),
	}
}

// A contest is rounds of Fairway and a peer, in turn.
type contest []struct{ ours, peer pace }

func alternate(ours, peer func(round int) pace) contest {
	c := make(contest, rounds)
	for round := range c {
		c[round].peer, c[round].ours = peer(round), ours(round)
	}
	return c
}

func (c contest) median(of func(ours, peer pace) float64) float64 {
	var values []float64
	for _, round := range c {
		values = append(values, of(round.ours, round.peer))
	}
	return quantile(values, 0.5)
}

func (c contest) both(format string, of func(pace) float64) string {
	return fmt.Sprintf(format+" against "+format, c.median(func(ours, _ pace) float64 { return of(ours) }),
		c.median(func(_, peer pace) float64 { return of(peer) }))
}

func (c contest) judgeRate(b *testing.B, peer string, target float64) {
	ratio := c.median(func(ours, peer pace) float64 { return ours.rate / peer.rate })
	judge(b, "rate over that of "+peer, fmt.Sprintf("%.2f", ratio), fmt.Sprint(target, " or more"), ratio >= target)
	report(b, "records a second", c.both("%.0f", func(p pace) float64 { return p.rate }))
	report(b, "CPU seconds for a million", c.both("%.2f", func(p pace) float64 { return p.cpu }))
}

// fill sends records that no checker follows, which would take memory from what is measured.
func fill(r *rig.Rig, n int, next func(i int) *kgo.Record, options ...kgo.Opt) {
	client := r.NewClient(append(options, kgo.ProducerLinger(10*ms))...)
	defer client.Close()
	var failure atomic.Pointer[error]
	note := func(_ *kgo.Record, err error) {
		if err != nil {
			failure.Store(&err)
		}
	}
	for i := range n {
		client.Produce(r.Context(), next(i), note)
	}
	require.NoError(r.T, client.Flush(r.Context()))
	require.Nil(r.T, failure.Load())
}

var value = rig.Noise(rig.ValueBytes)

// inTurn makes records whose header takes so many values, record by record on each partition.
func inTurn(header string, names int, partitions int32) func(int) *kgo.Record {
	headers := make([][]kgo.RecordHeader, names)
	for i := range headers {
		headers[i] = []kgo.RecordHeader{{Key: header, Value: fmt.Append(nil, "name-", i)}}
	}
	return func(i int) *kgo.Record {
		return &kgo.Record{Partition: int32(i) % partitions, Value: value, Headers: headers[i/int(partitions)%names]}
	}
}

// discard counts a topic's committed records, and does nothing else with them.
func discard(r *rig.Rig, topic string, options ...kgo.Opt) (count func() float64, stop func()) {
	client := r.NewClient(append(options, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	ctx, cancel := context.WithCancel(r.Context())
	var n atomic.Int64
	go func() {
		for ctx.Err() == nil {
			n.Add(int64(client.PollFetches(ctx).NumRecords()))
		}
	}()
	return func() float64 { return float64(n.Load()) }, func() { cancel(); client.Close() }
}

// bareConsumer is the pace of franz-go, with its default settings, in this process.
func bareConsumer(b *testing.B, r *rig.Rig, records float64) pace {
	count, stop := discard(r, r.Source)
	defer stop()
	return timed(b, os.Getpid(), records, count)
}

// fastConsumer is the pace of the process that feeds the target, as a consumer that only commits sees it.
func fastConsumer(b *testing.B, r *rig.Rig, pid int, records float64) pace {
	count, stop := discard(r, r.Target, kgo.ConsumerGroup(r.Workers), kgo.AutoCommitInterval(100*ms),
		kgo.FetchMaxWait(500*ms))
	defer stop()
	return timed(b, pid, records, count)
}

// anew returns a rig on the same source, with a fresh target and fresh groups. Delete its target afterwards.
func anew(r *rig.Rig, suffix string) *rig.Rig {
	fresh := *r
	fresh.Target, fresh.Group, fresh.Workers = r.Target+suffix, r.Group+suffix, r.Workers+suffix
	fresh.Create(fresh.Target, int32(len(r.Ends(r.Source))))
	return &fresh
}
