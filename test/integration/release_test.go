package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/fairway/fairway/test/proc"
	"github.com/fairway/fairway/test/release"
	"github.com/fairway/fairway/test/rig"
)

// These tests hold today's build to what the last release's docs showed. They need the repository's history, and so
// run with -real.

func lastRelease(t *testing.T) release.Tree {
	needsRealServers(t)
	return release.Export(t, release.Last)
}

func TestTheLastReleasesConfigsAreValid(t *testing.T) {
	t.Parallel()
	old := lastRelease(t)
	example := func(name string) string { return old.Read("deploy/examples/" + name + ".yaml") }
	secrets := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(secrets, "password"), []byte("a password"), 0o600))
	completed := strings.NewReplacer("/secrets/ca.pem", security.CertFile, "/secrets", secrets,
		"/tls/ca.crt", security.CertFile, "/tls/tls.crt", security.CertFile, "/tls/tls.key", security.KeyFile,
		"target: {offsetHeader", "target: {topic: events.fair, consumerGroups: [workers], offsetHeader")

	// A page's example is a part of a config, and replaces those sections of a whole one.
	validate := func(program string, parts ...string) {
		config := map[string]yaml.Node{}
		for _, part := range parts {
			var sections map[string]yaml.Node
			require.NoError(t, yaml.Unmarshal([]byte(completed.Replace(part)), &sections))
			maps.Copy(config, sections)
		}
		text, err := yaml.Marshal(config)
		require.NoError(t, err)
		file := filepath.Join(t.TempDir(), "config.yaml")
		require.NoError(t, os.WriteFile(file, text, 0o600))
		out, code := rig.Outcome(rig.Command(program, nil, "--config", file, "--validate"))
		assert.Zero(t, code, "%s\n%s", text, out)
	}
	for _, name := range []string{"backfill", "generator", "noisy-neighbour"} {
		validate("generator", example(name))
	}
	validate("fair-relay", example("fair-relay"))
	for _, page := range []string{"README.md", "docs/operations.md", "docs/steering.md", "docs/security.md"} {
		for _, block := range old.YAML(page) {
			validate("fair-relay", example("fair-relay"), block)
		}
	}
	validate("sampler", example("sampler"))
	validate("sampler", example("sampler"), old.YAML("docs/sampler.md")[0])
}

// The tables are generated, and another test keeps today's current, so comparing them compares the programs.
func TestTheLastReleasesSettingsAndMetricsRemain(t *testing.T) {
	t.Parallel()
	old := lastRelease(t)
	// A setting with its default, or a metric with its type and labels.
	row := regexp.MustCompile("(?m)^\\| `fairway_\\w+` \\|[^|]+\\|[^|]+\\||^\\| `[\\w.\\[\\]]+` \\| (`[^`]*`)? \\|")
	changed := map[string]bool{ // each has its upgrade step in CHANGELOG.md
		"| `target.maxWindow` | `50000` |": true,
		"| `kafka.timestamp` | `send` |":   true,
	}
	for _, page := range []string{"configuration", "sampler", "generator", "metrics"} {
		moved := strings.NewReplacer("generator", "generator-reference", "sampler", "sampler-reference")
		today, err := os.ReadFile("../../docs/" + moved.Replace(page) + ".md")
		require.NoError(t, err)
		// The label topic has been added, with an upgrade step too.
		withoutTopic := strings.NewReplacer(", topic |", " |", "| topic |", "|  |").Replace(string(today))
		rows := row.FindAllString(old.Read("docs/"+page+".md"), -1)
		require.Greater(t, len(rows), 40, page)
		for _, want := range rows {
			assert.NotEqual(t, changed[want], strings.Contains(withoutTopic, want), "%s: %s", page, want)
		}
	}
}

func TestTheLastReleasesSamplingExampleRuns(t *testing.T) {
	t.Parallel()
	const example = "pkg/sampling/example_test.go"
	old := lastRelease(t)
	current, err := filepath.Abs("../../" + example)
	require.NoError(t, err)
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {current: old.Path(example)}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(old.Path("overlay.json"), overlay, 0o600))

	out, code := rig.Outcome(exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-count=1", "-v",
		"-overlay", old.Path("overlay.json"), "-run", "^Example$", filepath.Dir(current)))
	require.Zero(t, code, out)
	assert.Contains(t, out, "--- PASS: Example")
}

// The three example configs run as a chain, with only their addresses and names changed.
func TestTheLastReleasesCommandsWork(t *testing.T) {
	old := lastRelease(t)
	r := setup(t, 2)
	relay := r.NewRelay()
	sampler := r.Sampling().NewSampler()
	start := func(s *rig.Service, example string, settings ...string) {
		s.Settings = append([]string{"kafka.brokers=" + brokers[0], "http.listen=" + s.Address}, settings...)
		require.NoError(t, os.WriteFile(s.ConfigFile, []byte(old.Read("deploy/examples/"+example)), 0o600))
		s.Start().AwaitWorking(2)
	}
	start(relay.Service, "fair-relay.yaml", rig.Steerable, "source.topic="+r.Source, "source.group="+r.Group,
		"target.topic="+r.Target, "target.consumerGroups="+r.Workers, "spool.dir="+relay.Spool,
		"rules=[{producer: billing, weight: 3}]")
	start(sampler, "sampler.yaml", oneRedis(t), "source.topic="+r.Target, "source.group="+r.Group+"-sampler",
		"target.topic="+r.Source+".sampled", "ask.enabled=true", "ask.token="+token)
	consumer := r.Consume(rig.ConsumerOptions{Unchecked: true})

	// run takes a command as the old docs have it, from the root of the old tree.
	run := func(command string, settings ...string) string {
		words := strings.Fields(command)
		cmd := rig.Command(words[0], append(settings, "relay="+relay.Address, rig.Steerable), words[1:]...)
		cmd.Dir = old.Dir
		out, code := rig.Outcome(cmd)
		require.Zero(t, code, "%s: %s", command, out)
		return out
	}
	run("generator --config deploy/examples/backfill.yaml")
	run("fairwayctl report --file events.jsonl")
	assert.Regexp(t, "^window_start_ms,window_end_ms,events,values,errors,duplicates\n", old.Read("report/windows.csv"))
	assert.Regexp(t,
		"^session_id,kind,producer,client_id,events,values,errors,duplicates,first_ms,last_ms,max_lateness_ms\n",
		old.Read("report/sessions.csv"))
	run("generator -config deploy/examples/noisy-neighbour.yaml", "kafka.brokers="+brokers[0], "kafka.topic="+r.Source,
		"clock.start=-9s", "clock.end=now", "clock.fastForward=true")
	run(fmt.Sprintf("fairwayctl report --topic %s --brokers %s --window 30s --out report", r.Source, brokers[0]))
	r.Until("the records are through the relay", func() bool { return consumer.Count() == endsTotal(r, r.Source) })
	kept := r.Read(r.Source+".sampled", 1)[0]
	for _, header := range []string{"sample-weight", "sampling-percentage", "sampled-at"} {
		assert.Contains(t, fmt.Sprint(kept.Headers), header)
	}

	top, err := proc.Start(relay.Ctl("top", "--sort", "wait"), old.Path("top.log"))
	require.NoError(t, err)
	defer top.Kill()
	r.Until("top shows a frame", func() bool { return strings.Contains(top.Log(), r.Target) || !top.Running() })
	require.Zero(t, top.Stop(), top.Log())
	for _, command := range []string{
		"status", "status --output json", "completion --help",
		"rules set importer --max-records 100", "pause importer", "rules", "rules --output json",
		"divert importer " + r.Source + ".importer --yes", "resume importer",
		"leave --cancel",
	} {
		run("fairwayctl " + command)
	}
	for _, nothingToWriteOff := range []string{"--write-off-missing", "--write-off-below=0"} {
		out, code := rig.Outcome(relay.Ctl("reset", "--partition", "0", nothingToWriteOff, "--yes"))
		assert.Equal(t, 1, code)
		assert.Regexp(t, "the source still has all|has released everything below", out)
	}
	run("fairwayctl reset --partition 0 --replay-from 0 --yes")
	for _, s := range []*rig.Service{relay.Service, sampler} {
		out, code := s.Doctor()
		assert.Zero(t, code, out)
	}
	postJSON(t, relay.Address, "/fairway.relay.v1.AdminService/ListProducers", "", `{"pageSize": 5}`)
	assert.JSONEq(t, `{"sample":true, "percentage":1, "weight":1}`, postJSON(t, sampler.Address,
		"/fairway.sampler.v1.AskService/Ask", token, `{"category": "metrics", "eventType": "login"}`))
}

// postJSON does what curl --json does, and wants the status 200.
func postJSON(t *testing.T, address, path, bearer, body string) string {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+address+path,
		strings.NewReader(body))
	require.NoError(t, err)
	req.Header.Set("Content-Type", "application/json")
	if bearer != "" {
		req.Header.Set("Authorization", "Bearer "+bearer)
	}
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, resp.StatusCode, "%s", answer)
	return string(answer)
}
