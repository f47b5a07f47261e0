package bench

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/proto/fairway/relay/v1/relayv1connect"
	"github.com/fairway/fairway/test/clients"
	"github.com/fairway/fairway/test/clients/timeline"
	"github.com/fairway/fairway/test/rig"
)

// small starts the name of each small producer.
const small = "small"

// A sceneTest is a test of its own within a benchmark. Sub-benchmarks can't run side by side, and a scene that
// has ended or broken must stop its processes while the others go on.
type sceneTest struct {
	testing.TB
	name     string
	ctx      context.Context
	failed   atomic.Bool
	cleanups []func()
}

func (t *sceneTest) Name() string             { return t.name }
func (t *sceneTest) Context() context.Context { return t.ctx }
func (t *sceneTest) Cleanup(f func())         { t.cleanups = append(t.cleanups, f) }
func (t *sceneTest) Failed() bool             { return t.failed.Load() }
func (t *sceneTest) FailNow()                 { runtime.Goexit() }
func (t *sceneTest) Error(args ...any)        { t.Errorf("%s", fmt.Sprintln(args...)) }

func (t *sceneTest) Errorf(format string, args ...any) {
	t.failed.Store(true)
	t.Logf(format, args...)
}

// Logf goes straight to the terminal, since a benchmark's log is cut to ten lines.
func (t *sceneTest) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s: %s\n", t.name, fmt.Sprintf(format, args...))
}

type figure struct {
	name string
	timeline.Verdict
}

// A take is one run of a scene.
type take struct {
	*clients.Stage
	scene   clientScene
	test    *sceneTest
	figures []figure
	played  *playedDay // if the scene is a random day

	relays []*rig.Relay
	// owners says which partitions some replica was at work on.
	owners timeline.Ownership
	// statuses has a line of JSON for each time that the status was read.
	statuses bytes.Buffer
	watching sync.WaitGroup
}

func newTake(b *testing.B, scene clientScene) *take {
	return &take{scene: scene, test: &sceneTest{TB: b, name: scene.name}}
}

func (t *take) run() {
	ctx, cancel := context.WithCancel(t.test.TB.Context())
	t.test.ctx = ctx
	defer func() {
		cancel()
		t.watching.Wait()
		if *timelineDir != "" && t.Stage != nil {
			t.save(filepath.Join(*timelineDir, t.scene.name))
		}
		for _, cleanup := range slices.Backward(t.test.cleanups) {
			cleanup()
		}
		if t.test.Failed() {
			t.judge("the scene", timeline.Verdict{Measured: "broke", Target: "runs to its end"})
		}
		t.Stage = nil // it may hold millions of jobs
	}()
	t.scene.play(t)
}

// setUp creates the source and the target. They are deleted afterwards, since some are large.
func (t *take) setUp(partitions int32) {
	r := rig.New(t.test, brokers)
	r.Share = t.scene.client.Share
	t.Stage = clients.NewStage(r, partitions, *sceneSeed)
	r.Create(r.Target, partitions)
	t.test.Cleanup(func() { _, _ = r.Admin.DeleteTopics(context.Background(), r.Source, r.Target) })
}

func (t *take) judge(name string, verdict timeline.Verdict) {
	t.figures = append(t.figures, figure{name: name, Verdict: verdict})
	if !verdict.Met {
		t.test.Logf("MISSED %s: %s, and the target is %s", name, verdict.Measured, verdict.Target)
	}
}

// mark notes an event, and returns its time.
func (t *take) mark(event string) time.Duration {
	now := t.Timeline.Now()
	t.Timeline.Note(now, event)
	return now
}

func (t *take) addRelay() *rig.Relay {
	t.relays = append(t.relays, t.Relay(rig.Steerable))
	return t.relays[len(t.relays)-1]
}

// startRelays starts two replicas, and waits until they share the partitions.
func (t *take) startRelays() {
	first, second := t.addRelay(), t.addRelay()
	t.AwaitShares(first.Service, second.Service)
	t.mark("the relays are at work")
}

// join starts a worker, and waits until it reads.
func (t *take) join(subscription clients.Subscription) *clients.Worker {
	worker := t.Start(t.scene.client, subscription)
	if t.scene.client.Share {
		t.AwaitShareMembers(len(t.Started()))
		return worker
	}
	worker.AwaitPartitions()
	if !subscription.FromStart {
		// By default a new group starts at each partition's end. No client says when it has looked that up.
		time.Sleep(3 * sec)
	}
	return worker
}

// watch reads the first replica's API, as fairwayctl status does, until the scene ends.
func (t *take) watch(every time.Duration) {
	api := relayv1connect.NewAdminServiceClient(&http.Client{Transport: &http.Transport{}},
		"http://"+t.relays[0].Address)
	t.watching.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(every) {
			status, err := api.GetStatus(t.Context(), &relayv1.GetStatusRequest{})
			if err != nil {
				continue
			}
			page, err := api.ListProducers(t.Context(), &relayv1.ListProducersRequest{})
			if err == nil {
				t.noteStatus(&relayv1.Overview{Status: status, Producers: page.GetProducers()})
			}
		}
	})
}

func (t *take) noteStatus(overview *relayv1.Overview) {
	reading := timeline.Reading{At: t.Timeline.Now()}
	for _, p := range overview.GetProducers() {
		if strings.HasPrefix(p.GetName(), small) {
			reading.Wait = max(reading.Wait, time.Duration(p.GetFlow().GetWaitSeconds()*float64(sec)))
		}
	}
	t.Timeline.Show(reading)

	var working []int32
	for _, p := range overview.GetStatus().GetPartitions() {
		if p.GetState() == "working" {
			working = append(working, p.GetIndex())
		}
	}
	t.owners.Hold("relay", reading.At, working)

	if *timelineDir != "" {
		text, _ := protojson.Marshal(overview) // it has just been decoded
		fmt.Fprintf(&t.statuses, "{\"second\":%.2f,\"overview\":%s}\n", reading.At.Seconds(), text)
	}
}

func (t *take) save(dir string) {
	require.NoError(t.test, os.MkdirAll(dir, 0o750))
	assert.NoError(t.test, t.Timeline.Save(dir, small))
	files := map[string]string{"status.jsonl": t.statuses.String()}
	for i, relay := range t.relays {
		files[fmt.Sprintf("relay-%d.log", i+1)] = relay.Log()
	}
	for _, worker := range t.Started() {
		files[worker.Name+".log"] = worker.Notes()
	}
	for _, f := range t.figures {
		files["figures.tsv"] += fmt.Sprintf("%s\t%s\t%s\tmet=%t\n", f.name, f.Measured, f.Target, f.Met)
	}
	for name, text := range files {
		assert.NoError(t.test, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}
