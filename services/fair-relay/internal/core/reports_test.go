package core

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/fairway/fairway/pkg/stream"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/pacer"
)

// totals are what a heartbeat must keep of a partition's batches, however many it has to put together.
type totals struct {
	end                      int64
	records, quick, declared float64
}

func (t totals) plus(b pacer.Batch) totals {
	t.end = b.Span.To
	for _, jobs := range b.Mix {
		t.records, t.declared = t.records+jobs.Records, t.declared+jobs.DeclaredSeconds
		if jobs.Quick {
			t.quick += jobs.Records
		}
	}
	return t
}

func randomReleases(seed uint64) (*storagev1.Releases, map[stream.Partition]totals) {
	rng, sent := rand.New(rand.NewPCG(seed, 0)), map[stream.Partition]totals{}
	reader := pacer.New(0, pacer.Config{}, []*pacer.Log{{}}, true, nil)
	var all reports
	for range 1 + rng.IntN(3*maxBatches) {
		id, b := stream.Partition{Topic: "events", Index: rng.Int32N(12)}, pacer.Batch{At: 99}
		for range 1 + rng.IntN(5) {
			b.Mix.Add(pacer.Jobs{
				Kind: pacer.Kind(3 + rng.IntN(3*maxKinds)), Records: float64(1 + rng.IntN(100)),
				DeclaredSeconds: float64(rng.IntN(3)), Quick: rng.IntN(2) == 0,
			})
		}
		b.Span.From = sent[id].end + 1
		b.Span.To = b.Span.From + int64(b.Mix.Records())
		sent[id] = sent[id].plus(b)
		all.add(id, b, reader)
	}
	return all.take(100), sent
}

func TestAHeartbeatAccountsForEveryRecordReleased(t *testing.T) {
	for seed := range uint64(100) {
		releases, sent := randomReleases(seed)
		heard := map[stream.Partition]totals{}
		for id, b := range batchesOf(200, releases) {
			assert.InDelta(t, 199, b.At, 2*transit, "the replicas' clocks needn't agree")
			heard[id] = heard[id].plus(b)
		}
		require.Equal(t, sent, heard, "seed %d", seed)
	}
}

func FuzzReleases(f *testing.F) {
	for seed := range uint64(3) {
		releases, _ := randomReleases(seed)
		data, err := proto.Marshal(releases)
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var releases storagev1.Releases
		if proto.Unmarshal(data, &releases) != nil {
			return
		}
		for _, b := range batchesOf(0, &releases) {
			require.GreaterOrEqual(t, b.Span.From, int64(0))
			require.LessOrEqual(t, b.Mix.Records(), float64(b.Span.Len()))
			for _, jobs := range b.Mix {
				require.Positive(t, jobs.Records)
				require.GreaterOrEqual(t, jobs.DeclaredSeconds, 0.0)
			}
		}
	})
}
