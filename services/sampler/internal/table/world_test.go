package table_test

import (
	"cmp"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/services/sampler/internal/category"
	"github.com/fairway/fairway/services/sampler/internal/engine"
	"github.com/fairway/fairway/services/sampler/internal/place"
	"github.com/fairway/fairway/services/sampler/internal/redis"
	"github.com/fairway/fairway/services/sampler/internal/table"
)

const tick = 50 * time.Millisecond

func TestMain(m *testing.M) {
	// The embedded Redis makes a new Lua machine for each call, and collecting those is most of the work.
	debug.SetGCPercent(1000)
	m.Run()
}

// A world is replicas on a made-up clock. They run the real script, in an embedded Redis.
type world struct {
	*testing.T
	rng        *rand.Rand
	now        time.Time
	redis      *miniredis.Miniredis
	categories category.Categories
	replicas   []*replica
	partitions []*partition

	options table.Options
	parser  table.Parser
	// inOrder wants each type's records to keep their order in a partition.
	inOrder bool
	// slowRedis makes each grant come back a tick later, while more records arrive.
	slowRedis bool
	syncs     bool

	kept     []stream.Record
	longest  time.Duration // hold
	mostUsed int           // bytes
}

type replica struct {
	*table.Table
	shared, withoutRedis *engine.Shared
	shards               *redis.Shards
	cutOff               bool
	dead                 bool
	inFlight             []table.GrantRequest
}

type partition struct {
	*table.Partition
	owner   *replica
	records []stream.Record
	settled []bool // by offset
	next    int    // to read
	speed   int    // records a tick, if it is limited
	stuck   bool   // its commits don't go through
	batch   table.Batch
	reading bool
	last    map[string]int64 // the offset of each type's last kept record
}

var roomy = table.Limits{Bytes: 64 << 20, Types: 1000}

var typeInKey = []category.TypePart{{Place: place.Place{Field: extract.Field{Key: true}}}}

func inJSON(path string) place.Place { return place.Place{Field: extract.Field{JSON: path}} }

func byKey(maxRate category.Rate, window time.Duration) category.Config {
	return category.Config{Name: "c", EventType: typeInKey, MaxRate: &maxRate, Window: &window}
}

var start = time.UnixMilli(1_800_000_000_000)

func newWorld(
	t *testing.T, seed uint64, replicas, partitions int, limits table.Limits, configs ...category.Config,
) *world {
	return buildWorld(t, seed, replicas, partitions,
		table.Options{Limits: limits, OldAfter: 30 * time.Second}, configs...)
}

func buildWorld(
	t *testing.T, seed uint64, replicas, partitions int, options table.Options, configs ...category.Config,
) *world {
	w := &world{
		T: t, rng: rand.New(rand.NewPCG(seed, 0)), now: start, redis: miniredis.RunT(t),
		categories: category.Compile(configs, nil), options: options,
	}
	w.options.Held = func(d time.Duration) { w.longest = max(w.longest, d) }
	for i := range partitions {
		w.partitions = append(w.partitions,
			&partition{Partition: &table.Partition{Index: int32(i)}, last: map[string]int64{}})
	}
	for range replicas {
		w.addReplica()
	}
	return w
}

func (w *world) addReplica() {
	connect := func() *redis.Shards {
		config := redis.Config{Addresses: []string{w.redis.Addr()}, Timeout: time.Minute}
		shards := redis.New(config, "test", service.NewEnv(zerolog.Nop()))
		w.Cleanup(shards.Close)
		return shards
	}
	r := &replica{Table: table.New(w.options, w.rng, w.now.Add(time.Duration(len(w.replicas)-100))), shards: connect()}
	r.SetSourcePartitions(len(w.partitions))
	r.Tail.Follow(w.categories)
	closed, now := connect(), func() time.Time { return w.now }
	closed.Close()
	r.shared, r.withoutRedis = engine.Share(r.Table, r.shards, now), engine.Share(r.Table, closed, now)
	w.replicas = append(w.replicas, r)
}

// hand gives a partition to a replica, which reads all that isn't settled.
func (w *world) hand(p *partition, to *replica) {
	if p.owner != nil {
		p.owner.Close(p.Partition)
	}
	p.owner, p.next, p.reading, p.stuck = to, 0, false, false
	p.Partition = to.Open(w.now, p.Index, slices.Contains(p.settled, false))
}

// send puts n copies of a record into random partitions.
func (w *world) send(n int, r stream.Record) {
	for range n {
		w.sendTo(w.rng.IntN(len(w.partitions)), r)
	}
}

// sendTo gives a record the present time, unless it has one.
func (w *world) sendTo(partition int, r stream.Record) {
	p := w.partitions[partition]
	r.Offset, r.Timestamp = int64(len(p.records)), cmp.Or(r.Timestamp, w.now.UnixMilli())
	p.records, p.settled = append(p.records, r), append(p.settled, false)
}

func typed(name string) stream.Record { return stream.Record{Key: []byte(name)} }

// step is a tick, in which each replica makes its round at a moment of its own.
func (w *world) step() {
	for i, p := range w.partitions {
		if p.owner == nil {
			w.hand(p, w.replicas[i%len(w.replicas)])
		}
	}
	began := w.now
	for i, r := range w.replicas {
		w.now = began.Add(tick * time.Duration(i+1) / time.Duration(len(w.replicas)))
		w.redis.SetTime(w.now)
		if !r.dead {
			w.round(r)
		}
	}
}

func (w *world) round(r *replica) {
	own := slices.DeleteFunc(slices.Clone(w.partitions), func(p *partition) bool { return p.owner != r })
	for _, p := range own {
		for !w.admit(p) && p.Pending() && !p.stuck {
			w.commit(p)
		}
		if !p.reading && p.next == len(p.records) && w.now.Sub(start)%time.Second < tick {
			r.Tail.ReadAll(w.now, p.Partition)
		}
	}
	shared := r.shared
	if r.cutOff {
		shared = r.withoutRedis
	}
	if w.slowRedis {
		r.Clock.ApplyGrants(w.now, r.inFlight)
		r.inFlight = nil
		r.shards.Grant(w.Context(), r.Clock.GrantRequests(w.now), func(asks []table.GrantRequest) { r.inFlight = asks })
	} else {
		shared.Grant(w.Context())
	}
	// Notes matter only to a backlog, a budget or a unit, and the embedded Redis is slow.
	w.syncs = w.syncs || r.Backlog.Waiting() || w.categories[0].Method != category.ByType && w.categories.Wait() == 0
	if r.Tail.Waiting() || w.now.Sub(start)%(5*tick) < tick {
		shared.Vote(w.Context())
	}
	if r.Backlog.Waiting() || w.syncs && w.now.Sub(start)%(5*tick) < tick {
		shared.Sync(w.Context())
	}
	for _, p := range own {
		w.commit(p)
	}
}

// admit reports whether the table has taken all that the partition had for this tick.
func (w *world) admit(p *partition) bool {
	if !p.reading {
		var records []stream.Record
		for ; p.next < len(p.records) && (p.speed == 0 || len(records) < p.speed); p.next++ {
			if !p.settled[p.next] {
				records = append(records, p.records[p.next])
			}
		}
		if len(records) == 0 {
			return true
		}
		w.parser.Parse(&p.batch, w.categories, records)
	}
	wasReading := p.reading
	p.reading = !p.owner.Add(w.now, p.Partition, &p.batch)
	if p.reading && !wasReading {
		p.batch.Detach()
	}
	if !p.reading && p.next == len(p.records) {
		p.owner.CaughtUp(w.now, p.Partition)
	}
	w.mostUsed = max(w.mostUsed, p.owner.Usage().Bytes)
	return !p.reading
}

func (w *world) commit(p *partition) {
	if p.stuck {
		return
	}
	out := p.Take(1 << 30)
	defer p.Written(out)
	offsets := slices.Collect(out.Dropped())
	for _, r := range out.Records() {
		offsets = append(offsets, r.Offset)
		if w.inOrder && r.Offset < p.last[string(r.Key)] {
			w.Fatalf("offset %d of %q comes after %d", r.Offset, r.Key, p.last[string(r.Key)])
		}
		p.last[string(r.Key)] = r.Offset
	}
	for _, offset := range offsets {
		if p.settled[offset] {
			w.Fatalf("offset %d is settled twice", offset)
		}
		p.settled[offset] = true
	}
	for _, r := range out.Records() {
		w.kept = append(w.kept, r.Clone()) // the table will use its memory again
	}
}

// run calls load before each tick, and then wants everything settled and all memory freed.
func (w *world) run(ticks int, load func(tick int)) {
	for i := range ticks {
		load(i)
		w.step()
	}
	busy := func(r *replica) bool { return r.Usage() != table.Limits{} && w.categories.Wait() == 0 }
	unsettled := func(p *partition) bool { return slices.Contains(p.settled, false) }
	// What waits for the clock leaves at its cap, however long that takes, so only a standstill is a fault.
	for idle := 0; slices.ContainsFunc(w.replicas, busy) || slices.ContainsFunc(w.partitions, unsettled); idle++ {
		require.Less(w, idle, 4000, "records or memory are left")
		kept := len(w.kept)
		if w.step(); len(w.kept) > kept {
			idle = 0
		}
	}
}

func number(r stream.Record, header string) float64 {
	f, _ := strconv.ParseFloat(string(r.Header(header)), 64)
	return f
}

func (w *world) keptOf(name string) []stream.Record {
	return slices.DeleteFunc(slices.Clone(w.kept), func(r stream.Record) bool { return string(r.Key) != name })
}

func total(records []stream.Record) (sum float64) {
	for _, r := range records {
		sum += number(r, table.WeightHeader)
	}
	return sum
}

// peak is the most records in any window, with both its ends.
func peak(records []stream.Record, window time.Duration) (most int) {
	var times []float64
	for _, r := range records {
		times = append(times, number(r, table.SampledAtHeader))
	}
	slices.Sort(times)
	for last := range times {
		first, _ := slices.BinarySearch(times, times[last]-float64(window.Milliseconds()))
		most = max(most, last-first+1)
	}
	return most
}
