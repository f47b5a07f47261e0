package integration

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/fairway/fairway/test/rig"
)

func backlogs(relay *rig.Relay) map[string]int64 {
	found := map[string]int64{}
	for _, p := range relay.Overview().GetProducers() {
		found[p.GetName()] = p.GetFlow().GetBacklog()
	}
	return found
}

func TestTenantsAreFoundInWhatConfluentsSerializersWrite(t *testing.T) {
	needsRealServers(t)
	venv, err := confluentPython.Dir()
	require.NoError(t, err)
	for format, producer := range map[string]string{
		"avro prefix": "{field: buyer.tenant}", "protobuf prefix": "{key: true, field: buyer.tenant}",
		"avro header": "{key: true, field: buyer.tenant}", "protobuf header": "{field: buyer.tenant}",
	} {
		t.Run(format, func(t *testing.T) {
			r := setup(t, 1)
			url, settings := startRegistry(t)
			args := append([]string{"testdata/serialize.py", brokers[0], url, r.Source}, strings.Fields(format)...)
			writer := exec.CommandContext(t.Context(), venv+"/bin/python", args...)
			writer.Env, writer.Stderr = []string{}, os.Stderr
			require.NoError(t, writer.Run())

			relay := r.NewRelayBy(producer, append(settings, rig.Steerable, allPaused)...).Start()
			relay.AwaitBacklog(200)
			assert.Equal(t, map[string]int64{"big": 140, "acme": 40, "tiny": 20}, backlogs(relay))

			out, code := r.NewRelayBy("{json: buyer.tenant}", settings...).Doctor()
			assert.Equal(t, 3, code)
			assert.Contains(t, out, `This would work: {field: "buyer.tenant"}`)
		})
	}
}

func TestWhileTheRegistryIsDownIntakeWaitsAndReleasingGoesOn(t *testing.T) {
	r := setup(t, 1)
	server := srfake.New()
	t.Cleanup(server.Close)
	var down atomic.Bool
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		isDown := down.Load()
		if isDown {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return isDown
	})
	send := func(id int, tenant string) {
		server.SeedSchema("orders", id, id, sr.Schema{
			Schema: fmt.Sprintf(`{"type":"record","name":"V%d","fields":[{"name":"tenant","type":"string"}]}`, id),
		})
		value := append(binary.AppendVarint([]byte{0, 0, 0, 0, byte(id)}, int64(len(tenant))), tenant...)
		require.NoError(t, r.Client.ProduceSync(t.Context(), &kgo.Record{Value: value}).FirstErr())
	}
	relay := r.NewRelayBy("{field: tenant}", rig.Steerable, allPaused, "registry.url="+server.URL()).Start()
	send(1, "early")
	relay.AwaitBacklog(1)

	down.Store(true)
	send(2, "late")
	relay.AwaitLog("intake waits for schema 2")
	assert.Contains(t, strings.Join(relay.Overview().GetStatus().GetProblems(), "\n"),
		"the schema registry is unavailable")
	relay.Steer("resume", "early")
	r.Read(r.Target, 1)
	assert.InDelta(t, 1, relay.Metric(recordsIn), 0)

	down.Store(false)
	r.Until("the record is filed under its name", func() bool { return backlogs(relay)["late"] == 1 })
}

func TestNamesThatNeverRepeatAreAFault(t *testing.T) {
	r := setup(t, 1)
	r.SendEach(10_000, func(i int) *kgo.Record { return r.Record("p", 0, withKey(fmt.Sprint("tenant", i%3, ":", i))) })
	relay := r.NewRelayBy("{key: true}", rig.Steerable)
	out, code := relay.Doctor()
	assert.Equal(t, 3, code)
	assert.Regexp(t,
		`fault +producers .*first come, first served(?s:.*)This would work: \{key: true, separator: ":"\}`, out)

	relay.Start()
	r.Until("status says so too", func() bool {
		return strings.Contains(strings.Join(relay.Overview().GetStatus().GetProblems(), "\n"),
			"the names in the key never repeat")
	})
}

func TestANameThatStatusShowsCanBePastedIntoTheFile(t *testing.T) {
	r := setup(t, 1)
	r.Send("\xff\x00", 0, 10)
	relay := r.Relay(rig.Steerable, `rules=[{producer: "base64:/wA=", paused: true}]`)
	relay.AwaitMetric(1, "fairway_relay_held_producers", `cause="paused"`)
	assert.Equal(t, map[string]int64{"base64:/wA=": 10}, backlogs(relay))
}

func TestInitWritesAConfigWithWhichPauseWorks(t *testing.T) {
	r := setup(t, 2)
	var records []*kgo.Record
	for i := range 400 {
		record := kgo.StringRecord(fmt.Sprintf(`{"id":%d,"kind":"k%d","meta":{"tenant":"t%d"}}`, i, i%7, i%10/9))
		record.Partition, records = int32(i%2), append(records, record)
	}
	require.NoError(t, r.Client.ProduceSync(t.Context(), records...).FirstErr())
	file := filepath.Join(t.TempDir(), "relay.yaml")
	args := []string{"init", "--brokers", brokers[0], "--topic", r.Source, "--group", r.Workers, "--config", file}
	assert.Regexp(t, `1 +400 of 400 +2 +90% "t0" +\{json: "meta.tenant"\}`, mustRun(t, "fairwayctl", nil, args...))
	out, code := runProgram("fairwayctl", nil, args...)
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "exists; remove it")

	token := strings.TrimSuffix(file, "yaml") + "token"
	info, err := os.Stat(token)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())

	relay := r.NewRelay("source.group="+r.Group, "spool.dir="+t.TempDir())
	relay.ConfigFile, relay.Settings = file, append(relay.Settings, "http.listen="+relay.Address)
	relay.Start().AwaitWorking(2)
	mustRun(t, "fairwayctl", nil, "pause", "t0", "--relay", relay.Address, "--token-file", token)
	relay.AwaitMetric(2, "fairway_relay_held_producers", `cause="paused"`)
}
