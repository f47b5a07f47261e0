//go:build !race

package core_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
)

// Two tenants flood, one with a single producer and jobs of 2 ms. It should have half of the consumer's time.
func TestATenantKeepsItsShareBesideOneOfManyNames(t *testing.T) {
	for _, c := range []struct {
		names           int
		cost, writeTime float64
		declared        bool
		least           float64
	}{
		{names: 1000, cost: 2 * ms, writeTime: 0.01, least: 0.47},
		{names: 1000, cost: 2 * ms, writeTime: 0.4, least: 0.47},
		{names: 4, cost: 8 * ms, writeTime: 0.01, least: 0.45},
		{names: 30, cost: 8 * ms, writeTime: 0.01, declared: true, least: 0.47},
		// Commits tell only a few floods' costs apart, so these share as they would by records, which gives 0.2.
		{names: 30, cost: 8 * ms, writeTime: 0.01, least: 0.19},
		{names: 1000, cost: 8 * ms, writeTime: 0.01, least: 0.19},
		// Slow transactions make that take minutes.
		{names: 1, cost: 8 * ms, writeTime: 0.4, least: 0.2},
	} {
		eachSeed(t, fmt.Sprintf("%+v", c), func(seed uint64, f measures) {
			w := newWorld(defaults(), 3, 3, seed)
			w.WriteTime = c.writeTime
			w.setRules()
			w.Groups[0].Start(java.Quickly(), 1)
			one, many := job{Producer: "one/user", Cost: 2 * ms}, job{Cost: c.cost}
			if c.declared {
				w.setRules(
					&relayv1.Rule{Selector: &relayv1.Rule_OfTenant{OfTenant: "one"}, CostSeconds: new(one.Cost)},
					&relayv1.Rule{Selector: &relayv1.Rule_OfTenant{OfTenant: "many"}, CostSeconds: new(many.Cost)})
			}
			w.dump(one, 90_000)
			for i := range c.names {
				many.Producer = fmt.Sprint("many/", i)
				w.dump(many, 90_000/c.names)
			}
			w.Run(120)
			seconds, _ := w.use(60, 120)
			f.add("share", seconds[one.Producer]/seconds[""])
		}, func(f measures) {
			_, median, _ := f.spread("share")
			assert.GreaterOrEqual(f.t, median, c.least)
			assert.LessOrEqual(f.t, median, 0.55)
		})
	}
}
