//go:build !race

package core_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

var seeds = flag.Uint64("seeds", 5, "how many times each scene is played")

// measures are what a scene has measured, by name, with a value for each seed.
// Jobs' lengths and commits' times are random, so a scene is judged by its median, and more leniently by its worst.
type measures struct {
	t      *testing.T
	values map[string][]float64
}

// takesMinutes leaves a test to `make test-long`.
func takesMinutes(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("make test-long plays the scenes and the random days")
	}
}

// eachSeed plays a scene several times, beside the other scenes, and then has it judged.
func eachSeed(t *testing.T, name string, play func(seed uint64, f measures), judge func(f measures)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		takesMinutes(t)
		t.Parallel()
		f := measures{t: t, values: map[string][]float64{}}
		for seed := range *seeds {
			play(seed, f)
		}
		judge(f)
	})
}

func (f measures) add(name string, value float64) { f.values[name] = append(f.values[name], value) }

func (f measures) spread(name string) (least, median, most float64) {
	sorted := slices.Sorted(slices.Values(f.values[name]))
	f.t.Logf("%s: %.3f", name, sorted)
	return sorted[0], sorted[len(sorted)/2], sorted[len(sorted)-1]
}

// atMost allows the worst seed twice the limit.
func (f measures) atMost(name string, limit float64) {
	_, median, most := f.spread(name)
	assert.LessOrEqual(f.t, median, limit, name)
	assert.LessOrEqual(f.t, most, 2*limit, name)
}

// atLeast is for a part of 1, and allows the worst seed to fall twice as far short of that.
func (f measures) atLeast(name string, limit float64) {
	least, median, _ := f.spread(name)
	assert.GreaterOrEqual(f.t, median, limit, name)
	assert.GreaterOrEqual(f.t, least, 1-2*(1-limit), name)
}
