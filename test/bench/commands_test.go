package bench

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
	"github.com/fairway/fairway/test/rig"
)

// A timeFunc runs a command to its exit, and requires an exit code and some text in what it prints.
type timeFunc func(name string, exitCode int, want string, command func() *exec.Cmd)

// atTenTimes has a scene time its commands at a usual size, and at ten times that.
func atTenTimes(b *testing.B, scene func(scale int, measure timeFunc)) {
	times := map[string][]time.Duration{}
	for _, scale := range []int{1, 10} {
		scene(scale, func(name string, exitCode int, want string, command func() *exec.Cmd) {
			took := timesOf(rounds, func() {
				out, code := rig.Outcome(command())
				require.Contains(b, out, want, name)
				require.Equal(b, exitCode, code, "%s: %s", name, out)
			})
			times[name] = append(times[name], quantile(took, 0.5))
		})
	}
	for _, name := range slices.Sorted(maps.Keys(times)) {
		t := times[name]
		judge(b, name, seconds(t[0])+"; "+seconds(t[1]), "12 times or less", t[1] <= 12*t[0])
	}
}

func fairwayctl(args ...string) func() *exec.Cmd {
	return func() *exec.Cmd { return rig.Command("fairwayctl", nil, args...) }
}

func ctlOf(relay *rig.Relay, args ...string) func() *exec.Cmd {
	return func() *exec.Cmd { return relay.Ctl(args...) }
}

// The usual size is the 2,000 sessions of the backfill example, with 55,000 events.
func BenchmarkCommandsReport(b *testing.B) {
	atTenTimes(b, func(scale int, measure timeFunc) {
		r, dir := setup(b, 6, "retention.ms=-1"), b.TempDir()
		file := filepath.Join(dir, "events.jsonl")
		settings := []string{
			"workers=100", "seed=7", "clock.start=2026-01-01", "clock.fastForward=true",
			fmt.Sprint("sessions=", 2000*scale),
		}
		require.Zero(b, r.Generator(settings...).State().ExitCode())
		require.Zero(b, r.Generator(append(settings, "output.file="+file)...).State().ExitCode())
		for name, args := range map[string][]string{
			"a file":                      {"--file", file},
			"a file, with --by and --sum": {"--file", file, "--by", "Kind", "--sum", "Data.Values", "--delay", "30s"},
			"a topic":                     {"--topic", r.Source, "--brokers", brokers[0]},
		} {
			measure(name, 0, dir, fairwayctl(append([]string{"report", "--out", dir}, args...)...))
		}
	})
}

// The usual size is the shop example's hour, with 72,000 orders of 5,000 customers.
func BenchmarkCommandsShop(b *testing.B) {
	atTenTimes(b, func(scale int, measure timeFunc) {
		var shop string
		measure("generator", 0, "sessions finished", func() *exec.Cmd {
			shop = rig.New(b, brokers).Source
			config := copyExample(b, "shop.yaml", "shop-", shop+"-", "count: 5000", fmt.Sprint("count: ", 5000*scale))
			return rig.Command("generator", []string{
				"kafka.brokers=" + brokers[0], fmt.Sprint("rate.eventsPerSecond=", 20*scale),
				"model.bufferedRatio=0", // or the run might end between a payment and its late order
			}, "--config", config)
		})
		verify := func(args ...string) func() *exec.Cmd {
			return fairwayctl(append([]string{"verify", "--topic", shop + "-orders", "--brokers", brokers[0]},
				args...)...)
		}
		// The payments stand for a job's results. Each is one pair.
		measure("verify --join", 0, "PASS",
			verify("--join", shop+"-payments", "--within", "1h", "--results-topic", shop+"-payments"))
		// With no results, it still works out each window.
		for _, windows := range []string{"--session-gap", "--sliding"} {
			measure("verify "+windows, 3, "no results",
				verify(windows, "30s", "--by", "customerId", "--results-file", os.DevNull, "--results-format", "csv"))
		}
	})
}

// The usual size is 20 topics of 6 partitions, each with a backlog.
func BenchmarkCommandsTopics(b *testing.B) {
	const partitions = 6
	atTenTimes(b, func(scale int, measure timeFunc) {
		r := setup(b, 1)
		topics := createTopics(b, r, 20*scale, partitions)
		var names []string
		for _, topic := range topics {
			names = append(names, topic.Source)
			topic.SendEach(600, func(i int) *kgo.Record {
				return topic.Record(fmt.Sprint("tenant-", i%50), int32(i%partitions))
			})
		}
		measure("init", 0, "relay.yaml", func() *exec.Cmd {
			return rig.Command("fairwayctl", nil, "init", "--brokers", brokers[0], "--topic", strings.Join(names, ","),
				"--group", r.Workers, "--config", filepath.Join(b.TempDir(), "relay.yaml"))
		})
		relays := startOn(r, len(topics)*partitions, r.Source+"-*")
		relay := relays[0]
		r.Until("all is read", func() bool {
			return relay.Overview().GetStatus().GetTotal().GetBacklog() > int64(500*len(topics))
		})
		measure("status", 0, "tenant-", ctlOf(relay, "status"))
		measure("status --topic", 0, "tenant-", ctlOf(relay, "status", "--topic", topics[7].Source))
		measure("pause --topic", 0, "paused", ctlOf(relay, "pause", "tenant-1", "--topic", topics[7].Source))
		measure("doctor", 0, topics[7].Source, func() *exec.Cmd { return relay.CtlWithSettings("doctor") })
		next := 10
		measure("purge", 0, "copies are erased", func() *exec.Cmd {
			next++
			return relay.Ctl("purge", fmt.Sprint("tenant-", next), "--yes")
		})
		for _, relay := range relays {
			relay.Stop()
		}
		measure("leave --config, until it has its figures", 1, "will come a second time", func() *exec.Cmd {
			return relay.CtlWithSettings("leave")
		})
	})
}

// Ten times the usual size is a day in which the history was always full.
func BenchmarkCommandsHistory(b *testing.B) {
	const interval, names = 10 * sec, 150
	r := setup(b, 1)
	relay := r.NewRelay(rig.Steerable)
	ledger, _ := relay.Names()
	topic := strings.TrimSuffix(ledger, "ledger") + "history"
	r.Create(topic, 1)
	rng, first := rand.New(rand.NewPCG(1, 0)), time.Now().Add(-24*time.Hour).Truncate(interval)
	fill(r, int(24*time.Hour/interval), func(i int) *kgo.Record {
		start := first.Add(time.Duration(i) * interval)
		in := &storagev1.HistoryInterval{Format: 1, Start: start.Unix(), Partitions: 1, Covered: 1}
		for j := range names {
			in.Rows = append(in.Rows, &storagev1.HistoryRow{
				Name: fmt.Sprint("customer-", 500*j+rng.IntN(500)), WaitSeconds: 2 + 100*rng.Float32(), Backlog: 1000,
				Load: 0.005, Cause: relayv1.Cause_CAUSE_OWN_BACKLOG,
			})
		}
		value, _ := proto.Marshal(in) // its names are text
		return &kgo.Record{Topic: topic, Timestamp: start, Value: value}
	})
	relay.Start().AwaitWorking(1)
	atTenTimes(b, func(scale int, measure timeFunc) {
		span := fmt.Sprint(144*scale, "m")
		measure("history", 0, "customer-", ctlOf(relay, "history", "--span", span))
		measure("history NAME", 0, "customer-7", ctlOf(relay, "history", "customer-7", "--span", span))
	})
}
