// Package rig sets up a pipeline for a test or a benchmark: topics, real relay processes, and
// producers and consumers on franz-go, whose records a checker follows.
package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/checker"
)

// Patience is how long anything may take before a test gives up. It is no measure of speed.
const Patience = 2 * time.Minute

// A Rig is one pipeline's names and clients.
type Rig struct {
	T       testing.TB
	Brokers []string
	Client  *kgo.Client // produces to Source, to the partition that a record names
	Admin   *kadm.Client
	Checker *checker.Checker

	Source, Target string
	Group, Workers string // the relay's group, and its consumers'
	// Share has new relays take Workers for a share group.
	Share bool

	programs string // the folder of the services, if it isn't Build's
}

var notInNames = regexp.MustCompile(`[^a-zA-Z0-9]+`)

// New returns a rig with names of its own. It creates nothing.
func New(t testing.TB, brokers []string) *Rig {
	name := fmt.Sprintf("%.30s-%d", notInNames.ReplaceAllString(strings.TrimPrefix(t.Name(), "Test"), "-"),
		rand.N(1_000_000))
	r := &Rig{
		T: t, Brokers: brokers, Checker: checker.New(),
		Source: name, Target: name + ".fair", Group: name + "-relay", Workers: name + "-workers",
	}
	r.Checker.ExpectKeyOrder()
	r.Client = r.NewClient()
	r.Admin = kadm.NewClient(r.Client)
	return r
}

// Sibling returns the rig of another topic of the same relay and consumers, with a suffix to its name.
// It has a checker of its own, and creates nothing.
func (r *Rig) Sibling(suffix string) *Rig {
	s := *r
	s.Source, s.Target, s.Checker = r.Source+suffix, r.Source+suffix+".fair", checker.New()
	s.Checker.ExpectKeyOrder()
	return &s
}

// NewClient returns another client like Client.
func (r *Rig) NewClient(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(r.Brokers...), kgo.MetadataMinAge(100 * time.Millisecond), kgo.DisableClientMetrics(),
		kgo.DefaultProduceTopic(r.Source), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0), kgo.MaxBufferedRecords(50_000),
	}, options...)...)
	require.NoError(r.T, err)
	r.T.Cleanup(client.Close)
	return client
}

// Context ends with the test.
func (r *Rig) Context() context.Context { return r.T.Context() }

// Until waits for a condition, and fails the test if it doesn't come.
func (r *Rig) Until(what string, condition func() bool) {
	r.T.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(50 * time.Millisecond) {
		require.False(r.T, time.Now().After(deadline), "gave up waiting until %s", what)
	}
}

// Drain waits for every committed record and for the relay to call them settled, and then wants no anomaly.
func (r *Rig) Drain() {
	r.T.Helper()
	AwaitNone(r.Checker.Pending)
	require.Empty(r.T, r.Checker.Findings())
	r.Until("the relay's group has no lag", func() bool { return r.Lag(r.Group, r.Source) == 0 })
	require.Empty(r.T, r.Checker.Findings())
}

// AwaitNone waits until nothing is left, or the amount has stopped changing.
func AwaitNone(left func() int) {
	last, progress := -1, time.Now()
	for ; last != 0 && time.Since(progress) < Patience; time.Sleep(50 * time.Millisecond) {
		if now := left(); now != last {
			last, progress = now, time.Now()
		}
	}
}
