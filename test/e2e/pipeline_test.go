// Package e2e installs the chart on a Kubernetes cluster, with real Kafka, Redis, S3 and Prometheus beside it,
// and does to it what an operator would. `make e2e` runs it.
package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/fairway/fairway/test/checker"
	"github.com/fairway/fairway/test/proc"
	"github.com/fairway/fairway/test/rig"
)

const (
	partitions = 3
	maxRate    = 100 // the sampler's
	dumpSize   = 150_000
	// A thin record is starved if this many others get into its partition of the target before it.
	starvation = 10_000
)

// A pipeline is the release, with the test's own producers before it and its consumers behind it.
type pipeline struct {
	namespace
	*rig.Rig
	prometheus prometheus
	values     []string // Helm's flags so far
	workers    *rig.Consumer
	stopLoad   func()
	mail       []*rig.Rig // the relay's further topics, once it has some
	mailers    *rig.Consumer

	generated, relayed tape // the generator's events in the source, and in the target
	fair, sampled      tape // all that the sampler reads, and writes
}

func TestOnRealServers(t *testing.T) {
	t.Parallel()
	first := newNamespace(t)
	servers := startServers(t, first.host(t))
	t.Run("autoscaling", func(t *testing.T) {
		t.Parallel()
		scalesWorkers(t, newNamespace(t), servers)
	})
	t.Run("pipeline", func(t *testing.T) {
		t.Parallel()
		newPipeline(t, first, servers).run(t)
	})
}

func (p *pipeline) run(t *testing.T) {
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"install", p.installs},
		{"upgrade from the last release under load", p.upgradesFromTheRelease},
		{"scale the relay and the sampler", p.scales},
		{"records flow through every service", p.flows},
		{"thin producers overtake a dump", p.overtakes},
		{"a pause that holds up another producer is seen", p.holdsUp},
		{"the rate follows the generator's replicas", p.scalesTheGenerator},
		{"a relay that loses its volume restores from S3", p.restores},
		{"add more topics under load", p.addsTopics},
		{"turn on TLS under load", p.turnsOnTLS},
		{"a renewed certificate is picked up", p.renewsTheCertificate},
		{"every record is accounted for", p.drains},
		{"dashboards and alerts", p.checkQueries},
		{"move the consumer back to the source", p.leaves},
		{"uninstall", p.uninstalls},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t); p.wantNoRestarts(t) }) {
			return
		}
	}
}

func newPipeline(t *testing.T, n namespace, servers servers) *pipeline {
	p := &pipeline{namespace: n}
	servers.createSecrets(t, n)
	p.values = []string{"--values", "testdata/values.yaml", "--set-string", servers.values}
	p.prometheus = startPrometheus(t, p.namespace)

	p.Rig = rig.New(t, servers.brokers)
	p.Source, p.Target, p.Group, p.Workers = "events", "events.fair", "fair-relay", "workers"
	p.Client = p.NewClient()
	p.Create(p.Source, partitions)

	p.Consume(rig.ConsumerOptions{Topic: p.Source, Group: "witness", Unchecked: true, Handle: func(record *kgo.Record) {
		if rig.ProducerOf(record) == "generator" {
			p.generated.add(record)
		}
	}})
	p.workers = p.Consume(rig.ConsumerOptions{Rate: 2000, Unchecked: true, Handle: func(record *kgo.Record) {
		p.fair.add(record)
		if rig.ProducerOf(record) == "generator" {
			p.relayed.add(record)
		} else {
			p.Checker.Saw(record)
		}
	}})
	p.Consume(rig.ConsumerOptions{Topic: "events.sampled", Group: "analysts", Unchecked: true, Handle: p.sampled.add})

	ctx, cancel := context.WithCancel(t.Context())
	var load sync.WaitGroup
	load.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			p.SendEach(5, func(int) *kgo.Record {
				return p.record(fmt.Sprint("thin", rand.N(50)), rand.N[int32](partitions))
			})
		}
	})
	p.stopLoad = func() { cancel(); load.Wait() }
	t.Cleanup(p.stopLoad)
	return p
}

// record returns a stamped record, whose type for the sampler is its producer's first letters.
func (p *pipeline) record(producer string, partition int32, changes ...func(*kgo.Record)) *kgo.Record {
	return p.Record(producer, partition, append(changes, func(record *kgo.Record) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: "type", Value: []byte(producer[:4])})
	})...)
}

// sendToAll sends a record to each partition.
func (p *pipeline) sendToAll(producer string) (records []*kgo.Record) {
	for partition := range int32(partitions) {
		records = append(records, p.record(producer, partition))
	}
	p.SendEach(partitions, func(i int) *kgo.Record { return records[i] })
	return records
}

// dump sends a minute's work for the consumer and more, and waits until the relay has read it.
func (p *pipeline) dump(t *testing.T) (ends map[int32]int64) {
	p.workers.Hurry(false)
	p.SendEach(dumpSize, func(i int) *kgo.Record { return p.record("dump", int32(i%partitions)) })
	ends = p.Ends(p.Source)
	for partition, end := range ends {
		p.prometheus.await(t, fmt.Sprintf(
			`fairway_source_position{app_kubernetes_io_component="relay", partition="%d"} >= %d`, partition, end))
	}
	return ends
}

// catchUp hurries the consumer until the dumps are through.
func (p *pipeline) catchUp(t *testing.T) {
	p.workers.Hurry(true)
	until(t, "the backlog is gone", func() bool { return p.Checker.Pending() < 100 })
}

// upgrade adds to the release's values.
func (p *pipeline) upgrade(t *testing.T, sets string) {
	p.values = append(p.values, "--set", sets)
	p.install(t, p.values...)
}

// awaitSpread waits until the relay and the sampler each have that many pods, all at work, on every partition
// between them.
func (p *pipeline) awaitSpread(t *testing.T, pods int) {
	for service, partitions := range map[string]int{"relay": partitions * (1 + len(p.mail)), "sampler": partitions} {
		until(t, "only the wanted pods are left", func() bool { return len(p.pods(t, service)) == pods })
		working := fmt.Sprintf(`fairway_partition_state{app_kubernetes_io_component=%q, state="working"}`, service)
		p.prometheus.await(t,
			fmt.Sprintf(`sum(%s) == %d and count(sum by (pod) (%[1]s) > 0) == %[3]d`, working, partitions, pods))
	}
	until(t, "one relay answers for all", func() bool {
		var overview struct {
			Status struct{ Replicas []struct{ Address string } }
		}
		text, err := output(p.fairwayctl("status", "--output=json")) // which fails if a replica is out of reach
		return err == nil && json.Unmarshal([]byte(text), &overview) == nil && len(overview.Status.Replicas) == pods
	})
}

func (p *pipeline) flows(t *testing.T) {
	until(t, "the generator's events have been relayed and sampled", func() bool {
		return slices.ContainsFunc(p.sampled.all(), func(record *kgo.Record) bool {
			return rig.ProducerOf(record) == "generator"
		})
	})
	assert.Contains(t, p.helm(t, "test", "fairway", "--logs"), "records flow")
	_, err := output(p.fairwayctl("doctor", "--config", "/etc/fairway/config/config.yaml"))
	require.NoError(t, err)
}

func (p *pipeline) overtakes(t *testing.T) {
	p.dump(t)
	probes := p.sendToAll("probe")
	ends := p.Ends(p.Target)
	require.Greater(t, p.Checker.Pending(), 2*partitions*starvation,
		"too little is left of the dump to tell fair from first come, first served")
	for _, probe := range probes {
		p.Checker.Due(probe, ends[probe.Partition]+starvation)
	}
	for _, probe := range probes {
		until(t, "the probe has arrived", func() bool { return p.Checker.Seen(probe) })
	}
	t.Logf("the probes arrived ahead of %d records", p.Checker.Pending())
	require.NotContains(t, p.Checker.Findings(), checker.Starved)
	p.prometheus.await(t, `topk(1, fairway_relay_producer_backlog_records) and on (producer) `+
		`fairway_relay_producer_backlog_records{producer="dump"}`)
	p.catchUp(t)
}

func (p *pipeline) scalesTheGenerator(t *testing.T) {
	const each = 50 * sessionLength // a replica's workers, which each take about a second for a session
	for _, replicas := range []float64{1, 3, 1} {
		p.kubectl(t, "scale", "deployment/fairway-generator", fmt.Sprint("--replicas=", replicas))
		var measured float64
		until(t, fmt.Sprint("the rate is that of ", replicas), func() bool {
			measured = rate(p.generated.all())
			return math.Abs(measured/(replicas*each)-1) < 0.1
		})
		t.Logf("%v: %.0f events a second", replicas, measured)
	}
}

// restores leaves S3 with the only copy of a backlog.
func (p *pipeline) restores(t *testing.T) {
	// The consumer has just been hurried, and at that pace the relay would release the dump before its volume goes.
	_, err := output(p.fairwayctl("pause", "dump"))
	require.NoError(t, err)
	ends := p.dump(t)
	unsaved := `fairway_relay_unsaved_record_age_seconds`
	p.prometheus.await(t, fmt.Sprintf(`min(timestamp(%s) - %[1]s) > %d`, unsaved, time.Now().Unix()+1))
	until(t, "the witness has read the dump", func() bool { return p.Lag("witness", p.Source) < 1000 })
	witnessed, err := p.Admin.FetchOffsets(t.Context(), "witness")
	require.NoError(t, err)
	for partition, end := range ends {
		p.Expire(p.Source, partition, min(end, witnessed[p.Source][partition].At))
	}

	volume := func() string {
		return p.kubectl(t, "get", "pvc/spool-fairway-relay-0", "--ignore-not-found",
			"--output=jsonpath={.spec.volumeName}")
	}
	oldVolume, oldPod := volume(), p.pods(t, "relay")[0].UID
	p.kubectl(t, "delete", "pvc/spool-fairway-relay-0", "--wait=false")
	p.kubectl(t, "delete", "pod/fairway-relay-0")
	waiting := p.Checker.Pending()
	require.Greater(t, waiting, dumpSize/4, "too little is left of the dump to need a restore")
	until(t, "the new pod has resumed the dump", func() bool {
		_, err := output(p.fairwayctl("resume", "dump"))
		return err == nil
	})

	p.catchUp(t)
	assert.NotEqual(t, oldVolume, volume())
	fetched := p.prometheus.await(t, fmt.Sprintf(`fairway_relay_s3_bytes_total{operation="get", instance!=%q} > %d`,
		oldPod, dumpSize/5*rig.ValueBytes))
	t.Logf("%d records were waiting; the new pod fetched %.0f MB", waiting, fetched/1e6)
}

func (p *pipeline) scales(t *testing.T) {
	if *oldImage == "" { // else the upgrade's dump is still going through
		p.dump(t)
	}
	for _, replicas := range []int{3, 1} {
		p.upgrade(t, fmt.Sprintf("relay.replicas=%d,sampler.replicas=%[1]d", replicas))
		p.awaitSpread(t, replicas)
	}
}

func (p *pipeline) drains(t *testing.T) {
	p.workers.Hurry(true)
	begun, _ := sessions(p.generated.all())
	until(t, "no session has been cut short", func() bool {
		lengths, _ := sessions(p.generated.all())
		maps.DeleteFunc(begun, func(id string, _ int) bool { return lengths[id] == sessionLength })
		return len(begun) == 0
	})
	p.stopLoad()
	for _, topic := range p.mail {
		topic.Drain()
	}
	p.kubectl(t, "scale", "deployment/fairway-generator", "--replicas=0")
	until(t, "the generator has stopped", func() bool { return len(p.pods(t, "generator")) == 0 })
	p.Drain()
	// Whoever has seen these has seen everything.
	p.sendToAll("last")
	p.Drain()
	until(t, "the witness has read everything", func() bool { return p.Lag("witness", p.Source) == 0 })

	assert.Empty(t, judgeEvents(p.generated.all(), p.relayed.all()))
	_, repeated := sessions(p.generated.all())
	assert.Zero(t, repeated, "events that the generator repeated")

	until(t, "the samples stand for every record", func() bool {
		return weight(p.sampled.all()) > float64(len(p.fair.all()))-0.5
	})
	limit := maxRate
	if len(p.prometheus.vector(t, `max_over_time(fairway_sampler_redis_fallback_ratio[1h]) > 0`)) > 0 {
		t.Log("Redis was out of a sampler's reach, as on a very busy machine, and then twice the cap is promised")
		limit *= 2
	}
	assert.Empty(t, judgeSamples(p.fair.all(), p.sampled.all(), limit))
	t.Logf("%d records judged, of which %d are the generator's; %d samples", len(p.fair.all()), len(p.generated.all()),
		len(p.sampled.all()))
}

func (p *pipeline) leaves(t *testing.T) {
	leave, err := proc.Start(p.fairwayctl("leave", "--yes"), filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer leave.Kill()
	until(t, "the consumers may stop", func() bool {
		return strings.Contains(leave.Log(), "stop the consumers") || !leave.Running()
	})
	p.sendToAll("meanwhile")
	p.workers.Stop()
	p.mailers.Stop()
	until(t, "the relay has left", func() bool { return !leave.Running() })
	require.Zero(t, leave.State().ExitCode(), leave.Log())

	p.Consume(rig.ConsumerOptions{Topic: p.Source})
	until(t, "the consumer has read the rest", func() bool { return p.Checker.Pending() == 0 })
}

func (p *pipeline) uninstalls(t *testing.T) {
	p.helm(t, "uninstall", "fairway", "--wait")
	until(t, "the pods are gone", func() bool { return len(p.pods(t, "relay,sampler,generator")) == 0 })
	// Helm keeps a test's pod for its log, and Kubernetes keeps the volumes, which may have a backlog.
	left := p.kubectl(t, "get", "all,configmaps,secrets,serviceaccounts,pdb,networkpolicies,pvc",
		"--selector=app.kubernetes.io/name=fairway", "--output=name")
	assert.Regexp(t, `^pod/fairway-test\n(persistentvolumeclaim/spool-fairway-relay-\d\n){3}$`, left)

	p.Checker.AtRest(p.Target, p.Stable(p.Target), p.Ends(p.Target))
	assert.Empty(t, p.Checker.Findings())
}
