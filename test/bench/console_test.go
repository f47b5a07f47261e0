//go:build linux

package bench

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/proto/fairway/relay/v1/relayv1connect"
	"github.com/fairway/fairway/test/rig"
)

// ofTenants makes JSON records from so many producers, ten to a tenant, each of which keeps to one partition.
func ofTenants(producers int, partitions int32) func(int) *kgo.Record {
	names, values := make([][]kgo.RecordHeader, producers), make([][]byte, producers)
	for i := range names {
		names[i] = []kgo.RecordHeader{{Key: "producer", Value: fmt.Appendf(nil, "tenant-%d:%d", i/10, i%10)}}
		values[i] = fmt.Appendf(nil, `{"account": "a%d", "type": "t%d", "text": "%0160d"}`, i%50, i%7, i)
	}
	return func(i int) *kgo.Record {
		i %= producers
		return &kgo.Record{Partition: int32(i) % partitions, Headers: names[i], Value: values[i]}
	}
}

// refreshPage makes the calls that the status page makes each second.
func refreshPage(ctx context.Context, api relayv1connect.AdminServiceClient) error {
	var shown []string
	for i := range 25 {
		shown = append(shown, fmt.Sprintf("tenant-%d:0", i))
	}
	var calls errgroup.Group
	calls.Go(func() error {
		_, err := api.GetStatus(ctx, &relayv1.GetStatusRequest{})
		return err
	})
	for _, req := range []*relayv1.ListProducersRequest{{PageSize: 25}, {Names: shown}, {PageSize: 1}} {
		calls.Go(func() error {
			_, err := api.ListProducers(ctx, req)
			return err
		})
	}
	return calls.Wait()
}

func adminOf(relay *rig.Relay) relayv1connect.AdminServiceClient {
	return relayv1connect.NewAdminServiceClient(http.DefaultClient, "http://"+relay.Address)
}

// BenchmarkSteeringInterfaces times what operators call, at a usual size and at ten times that.
func BenchmarkSteeringInterfaces(b *testing.B) {
	for _, scale := range []int{1, 10} {
		producers, partitions, rules := 10_000*scale, int32(12*scale), 100*scale
		b.Run(fmt.Sprintf("%d-producers-%d-partitions-%d-rules", producers, partitions, rules), func(b *testing.B) {
			r := setup(b, partitions)
			fill(r, 5*producers, ofTenants(producers, partitions))
			var file []string
			for i := range rules { // the tenant that the commands look for is paused, or it might be done by then
				file = append(file, fmt.Sprintf("{ofTenant: tenant-%d, weight: 2, paused: %t}", i, i == 77))
			}
			relay := r.Relay(rig.Steerable, "scheduler.tenantSeparator=:", "rules=["+strings.Join(file, ",")+"]")
			r.Consume(rig.ConsumerOptions{Rate: 200, Unchecked: true})
			r.Until("all is read", func() bool {
				return relay.Overview().GetStatus().GetTotal().GetBacklog() > int64(4*producers)
			})
			relay.AwaitWorking(int(partitions))
			timeInterfaces(b, r, relay)
		})
	}
}

func timeInterfaces(b *testing.B, r *rig.Rig, relay *rig.Relay) {
	measure := func(what string, times int, do func()) {
		took := timesOf(times, do)
		report(b, what+": median, worst",
			fmt.Sprintf("%d ms, %d ms", quantile(took, 0.5).Milliseconds(), quantile(took, 1).Milliseconds()))
	}
	command := func(args string, want string) {
		measure(args, 5, func() {
			out, _ := rig.Outcome(relay.Ctl(strings.Fields(args)...))
			require.Contains(b, out, want)
		})
	}
	api := adminOf(relay)
	time.Sleep(6 * sec) // so that the first call finds no reading to reuse
	measure("GetStatus, when nobody has asked lately", 1, func() {
		_, err := api.GetStatus(b.Context(), &relayv1.GetStatusRequest{})
		require.NoError(b, err)
	})
	measure("the page's calls for one refresh", 5, func() { require.NoError(b, refreshPage(b.Context(), api)) })
	command("status", "tenant-")
	command("status --by tenant", "PRODUCERS")
	command("producers --search TENANT-77:", "tenant-77:9")
	command("producers", "tenant-999:9")
	command("rules", "tenant tenant-99 ")
	command("pause tenant-77:1 --for 1h", "until=")
	command("pause tenant-77", "Did you mean tenant")
	measure("top, until its first frame", 5, func() {
		top := relay.Ctl("top")
		out, err := top.StdoutPipe()
		require.NoError(b, err)
		require.NoError(b, top.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		require.NoError(b, err)
		_ = top.Process.Kill()
		_ = top.Wait() // it has been killed
	})
	measure("doctor", 3, func() {
		out, _ := relay.Doctor()
		require.Contains(b, out, "all of the latest")
	})
	measure("init", 3, func() {
		out, code := rig.Outcome(rig.Command("fairwayctl", nil, "init", "--brokers", strings.Join(brokers, ","),
			"--topic", r.Source, "--group", r.Workers, "--config", filepath.Join(b.TempDir(), "relay.yaml")))
		require.Zero(b, code, out)
	})

	ctx, closeBrowser := chromedp.NewExecAllocator(b.Context(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.NoSandbox, chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	defer closeBrowser()
	ctx, closeTab := chromedp.NewContext(ctx)
	defer closeTab()
	require.NoError(b, chromedp.Do(ctx))
	measure("the page in Chromium, until it has its rows", 3, func() {
		require.NoError(b, chromedp.Do(ctx, chromedp.Navigate("http://"+relay.Address+"/"),
			chromedp.WaitReady(chromedp.CSS("#producers tbody tr"))))
	})
}

// BenchmarkSteeringPolled drains 100,000 producers flat out, in turn with five open pages and with none.
func BenchmarkSteeringPolled(b *testing.B) {
	const records, producers, partitions, pages = 4 * million, 100_000, 4, 5
	source := setup(b, partitions)
	fill(source, records, ofTenants(producers, partitions))
	drain := func(watchers int) func(int) pace {
		return func(round int) pace {
			r := anew(source, fmt.Sprintf("-%d-%d", watchers, round))
			_, relay := intake(b, r, records)
			defer discardRelay(r, relay)
			ctx, stop := context.WithCancel(b.Context())
			var watching sync.WaitGroup
			defer watching.Wait()
			defer stop()
			for range watchers {
				watching.Go(func() {
					for api := adminOf(relay); ctx.Err() == nil; time.Sleep(sec) {
						if err := refreshPage(ctx, api); err != nil && ctx.Err() == nil {
							b.Error(err)
						}
					}
				})
			}
			return fastConsumer(b, r, relay.Pid(), records)
		}
	}
	alternate(drain(pages), drain(0)).judgeRate(b, "a relay that nobody watches", 0.9)
}
