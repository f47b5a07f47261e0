package integration

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/test/proc"
	"github.com/fairway/fairway/test/rig"
)

func startLeaving(r *rig.Rig, relay *rig.Relay, flags ...string) (leave *proc.Process, awaitSaying func(string)) {
	return startCommand(r, relay.Ctl(append([]string{"leave", "--yes"}, flags...)...))
}

// leaveAtOnce knows no replica's address, and has no token.
func leaveAtOnce(relay *rig.Relay, flags ...string) *exec.Cmd {
	return relay.CtlWithSettings(append([]string{"leave"}, flags...)...)
}

func startCommand(r *rig.Rig, cmd *exec.Cmd) (leave *proc.Process, awaitSaying func(string)) {
	leave, err := proc.Start(cmd, filepath.Join(r.T.TempDir(), "log"))
	require.NoError(r.T, err)
	r.T.Cleanup(leave.Kill)
	return leave, func(text string) {
		r.Until("fairwayctl says "+text, func() bool {
			require.True(r.T, leave.Running(), leave.Log())
			return strings.Contains(leave.Log(), text)
		})
	}
}

func TestLeavingUnderLoadLosesAndRepeatsNothing(t *testing.T) {
	r := setup(t, 3)
	send := func(producer string, n int) {
		r.SendEach(n, func(i int) *kgo.Record { return r.Record(producer, int32(i%3)) })
	}
	send("fat", 6000)
	send("thin", 30)
	relays := r.Relays("rules=[{producer: fat, paused: true}]")
	consumer := r.Consume(rig.ConsumerOptions{})
	r.Until("the later records have overtaken", func() bool { return consumer.Count() == 30 })

	leave, awaitSaying := startLeaving(r, relays[0], "--stop-intake")
	awaitSaying("must be resumed or diverted")
	send("fat", 3000)
	send("thin", 30)
	// The next owner reads past the stop, and must keep to it.
	relays[1].LoseDisk()
	if *onRealServers {
		relays[1].Kill()
	} else {
		require.Zero(t, relays[1].Stop())
	}
	relays[2].Steer("resume", "fat")
	awaitSaying("stop the consumers")
	assert.Equal(t, 6030, consumer.Count())
	consumer.Stop()
	require.Zero(t, leave.State().ExitCode(), leave.Log())

	r.Consume(rig.ConsumerOptions{Topic: r.Source})
	r.Until("the rest has come from the source", func() bool {
		return r.Checker.Pending() == 0 && r.Lag(r.Workers, r.Source) == 0
	})
	require.Empty(t, r.Checker.Findings())
	assert.Regexp(t, `\n0 +2010\n`, relays[2].Steer("leave", "--yes"))
	assert.Zero(t, r.Lag(r.Workers, r.Source), "the offsets aren't set back")
	out, _ := rig.Outcome(relays[0].Ctl("leave", "--cancel"))
	assert.Contains(t, out, "would get records twice")
}

func TestLeavingCanBeCancelled(t *testing.T) {
	r := setup(t, 1)
	r.Send("p", 0, 50)
	relay := r.Relay(rig.Steerable)
	consumer := r.Consume(rig.ConsumerOptions{})
	r.Drain()
	leave, awaitSaying := startLeaving(r, relay)
	awaitSaying("stop the consumers")
	assert.Equal(t, 1, leave.Stop())

	r.Send("p", 0, 50)
	require.Zero(t, relay.Stop())
	relay.Start().AwaitWorking(1)
	assert.Equal(t, relayv1.LeavePhase_LEAVE_PHASE_DRAINING, relay.Overview().GetStatus().GetLeave())
	assert.Equal(t, 50, consumer.Count())
	relay.Steer("leave", "--cancel")
	r.Drain()
}

func TestSmallProducersFlowWhileLeavingWaitsForABacklog(t *testing.T) {
	r := setup(t, 1)
	r.Send("fat", 0, 20_000)
	relay := r.Relay(rig.Steerable)
	var tally rig.Tally
	consumer := r.Consume(rig.ConsumerOptions{Rate: 50, Handle: tally.Handle})
	r.Until("the consumer is at work", func() bool { return consumer.Count() > 20 })

	leave, awaitSaying := startLeaving(r, relay)
	awaitSaying("Waiting for the backlog to clear")
	r.Send("thin", 0, 10)
	r.Until("the thin records have come", func() bool { return tally.Of("thin")[0] == 10 })
	assert.Less(t, tally.Of("fat")[0], 20_000)

	consumer.Hurry(true)
	awaitSaying("stop the consumers")
	r.Send("thin", 0, 10)
	consumer.Stop()
	require.Zero(t, leave.State().ExitCode(), leave.Log())
	r.Consume(rig.ConsumerOptions{Topic: r.Source})
	r.Until("the rest has come from the source", func() bool { return r.Checker.Pending() == 0 })
	assert.Empty(t, r.Checker.Findings())
}

// overtaken leaves each of two partitions with these records, in this order: 20 that the consumer has read, 300 of a
// paused producer, 30 more that it has read, and 25 that wait for it in the target.
func overtaken(r *rig.Rig, tally *rig.Tally) *rig.Relay {
	send := func(producer string, n int) {
		r.SendEach(2*n, func(i int) *kgo.Record { return r.Record(producer, int32(i%2)) })
	}
	send("early", 20)
	send("fat", 300)
	send("thin", 30)
	relay := r.Relay(rig.Steerable, "target.maxLag=1000", "rules=[{producer: fat, paused: true}]")
	consumer := r.Consume(rig.ConsumerOptions{Unchecked: true, Handle: tally.Handle})
	r.Until("the later records have overtaken", func() bool { return consumer.Count() == 100 })
	consumer.Stop()
	send("unread", 25)
	relay.AwaitMetric(150, released)
	return relay
}

// readSource has the group go on in the source until its end.
func readSource(r *rig.Rig, group string, tally *rig.Tally) {
	consumer := r.Consume(rig.ConsumerOptions{
		Group: group, Topic: r.Source, Unchecked: true, Handle: tally.Handle, Options: startsAtTheEnd,
	})
	r.Until("the source is read", func() bool { return r.Lag(group, r.Source) == 0 })
	consumer.Stop()
}

func TestLeavingWithoutTheRelayLosesNothingAndRepeatsWhatItSays(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"dead": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			r := setup(t, 2)
			var tally rig.Tally
			relay := overtaken(r, &tally)
			relay.Signal(signal)
			r.Commit(r.Workers, r.Source, 0, 375) // the guess of someone who went by the companion group

			out, code := rig.Outcome(leaveAtOnce(relay))
			require.Equal(t, 1, code, out)
			assert.Contains(t, out, "Up to 385 records will come a second time")
			assert.Contains(t, out, "none is only in a spool")
			assert.Contains(t, out, "nothing was changed")
			r.Commit(r.Workers, r.Source, 0, 30)
			out, code = rig.Outcome(leaveAtOnce(relay, "--yes"))
			require.Zero(t, code, out)
			assert.Contains(t, out, "Up to 70 records will come a second time", "of which 10 by that commit")
			readSource(r, r.Workers, &tally)
			assert.Equal(t, []int{40, 600, 120, 50}, tally.Of("early", "fat", "thin", "unread"))

			ends := r.Stable(r.Target)
			r.Send("later", 0, 10)
			r.Send("later", 1, 10)
			if signal == syscall.SIGSTOP {
				relay.Signal(syscall.SIGCONT)
				relay.Steer("resume", "fat")
			} else {
				relay.Settings = []string{rig.Steerable}
				relay.Start()
			}
			relay.AwaitMetric(2, "fairway_partition_state", `state="left"`)
			assert.Equal(t, ends, r.Stable(r.Target))
			readSource(r, r.Workers, &tally)
			out, code = rig.Outcome(leaveAtOnce(relay, "--yes"))
			assert.Zero(t, code, out)
			assert.Zero(t, r.Lag(r.Workers, r.Source), "the offsets aren't set back")
		})
	}
}

func TestLeavingAtOnceGivesEachGroupItsOwnOffsetsWhileTheRelayRuns(t *testing.T) {
	r := setup(t, 1)
	slow := r.Workers + "-slow"
	relay := r.Relay(rig.Steerable, "target.maxLag=1000", "target.consumerGroups="+r.Workers+","+slow)
	var tally, slowTally rig.Tally
	consumer := r.Consume(rig.ConsumerOptions{Unchecked: true, Handle: tally.Handle})
	r.Send("p", 0, 100)
	r.Until("one group has read them", func() bool { return consumer.Count() == 100 })
	r.Commit(slow, r.Target, 0, r.Read(r.Target, 41)[40].Offset)

	leave, awaitSaying := startCommand(r, leaveAtOnce(relay, "--yes"))
	awaitSaying(fmt.Sprintf("stop the consumers of group %q", r.Workers))
	r.Send("p", 0, 50)
	r.Until("records flow until the switch", func() bool { return consumer.Count() == 150 })
	consumer.Stop()
	require.Zero(t, leave.State().ExitCode(), leave.Log())

	r.Send("p", 0, 10)
	readSource(r, r.Workers, &tally)
	readSource(r, slow, &slowTally)
	assert.Equal(t, []int{160, 120}, []int{tally.Of("p")[0], slowTally.Of("p")[0]})
	assert.Equal(t, relayv1.LeavePhase_LEAVE_PHASE_DONE, relay.Overview().GetStatus().GetLeave())
}

func TestLeavingAtOnceIsRefusedIfTheSourceLacksRecords(t *testing.T) {
	r := setup(t, 2)
	var tally rig.Tally
	relay := overtaken(r, &tally)
	require.Zero(t, relay.Stop())
	r.Expire(r.Source, 0, 120)
	r.Expire(r.Source, 1, 360)

	out, code := rig.Outcome(leaveAtOnce(relay, "--yes"))
	require.Equal(t, 1, code, out)
	assert.Contains(t, out, "Up to 400 records would be lost, since the source has deleted them")
	assert.Contains(t, out, "their only copy is a spool")
	assert.Contains(t, out, "Up to 10 records would be lost that only the target has")

	out, code = rig.Outcome(leaveAtOnce(relay, "--yes", "--force"))
	require.Zero(t, code, out)
	readSource(r, r.Workers, &tally)
	assert.Equal(t, []int{200, 40}, tally.Of("fat", "unread"), "all that the source has")
}

func TestLeavingAtOnceIsRefusedIfPurgedRecordsWouldBeRead(t *testing.T) {
	r := setup(t, 1)
	sendMixed(r, 1, 100)
	relay := r.Relay(steerable()...).AwaitWorking(1)
	relay.Steer("purge", "--tenant", doomed, "--yes")
	out, code := rig.Outcome(leaveAtOnce(relay, "--yes"))
	require.Equal(t, 1, code, out)
	assert.Contains(t, out, "could get purged records from the source, on partitions [0]")

	relay.Steer("resume", "--pattern", "*")
	consumer := r.Consume(rig.ConsumerOptions{})
	r.Drain()
	consumer.Stop()
	out, code = rig.Outcome(leaveAtOnce(relay, "--yes"))
	require.Zero(t, code, out)
	assert.Zero(t, r.Lag(r.Workers, r.Source))
}

func TestLeavingAtOnceCoversAPartitionThatTheRelayNeverSaw(t *testing.T) {
	r := setup(t, 1)
	r.Send("p", 0, 5)
	relay := r.Relay()
	consumer := r.Consume(rig.ConsumerOptions{})
	r.Drain()
	consumer.Stop()
	require.Zero(t, relay.Stop())
	_, err := r.Admin.UpdatePartitions(r.Context(), 2, r.Source, r.Target)
	require.NoError(t, err)
	r.Until("the partition has a leader", func() bool { return len(r.Ends(r.Source)) == 2 })
	r.SendWith(r.NewClient(), 7, func(int) *kgo.Record { return r.Record("p", 1) })

	out, code := rig.Outcome(leaveAtOnce(relay, "--yes"))
	require.Zero(t, code, out)
	var tally rig.Tally
	readSource(r, r.Workers, &tally)
	assert.Equal(t, []int{7}, tally.Of("p"))
	relay.Start().AwaitMetric(2, "fairway_partition_state", `state="left"`)
}
