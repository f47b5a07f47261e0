package bench

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/test/rig"
)

// BenchmarkSteeringHistory profiles a relay that drains 100,000 producers flat out. The history can't be turned off
// for a comparison, so all the CPU time that it takes counts as time in which nothing is released.
func BenchmarkSteeringHistory(b *testing.B) {
	const records, producers, partitions, profiled = 12 * million, 100_000, 4, 20 * time.Second
	r := setup(b, partitions)
	fill(r, records, ofTenants(producers, partitions))
	_, relay := intake(b, r, records, "http.pprof=true", "scheduler.tenantSeparator=:")
	defer discardRelay(r, relay)
	taken := make(chan float64, 1)
	go func() {
		r.Until("records flow", func() bool { return relay.Metric("fairway_records_out_total") > 0 })
		taken <- profiledIn(b, relay, `history\.`, profiled)
	}()
	drain := fastConsumer(b, r, relay.Pid(), records)
	require.Greater(b, records/drain.rate, profiled.Seconds(), "the drain must outlast the profile")
	part := 100 * <-taken / profiled.Seconds()
	judge(b, "the history's CPU time, of the time that passed", fmt.Sprintf("%.1f%%", part), "under 5%", part < 5)
	report(b, "records a second; peak MiB", fmt.Sprintf("%.0f; %.0f", drain.rate, drain.peak))

	began := time.Now()
	h, err := adminOf(relay).GetHistory(b.Context(), &relayv1.GetHistoryRequest{})
	require.NoError(b, err)
	require.NotEmpty(b, h.GetSpells())
	report(b, "GetHistory", seconds(time.Since(began)))
}

// profiledIn returns the CPU seconds that a relay spends in some functions, and in those that they call.
func profiledIn(b *testing.B, relay *rig.Relay, functions string, span time.Duration) float64 {
	pprof := exec.CommandContext(b.Context(), "go", "tool", "pprof", "-top", "-unit=s", "-nodefraction=0",
		"-focus="+functions, fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%.0f", relay.Address, span.Seconds()))
	pprof.Env = append(pprof.Environ(), "PPROF_TMPDIR="+b.TempDir())
	out, err := pprof.CombinedOutput()
	match := regexp.MustCompile(`accounting for ([\d.]+)s`).FindSubmatch(out)
	if err != nil || match == nil {
		b.Errorf("no profile: %v\n%s", err, out)
		return 0
	}
	seconds, _ := strconv.ParseFloat(string(match[1]), 64) // the pattern is a number's
	return seconds
}
