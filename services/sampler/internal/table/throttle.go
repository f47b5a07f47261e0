package table

import (
	"slices"
	"time"

	"github.com/fairway/fairway/pkg/sliding"
	"github.com/fairway/fairway/services/sampler/internal/category"
)

const (
	// The count of the last window is noted this many times in a window.
	stepsPerWindow = 4
	// The rate is held on average over meanSteps. The past is remembered for longer than that, so that the ratio
	// stays where it is through a pause, whether between two bursts or while a broker stalls.
	meanSteps, pastSteps = 10 * stepsPerWindow, 15 * stepsPerWindow
	// A single window may keep this many times the target.
	// Small targets count as burstFloor, since a few traces would pass for a burst.
	burstFactor, burstFloor = 2, 100
	// The ratio moves only when it is off by more than this factor.
	deadBand = 1.15
	// Old records get one ratio for about this much record time.
	unitSpan = 15 * time.Second
)

// A throttle is the ratio that holds a category's fresh units to a rate. It goes on through reloads.
type throttle struct {
	category *category.Category
	ratio    float64
	seen     sliding.Coarse // on this replica
	counts   []float64      // of a window on all replicas, at each step
	age      time.Duration
	cursors  cursors

	// The latest span of record time that was judged whole: where it starts, and its records on all partitions.
	lastSpanStart int64
	lastSpanTotal int
}

// adapt takes the count of all replicas in the last window, some time after the one before.
// It wants the highest ratio that would have held the rate throughout the remembered past.
func (th *throttle) adapt(count float64, after time.Duration) {
	th.note(count, after)
	wanted := min(float64(th.category.Cap)/max(th.highestMean(), 1), th.burstRatio(max(count, slices.Max(th.counts))))
	if wanted > th.ratio*deadBand || wanted < th.ratio/deadBand {
		th.ratio = min(wanted, 1)
	}
}

func (th *throttle) note(count float64, after time.Duration) {
	step := th.category.Window / stepsPerWindow
	passed := (th.age+after)/step - th.age/step
	if th.age < 2*th.category.Window { // the first counts are of windows that weren't full
		th.counts, passed = th.counts[:0], 1
	}
	th.age += after
	for range min(passed, pastSteps) {
		th.counts = append(th.counts, count)
	}
	th.counts = th.counts[max(len(th.counts)-pastSteps, 0):]
}

// highestMean is that of any meanSteps counts in a row, or of all while they are fewer.
func (th *throttle) highestMean() float64 {
	var sum, highest float64
	for i, count := range th.counts {
		sum += count
		if i >= meanSteps {
			sum -= th.counts[i-meanSteps]
		}
		highest = max(highest, sum)
	}
	return highest / float64(min(len(th.counts), meanSteps))
}

// burstRatio is the highest ratio for a single window with that many records.
func (th *throttle) burstRatio(count float64) float64 {
	return burstFactor * float64(max(th.category.Cap, burstFloor)) / max(count, 1)
}

func (b *categoryState) throttle() *throttle {
	th := b.totals.throttle
	if th == nil || th.category.Window != b.Window {
		th = &throttle{ratio: 1}
		b.totals.throttle = th
	}
	th.category = b.Category
	return th
}
