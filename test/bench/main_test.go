// Package bench measures Fairway on real Apache Kafka. Each benchmark runs once, adds rows to a
// table, and fails if it misses a target.
package bench

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/fairway/fairway/test/realkafka"
	"github.com/fairway/fairway/test/rig"
)

var (
	brokers []string
	table   = tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	rows    []string
)

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		return
	}
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	cleanup, err := rig.Build()
	if err != nil {
		return err
	}
	defer cleanup()
	cluster, err := realkafka.Start(context.Background(), realkafka.Options{})
	if err != nil {
		return err
	}
	defer cluster.Close()
	brokers = cluster.Addresses()
	m.Run()

	fmt.Fprintln(table, "\nbenchmark\tfigure\tmeasured\ttarget\t")
	for _, row := range rows {
		fmt.Fprintln(table, row)
	}
	return table.Flush()
}

// setup returns a rig whose topics are deleted afterwards, since they are large.
func setup(b *testing.B, partitions int32, settings ...string) *rig.Rig {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	r := rig.New(b, brokers)
	r.Create(r.Source, partitions, settings...)
	b.Cleanup(func() { _, _ = r.Admin.DeleteTopics(context.Background(), r.Source, r.Target) })
	return r
}

// report adds a figure that has no target.
func report(b *testing.B, figure, measured string) { judge(b, figure, measured, "", true) }

func judge(b *testing.B, figure, measured, target string, met bool) {
	if !met {
		target += "\tMISSED"
		b.Fail()
	}
	rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t", b.Name()[len("Benchmark"):], figure, measured, target))
}

func atMost(b *testing.B, figure string, measured, limit time.Duration) {
	judge(b, figure, seconds(measured), fmt.Sprint(limit.Seconds(), " s or less"), measured <= limit)
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

// timesOf does something so many times, and returns how long each took.
func timesOf(times int, do func()) (took []time.Duration) {
	for range times {
		began := time.Now()
		do()
		took = append(took, time.Since(began))
	}
	return took
}

func quantile[T float64 | time.Duration](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[min(int(q*float64(len(values))), len(values)-1)]
}
