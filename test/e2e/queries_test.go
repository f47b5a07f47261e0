package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	corev1 "k8s.io/api/core/v1"
)

type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
}

var (
	selector      = regexp.MustCompile(`(\w+\{[^}]*\}|\b(fairway|process|go)_\w+)`)
	labelInText   = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
	variableQuery = regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
)

// fault says what is wrong with a query over the whole run, and with the labels that its text shows. An alert's
// query may rightly have no result, so its labels are looked for in the first metric that it names.
func (p prometheus) fault(t *testing.T, query, text string, isAlert bool) error {
	var labelled []model.LabelSet
	for i, match := range selector.FindAllString(query, -1) {
		series, _, _, err := p.Series(t.Context(), []string{match}, p.began, time.Now())
		require.NoError(t, err)
		if len(series) == 0 {
			return fmt.Errorf("no series is %s", match)
		}
		if isAlert && i == 0 {
			labelled = series
		}
	}
	result, _, _, err := p.QueryRange(t.Context(), query,
		promv1.Range{Start: p.began, End: time.Now(), Step: 2 * time.Second})
	if err != nil {
		return err
	}
	for _, series := range result.(model.Matrix) {
		if slices.ContainsFunc(series.Values, func(v model.SamplePair) bool { return !math.IsNaN(float64(v.Value)) }) {
			labelled = append(labelled, model.LabelSet(series.Metric))
		}
	}
	if len(labelled) == 0 {
		return fmt.Errorf("%s has no result", query)
	}
	for _, label := range labelInText.FindAllStringSubmatch(text, -1) {
		// Not each series has it, since the run begins with the last release.
		if !slices.ContainsFunc(labelled, func(s model.LabelSet) bool { return s[model.LabelName(label[1])] != "" }) {
			return fmt.Errorf("%s has no label %s", query, label[1])
		}
	}
	return nil
}

// holdsUp makes the series that names a paused producer, which is there only while another waits for its keys.
func (p *pipeline) holdsUp(t *testing.T) {
	steer := func(command string) {
		_, err := output(p.fairwayctl(command, "importer"))
		require.NoError(t, err)
	}
	steer("pause")
	p.SendEach(2, func(i int) *kgo.Record {
		return p.record([]string{"importer", "follower"}[i], 0, func(r *kgo.Record) { r.Key = []byte("shared") })
	})
	p.prometheus.await(t, `fairway_relay_held_up_producers{root="importer"} > 0`)
	steer("resume")
}

// checkQueries runs every query of the dashboards that the release ships, and of the alerts.
func (p *pipeline) checkQueries(t *testing.T) {
	fault := p.prometheus.fault
	for query, want := range map[string]string{
		`sum(fairway_relay_backlog_records) or fairway_no_such_series`: "no series",
		`fairway_relay_wait_seconds_count{lane="slow"}`:                "no series",
		`fairway_relay_backlog_records / fairway_build_info`:           "no result",
		`sum(fairway_relay_backlog_records)`:                           "no label partition",
		`rate(fairway_records_in_total)`:                               "range vector",
	} {
		require.ErrorContains(t, fault(t, query, "{{partition}}", false), want, "a planted fault")
	}

	var shipped corev1.ConfigMap
	require.NoError(t,
		json.Unmarshal([]byte(p.kubectl(t, "get", "configmap", "fairway-dashboards", "--output=json")), &shipped))
	queries := 0
	for file, text := range shipped.Data {
		var board dashboard
		require.NoError(t, json.Unmarshal([]byte(text), &board))
		variables := p.variables(t, board)
		for _, panel := range board.Panels {
			for _, target := range panel.Targets {
				if err := fault(t, variables.Replace(target.Expr), target.LegendFormat, false); err != nil {
					t.Errorf("%s: %s: %v", file, panel.Title, err)
				}
				queries++
			}
		}
	}

	rules, err := p.prometheus.Rules(t.Context(), nil)
	require.NoError(t, err)
	for _, rule := range rules.Groups[0].Rules {
		alert := rule.(promv1.AlertingRule)
		assert.EqualValues(t, promv1.RuleHealthGood, alert.Health, "%s: %s", alert.Name, alert.LastError)
		if err := fault(t, alert.Query, string(alert.Annotations["summary"]), true); err != nil {
			t.Errorf("%s: %v", alert.Name, err)
		}
	}
	assert.Empty(t, p.prometheus.vector(t, `count_over_time(ALERTS{alertstate="firing"}[1h])`), "false alarms")
	require.NotZero(t, queries)
	t.Logf("%d queries of %d dashboards, and %d alerts", queries, len(shipped.Data), len(rules.Groups[0].Rules))
}

// variables fills in a dashboard's variables as Grafana would: each with its query's first answer.
func (p *pipeline) variables(t *testing.T, board dashboard) *strings.Replacer {
	pairs := []string{"$__rate_interval", "10s"}
	for _, v := range board.Templating.List {
		if v.Type == "query" {
			parts := variableQuery.FindStringSubmatch(strings.NewReplacer(pairs...).Replace(v.Query))
			values, _, _, err := p.prometheus.LabelValues(t.Context(), parts[2], parts[1:2], p.prometheus.began,
				time.Now())
			require.NoError(t, err)
			require.NotEmpty(t, values, v.Query)
			pairs = append(pairs, "$"+v.Name, string(values[0]))
		}
	}
	return strings.NewReplacer(pairs...)
}
