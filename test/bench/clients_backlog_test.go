package bench

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/test/clients"
	"github.com/fairway/fairway/test/clients/timeline"
	"github.com/fairway/fairway/test/realkafka"
)

func backlogScenes() []clientScene {
	return []clientScene{{name: "backlog-group", wave: sleepy, client: clients.Java, play: companionLagFollowsTheWork}}
}

// The truth is the jobs that the worker hasn't finished, but for those of a producer that is paused.
func companionLagFollowsTheWork(t *take) {
	const (
		job       = 30 * ms
		perCommit = float64(5 * sec / job)
	)
	t.setUp(12)
	t.startRelays()
	t.join(clients.Subscription{})
	t.KeepSending(clients.Jobs{Producers: smallProducers, Length: job}, 500*ms)

	counted := "" // the start of the names that aren't paused
	truth := func() float64 {
		jobs := t.Timeline.Jobs(counted, timeline.Always)
		return float64(len(slices.DeleteFunc(jobs, func(j timeline.Job) bool { return j.Done })))
	}
	// follow asks the tool a few times. It takes seconds to start, so it may have seen any truth of that time.
	follow := func(phase string) {
		var worst, lagThen, truthThen float64
		for range 3 {
			before := truth()
			lag := t.lagByTool(t.Workers + ".backlog")
			after := truth()
			nearest := max(min(before, after), min(lag, max(before, after)))
			if miss := max(lag-nearest, nearest-lag) / max(0.05*nearest, perCommit); miss >= worst {
				worst, lagThen, truthThen = miss, lag, nearest
			}
			time.Sleep(5 * sec)
		}
		t.judge("the companion's lag "+phase, timeline.Verdict{
			Measured: fmt.Sprintf("%.0f for %.0f", lagThen, truthThen),
			Target:   "within 5%, or one commit interval's work", Met: worst <= 1,
		})
	}

	t.Dump(clients.Jobs{Producers: []string{"dump"}, Length: job}, 40_000)
	t.Dump(clients.Jobs{Producers: []string{small + "-batch"}, Length: job}, 6_000)
	follow("in a dump")
	t.judge("the worker's own lag then", timeline.Verdict{Measured: fmt.Sprint(t.lagByTool(t.Workers)), Met: true})

	// The companion's offsets are committed every second, so they can't follow a rule sooner.
	steer := func(command string) {
		t.relays[0].Steer(command, "dump")
		time.Sleep(2 * sec)
	}
	steer("pause")
	counted = small
	follow("in a pause")

	stopped := make(chan int)
	go func() { stopped <- t.relays[1].Stop() }()
	t.addRelay()
	follow("through a handover")
	require.Zero(t.T, <-stopped)

	steer("resume")
	counted = ""
	follow("after the pause")
}

// lagByTool adds up the LAG column of kafka-consumer-groups.sh --describe.
func (t *take) lagByTool(group string) (lag float64) {
	const lagColumn = 5
	out, err := realkafka.Tool(t.Context(), "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
		"--bootstrap-server", strings.Join(t.Brokers, ","), "--describe", "--group", group)
	require.NoError(t.T, err)
	rows := 0
	for line := range strings.Lines(out) {
		if fields := strings.Fields(line); len(fields) > lagColumn && fields[0] == group {
			n, err := strconv.ParseFloat(fields[lagColumn], 64)
			require.NoError(t.T, err, line)
			lag, rows = lag+n, rows+1
		}
	}
	require.Equal(t.T, 12, rows, out)
	return lag
}
