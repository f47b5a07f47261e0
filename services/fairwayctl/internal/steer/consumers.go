package steer

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
)

func summarizeConsumers(out io.Writer, consumers []*relayv1.Consumer) {
	if len(consumers) == 0 {
		return
	}
	var load, queue float64
	unknown := false
	for _, c := range consumers {
		load, queue = load+c.GetLoad(), max(queue, c.GetQueueSeconds())
		unknown = unknown || c.GetQueueUnknown()
	}
	fmt.Fprintf(out, "consumers: %d   busy: %s   longest queue: %s\n",
		len(consumers), percent(load/float64(len(consumers))), estimate(queue, unknown))
}

func showConsumers(out io.Writer, consumers []*relayv1.Consumer) {
	if len(consumers) == 0 {
		return
	}
	var rows [][]string
	for _, c := range consumers {
		rows = append(rows, []string{
			c.GetGroup(), cmp.Or(c.GetMember(), "-"), cmp.Or(ranges(c.GetPartitions()), "-"), c.GetState(),
			estimate(c.GetQueueSeconds(), c.GetQueueUnknown()), percent(c.GetLoad()),
			orDash(c.GetCommitIntervalSeconds() > 0, duration(c.GetCommitIntervalSeconds())),
		})
	}
	table(out, "GROUP\tMEMBER\tPARTITIONS\tSTATE\tQUEUE\tBUSY\tCOMMITS EVERY", rows)
	fmt.Fprintln(out)
}

// estimate shows a time that counts a consumer's queue.
func estimate(seconds float64, unknown bool) string {
	if unknown {
		return "unknown"
	}
	return duration(seconds)
}

// ranges shortens runs of partitions, as in "0-5,8".
func ranges(partitions []int32) string {
	var runs []string
	for rest := slices.Sorted(slices.Values(partitions)); len(rest) > 0; {
		length := 1
		for length < len(rest) && rest[length] == rest[length-1]+1 {
			length++
		}
		run := fmt.Sprint(rest[0])
		if length > 1 {
			run += fmt.Sprint("-", rest[length-1])
		}
		runs, rest = append(runs, run), rest[length:]
	}
	return strings.Join(runs, ",")
}
