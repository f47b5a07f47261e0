package bench

import (
	"flag"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/test/clients"
	"github.com/fairway/fairway/test/clients/timeline"
)

var (
	scenePattern = flag.String("scenes", "",
		"BenchmarkClients: run the scenes whose names match this regular expression")
	timelineDir = flag.String("timelines", "",
		"BenchmarkClients: save each scene's jobs, status and logs in this folder")
	sceneSeed = flag.Uint64("seed", 1, "BenchmarkClients: decides the jobs' lengths, times and partitions")
	// With more, the scenes' clients and the broker take the CPU from each other, and that shows as waits.
	sceneLimit = flag.Int("together", 5*runtime.NumCPU()/2, "BenchmarkClients: the most scenes to run at once")
)

// A wave is scenes that run side by side on the one broker. Each wave starts when the one before it has ended.
type wave int

const (
	sleepy wave = iota // the workers sleep nearly all the time
	heavy              // 20,000 jobs a second
	alone              // needs the whole machine
	// lasting scenes take up to seven minutes, so they start first and go on beside the sleepy and the heavy ones.
	lasting
)

// stagger is the time between scenes' starts, so that their JVMs start, and their dumps arrive, one at a time.
const stagger = 3 * sec

// A clientScene is one story with one kind of worker.
type clientScene struct {
	name   string
	wave   wave
	client clients.Client
	play   func(*take)
}

// BenchmarkClients judges the relay, on its default settings, as the workers of each common client meet it.
func BenchmarkClients(b *testing.B) {
	pattern, err := regexp.Compile(*scenePattern)
	require.NoError(b, err)
	var takes []*take
	for _, scene := range slices.Concat(dayScenes(), dumpScenes(), habitScenes(), backlogScenes(), fastScenes()) {
		if !pattern.MatchString(scene.name) {
			continue
		}
		if scene.wave != alone {
			require.NoError(b, scene.client.Install(), scene.name)
		}
		takes = append(takes, newTake(b, scene))
	}
	require.NotEmpty(b, takes, "no scene matches -scenes")

	var background sync.WaitGroup
	background.Go(func() { runWave(takes, lasting) })
	before := readCPU(b)
	runWave(takes, sleepy)
	load := readCPU(b).busySince(before)
	runWave(takes, heavy)
	background.Wait()
	runWave(takes, alone)

	for _, t := range takes {
		b.Run(t.scene.name, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			for _, f := range t.figures {
				judge(b, f.name, f.Measured, f.Target, f.Met)
			}
		})
	}
	judgeDayRows(b, takes)
	if slices.ContainsFunc(takes, func(t *take) bool { return t.scene.wave == sleepy }) {
		// Near 100%, the waits are the machine's and not the relay's: lower -together.
		report(b, "the machine's CPU in use meanwhile", timeline.AtLeast(load, 0).Measured)
	}
}

func runWave(takes []*take, w wave) {
	var running sync.WaitGroup
	places := make(chan struct{}, *sceneLimit)
	for _, t := range takes {
		if t.scene.wave == w {
			places <- struct{}{}
			running.Go(func() {
				defer func() { <-places }()
				t.run()
			})
			time.Sleep(stagger)
		}
	}
	running.Wait()
}

// machineCPU is the seconds that all cores have spent since the machine started.
type machineCPU struct{ working, idle float64 }

func readCPU(b *testing.B) machineCPU {
	fs, err := procfs.NewDefaultFS()
	require.NoError(b, err, "the benchmarks need Linux")
	stat, err := fs.Stat()
	require.NoError(b, err)
	c := stat.CPUTotal
	return machineCPU{working: c.User + c.Nice + c.System + c.IRQ + c.SoftIRQ + c.Steal, idle: c.Idle + c.Iowait}
}

func (c machineCPU) busySince(before machineCPU) float64 {
	working := c.working - before.working
	return working / (working + c.idle - before.idle)
}
