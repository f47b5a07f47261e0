package bench

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/fairway/fairway/test/proc"
	"github.com/fairway/fairway/test/rig"
)

func endsTotal(r *rig.Rig) (total int64) {
	for _, end := range r.Ends(r.Source) {
		total += end
	}
	return total
}

func timeCommand(b *testing.B, program string, settings []string, args ...string) float64 {
	began := time.Now()
	require.NoError(b, rig.Command(program, settings, args...).Run())
	return time.Since(began).Seconds()
}

// copyExample returns the path of a copy of an example, in which each old text of the pairs is replaced by its new one.
func copyExample(b *testing.B, name string, oldNew ...string) string {
	text, err := os.ReadFile("../../deploy/examples/" + name)
	require.NoError(b, err)
	path := filepath.Join(b.TempDir(), name)
	require.NoError(b, os.WriteFile(path, []byte(strings.NewReplacer(oldNew...).Replace(string(text))), 0o600))
	return path
}

var outputs = []struct {
	name, format string
	toKafka      bool
}{
	{name: "JSON into Kafka", format: "json", toKafka: true},
	{name: "Avro into Kafka", format: "avro", toKafka: true},
	{name: "Protobuf into Kafka", format: "protobuf", toKafka: true},
	{name: "JSON into /dev/null", format: "json"},
}

// The example's ten fields beside the built-in record, on the same events, each from start to exit.
func BenchmarkGeneratorOwnRecord(b *testing.B) {
	registry := srfake.New()
	defer registry.Close()
	const events = 720_000
	generate := func(format string, toKafka bool) float64 {
		settings := []string{
			"seed=7", "rate.eventsPerSecond=200", "model.duplicateRatio=0.01",
			"clock.start=2026-01-01", "clock.end=2026-01-01 01:00", "clock.fastForward=true",
		}
		if toKafka {
			r := rig.New(b, brokers)
			r.Create(r.Source, 1, "retention.ms=-1")
			defer r.Delete(r.Source)
			settings = append(settings, "kafka.brokers="+brokers[0], "kafka.topic="+r.Source,
				"registry.url="+registry.URL())
		} else {
			settings = append(settings, "output.file=stdout")
		}
		if format == "" {
			return timeCommand(b, "generator", settings)
		}
		return timeCommand(b, "generator", append(settings, "output.format="+format),
			"--config", "../../deploy/examples/orders.yaml")
	}
	generate("", true) // warms the broker up

	for _, c := range outputs {
		var ratios, rates []float64
		for range 3 {
			builtIn, own := generate("", c.toKafka), generate(c.format, c.toKafka)
			b.Logf("%s: %.2f s, and the built-in record %.2f s", c.name, own, builtIn)
			ratios, rates = append(ratios, builtIn/own), append(rates, events/own)
		}
		ratio := quantile(ratios, 0.5)
		judge(b, c.name+", over the built-in record's rate",
			fmt.Sprintf("%.2f (%.0f a second)", ratio, quantile(rates, 0.5)),
			"0.5 or more", ratio >= 0.5)
	}
}

// The four topics of the shop beside the ten fields of the plain example, in records a second from start to exit.
func BenchmarkGeneratorRelatedStreams(b *testing.B) {
	registry := srfake.New()
	defer registry.Close()
	sent := regexp.MustCompile(`([\d,]+) events sent, [\d,]+ sessions finished\n`)
	// Each gives some 750,000 records. It returns them for a second of the wall's time, and of the CPU's.
	generate := func(example, rate, format string, toKafka bool) (byWall, byCPU float64) {
		r := rig.New(b, brokers)
		config := copyExample(b, example, "shop-", r.Source+"-")
		settings := []string{
			"rate.eventsPerSecond=" + rate, "clock.start=2026-01-01", "clock.end=2026-01-01 01:00",
			"output.format=" + format, "kafka.topic=" + r.Source, "kafka.partitions=1",
		}
		if toKafka {
			settings = append(settings, "kafka.brokers="+brokers[0], "registry.url="+registry.URL())
		} else {
			settings = append(settings, "output.file=stdout")
		}
		var log strings.Builder
		cmd, began := rig.Command("generator", settings, "--config", config), time.Now()
		cmd.Stderr = &log
		require.NoError(b, cmd.Run(), log.String())
		took, cpu := time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
		records, err := strconv.ParseFloat(strings.ReplaceAll(sent.FindStringSubmatch(log.String())[1], ",", ""), 64)
		require.NoError(b, err)
		return records / took.Seconds(), records / cpu.Seconds()
	}
	generate("orders.yaml", "200", "json", true) // warms the broker up

	for _, c := range outputs {
		var byWall, byCPU, rates []float64
		for range 3 {
			plain, plainCPU := generate("orders.yaml", "210", c.format, c.toKafka)
			related, relatedCPU := generate("shop.yaml", "80", c.format, c.toKafka)
			byWall, byCPU = append(byWall, related/plain), append(byCPU, relatedCPU/plainCPU)
			rates = append(rates, related)
		}
		ratio := quantile(byWall, 0.5)
		judge(b, c.name+", over the plain rate", fmt.Sprintf("%.2f (%.0f a second); by CPU time %.2f",
			ratio, quantile(rates, 0.5), quantile(byCPU, 0.5)), "0.5 or more", ratio >= 0.5)
	}
}

// Three replicas on the default model, by the broker's clock. Halfway, one is stopped.
func BenchmarkGeneratorTargetRate(b *testing.B) {
	const rate, period, periods = 5000, 10 * sec, 9
	r := setup(b, 4, "message.timestamp.type=LogAppendTime")
	settings := []string{"run.name=" + r.Source, fmt.Sprint("rate.eventsPerSecond=", rate)}
	replicas := []*proc.Process{r.Generator(settings...), r.Generator(settings...), r.Generator(settings...)}
	r.Until("the run has begun", func() bool { return strings.Contains(replicas[0].Log(), ", start ") })
	_, logged, _ := strings.Cut(replicas[0].Log(), ", start ")
	start, err := time.Parse(time.RFC3339Nano, strings.Fields(logged)[0])
	require.NoError(b, err)
	time.Sleep(time.Until(start.Add(periods * period / 2)))
	require.Zero(b, replicas[2].Stop())
	time.Sleep(time.Until(start.Add(periods*period + 2*sec)))
	for _, replica := range replicas[:2] {
		require.Zero(b, replica.Stop())
		require.NotContains(b, replica.Log(), " 0 events sent")
	}

	counts, ended := make([]float64, periods), map[int32]bool{}
	client := r.NewClient(kgo.ConsumeTopics(r.Source), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for len(ended) < 4 {
		client.PollFetches(r.Context()).EachRecord(func(record *kgo.Record) {
			if i := record.Timestamp.Sub(start) / period; i < periods {
				counts[i]++
			} else {
				ended[record.Partition] = true
			}
		})
	}
	var worst, total float64
	for _, n := range counts {
		worst, total = max(worst, math.Abs(n/period.Seconds()/rate-1)), total+n
	}
	judge(b, "error in the worst 10 s", fmt.Sprintf("%.2f%%", 100*worst), "2% or less", worst <= 0.02)
	report(b, "events a second over all", fmt.Sprintf("%.1f", total/periods/period.Seconds()))
}

// Each from start to exit, on a million of the example's records in a file, and on a thousand.
func BenchmarkGeneratorReport(b *testing.B) {
	for _, size := range []struct{ name, end string }{{"a thousand", "00:00:20"}, {"a million", "05:33:20"}} {
		dir := b.TempDir()
		file := filepath.Join(dir, "orders")
		timeCommand(b, "generator",
			[]string{"output.file=" + file, "clock.start=2026-01-01", "clock.end=2026-01-01 " + size.end},
			"--config", "../../deploy/examples/orders.yaml")
		input := []string{"--file", file, "--by", "country", "--sum", "amount"}
		took := timeCommand(b, "fairwayctl", nil, append(input, "report", "--delay", "30s", "--out", dir)...)
		report(b, "report on "+size.name, fmt.Sprintf("%.2f s", took))
		took = timeCommand(b, "fairwayctl", nil,
			append(input, "verify", "--results-file", filepath.Join(dir, "windows.csv"),
				"--start-field", "window_start_ms", "--group-field", "group", "--count-field", "events")...)
		report(b, "verify on "+size.name, fmt.Sprintf("%.2f s", took))
	}
}
