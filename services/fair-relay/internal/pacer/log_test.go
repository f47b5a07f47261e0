package pacer_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/services/fair-relay/internal/pacer"
)

// The pacer's ways with whole consumers are tested in the core, against models of the common clients.

var record = pacer.Jobs{Kind: pacer.Unnamed, Records: 1}

// A gate is a pacer for a member that reads one partition.
type gate struct {
	*pacer.Pacer
	log *pacer.Log
	now float64
}

func newGate(config pacer.Config, end int64) *gate {
	g := &gate{log: &pacer.Log{Owned: true}, now: 1e9}
	g.log.Inherit(g.now, end)
	g.Pacer = pacer.New(g.now, config, []*pacer.Log{g.log}, true, nil)
	return g
}

func (g *gate) room() int {
	return g.Room(g.now, g.log, pacer.Request{Record: record, Backlog: 1000}).Records
}

func (g *gate) moveTo(offset int64, committed bool) {
	g.log.MoveTo(g.now, offset, committed)
	g.Observe(g.now)
}

func (g *gate) pick(records int64) pacer.Mix {
	jobs := record.Times(float64(records))
	g.Picked(g.now, g.log, jobs, g.Room(g.now, g.log, pacer.Request{Record: record, Backlog: 1000}))
	return pacer.Mix{jobs}
}

func (g *gate) write(span stream.Span, mix pacer.Mix) {
	g.Written(g.now, g.log, pacer.Batch{Span: span, At: g.now, Mix: mix}, nil, 0.01)
}

func TestMarkersAndAbortedBatchesAreNoLag(t *testing.T) {
	g := newGate(pacer.Config{MaxLag: 10}, 40)
	assert.Zero(t, g.room(), "the position isn't known yet")
	g.moveTo(37, true)
	assert.Equal(t, 7, g.room())
	g.write(stream.Span{From: 5000, To: 5007}, g.pick(7))
	assert.Zero(t, g.room())
	g.moveTo(40, true)
	assert.Equal(t, 3, g.room())
	g.moveTo(5008, true)
	assert.Equal(t, 10, g.room())
	g.moveTo(5003, true)
	assert.Equal(t, 6, g.room(), "the consumer was rewound")
}

func TestANewGroupOnALongTopicGetsAFirstWindow(t *testing.T) {
	const end = 1_000_000_000
	g := newGate(pacer.Config{MaxWindow: 50_000}, end)
	g.moveTo(0, false)
	g.now += 4.5
	first := int64(g.room())
	require.Positive(t, first, "it may be waiting at the log's end")
	g.write(stream.Span{From: end, To: end + first}, g.pick(first))
	assert.Zero(t, g.room())

	g.now += 0.5
	g.moveTo(end+first, true)
	assert.Positive(t, g.room())
	assert.Less(t, g.room(), 100, "the leap is no measure of its speed")
}

// A busy relay may hear of a transaction's end long after the consumer has committed its records.
func TestTheGateOpensOnceAllIsCommittedWhateverTheTiming(t *testing.T) {
	for seed := range uint64(200) {
		rng, g := rand.New(rand.NewPCG(seed, 0)), newGate(pacer.Config{MaxWindow: 50_000}, 0)
		g.moveTo(0, false)
		var end int64
		for range 100 {
			for waited := 0; g.room() == 0; waited++ {
				require.Less(t, waited, 200, "seed %d", seed)
				g.now += 0.05
			}
			span := stream.Span{From: end, To: end + 1 + rng.Int64N(int64(min(g.room(), 20_000)))}
			mix, early := g.pick(span.Len()), rng.IntN(2) == 0
			end = span.To
			g.now += rng.Float64()
			if early {
				g.moveTo(end, true)
			}
			g.write(span, mix)
			g.now += rng.Float64()
			g.moveTo(end, true)
			require.Zero(t, g.log.Uncommitted(), "seed %d", seed)
		}
	}
}

// They may have been done long before this replica came, so a commit right afterwards doesn't show that they are quick.
func TestInheritedRecordsSayNothingOfCosts(t *testing.T) {
	g := newGate(pacer.Config{}, 10_000)
	g.moveTo(0, true)
	guess := g.Work(record)
	g.now += 0.1
	g.moveTo(10_000, true)
	for offset := int64(10_000); offset < 10_005; offset++ {
		g.write(stream.Span{From: offset, To: offset + 1}, g.pick(1))
		g.now += guess
		g.moveTo(offset+1, true)
	}
	assert.InEpsilon(t, guess, g.Work(record), 0.5)
}
