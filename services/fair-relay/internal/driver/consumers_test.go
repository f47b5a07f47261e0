package driver

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/pacer"
)

func TestLearnedCostsReachTheNextOwner(t *testing.T) {
	stats := map[string]pacer.ConsumerStats{
		"workers": {
			Interval: 5, Costs: []pacer.LearnedCost{{Kind: pacer.KindOf("dump"), Mean: 0.25, Deviation: 0.125}},
		},
	}
	stored := &storagev1.RelayState{Consumers: storeStats([]string{"workers", "never seen"}, stats)}
	assert.Equal(t, stats, loadStats(stored))
}

func TestAStoredRateBecomesALimitOnTheCost(t *testing.T) {
	// The group w, at 2 records a second and a commit every 5,000 ms, in a ledger of format 1.
	const stored = "\x0a\x0f" + "\x0a\x01w" + "\x11\x00\x00\x00\x00\x00\x00\x00\x40" + "\x18\x88\x27"
	var state storagev1.RelayState
	require.NoError(t, proto.Unmarshal([]byte(stored), &state))
	want := pacer.ConsumerStats{
		Interval: 5, Costs: []pacer.LearnedCost{{Kind: pacer.Unnamed, Mean: 0.25, Deviation: 0.125}},
	}
	assert.Equal(t, want, loadStats(&state)["w"])
}
