package integration

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protojson"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/test/rig"
)

func historyOf(t *testing.T, relay *rig.Relay, args ...string) *relayv1.GetHistoryResponse {
	h := &relayv1.GetHistoryResponse{}
	require.NoError(t, protojson.Unmarshal([]byte(relay.Steer(append(args, "--output", "json")...)), h))
	return h
}

// Beside a flood, one producer is paused, one waits for its key, and then the consumer hangs on a job.
func TestTheHistoryOutlivesItsReplicasAndSaysWhoWaitedAndWhy(t *testing.T) {
	needsRealServers(t)
	const hangs, markup = 20 * time.Second, "<b>x\x1b[2J"
	r := setup(t, 2)
	relays := []*rig.Relay{r.Relay(byColon, rig.Steerable), r.Relay(byColon, rig.Steerable)}
	relays[0].AwaitWorking(1)
	relays[1].AwaitWorking(1)
	var realWaits sync.Map
	var isHanging atomic.Bool
	consumer := r.Consume(rig.ConsumerOptions{Rate: 100, Unchecked: true, Handle: func(record *kgo.Record) {
		name := rig.ProducerOf(record)
		realWaits.Store(name, time.Since(record.Timestamp).Seconds())
		if name == "hog" {
			isHanging.Store(true)
			time.Sleep(hangs)
		}
	}})
	awaitJob := func(name string) {
		r.Until(name+" is served", func() bool { _, served := realWaits.Load(name); return served })
	}
	spread(r, "big", 2, 30_000)
	r.Until("the flood flows", func() bool { return consumer.Count() > 300 })

	relays[0].Steer("pause", "--tenant", "acme", "--for", "15s")
	sameKey := func(record *kgo.Record) { record.Key = []byte("order-1") }
	r.Send("acme:web", 0, 3, sameKey)
	r.Send("follower", 0, 1, sameKey)
	awaitJob("follower")
	r.Send("hog", 1, 1)
	r.Until("the consumer hangs", isHanging.Load)
	r.Send("stalled", 0, 1)
	r.Send(markup, 1, 1)
	stalledAt := time.Now()
	awaitJob("stalled")
	r.Send("lucky", 1, 1)
	awaitJob("lucky")
	servedAt := time.Now()
	r.Until("the history has it all", func() bool {
		return historyOf(t, relays[0], "history").GetTo().AsTime().After(servedAt.Add(3 * time.Second))
	})
	relays[0].Kill()
	relays[1].Kill()
	relay := r.Relay(byColon).AwaitWorking(2)

	for name, cause := range map[string]relayv1.Cause{
		"acme:web": relayv1.Cause_CAUSE_RULE, "follower": relayv1.Cause_CAUSE_KEY,
		"stalled": relayv1.Cause_CAUSE_STALLED_CONSUMER,
	} {
		h, longest := historyOf(t, relay, "history", name), &relayv1.Spell{}
		for _, s := range h.GetSpells() {
			if s.GetWaitSeconds() > longest.GetWaitSeconds() {
				longest = s
			}
		}
		seconds, _ := realWaits.Load(name)
		assert.Equal(t, cause, longest.GetCause(), h.GetVerdict())
		assert.InEpsilon(t, seconds, longest.GetWaitSeconds(), 0.25, h.GetVerdict())
	}
	assert.Contains(t, relay.Steer("history", "acme"), "because a rule held it (paused)")
	then, before := stalledAt.Format(time.RFC3339), stalledAt.Add(-time.Hour).Format(time.RFC3339)
	assert.Contains(t, relay.Steer("history", "stalled", "--at", then, "--span", "1m"), r.Workers)
	assert.Contains(t, relay.Steer("history", "nobody"), `No producer or tenant called "nobody" waited`)
	assert.Contains(t, relay.Steer("history", "acme", "--at", before), "no figures")
	all := relay.Steer("history")
	t.Log(all)
	for _, line := range []string{
		`flood +producer "big" flooded for`, `rule +tenant "acme" got paused=true for 15s`, `rule +the time was up`,
		`takeover +the replica at \S+ took over`, `big .* it had sent more than its share`,
	} {
		assert.Regexp(t, line, all)
	}
	assert.NotContains(t, all, "\x1b")

	browser := startBrowser(t)
	for _, way := range []string{desktop, phone} {
		o := operator{window: openWindow(browser, t, way, relay.Address), t: t}
		o.press("#tab-history")
		o.sees("#spells", "<b>x")
		o.sees("#events", `Tenant "acme" got paused=true`)
		o.eval(`$("#lists").scrollIntoView() ?? ""`)
		o.photograph("history")
		o.fill("#history-name", "acme ")
		o.eval(`$("#history-at").value = new Date(%d).toTimeString().slice(0, 5),
			$("#history-at").dispatchEvent(new Event("input"))`, stalledAt.UnixMilli())
		o.sees("#history-verdict", `"acme" waited up to 1`)
		o.sees("#spells", "Tenant acme")
		o.photograph("history-of-a-tenant")
		o.hadNoMishap()
	}
}
