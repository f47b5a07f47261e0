package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/test/rig"
)

func TestALiveReplayIsAppliedOnceAndKeepsWhatWaitsBelowIt(t *testing.T) {
	r := setup(t, 1)
	r.Send("waiting", 0, 10)
	r.Send("p", 0, 40)
	relay := r.Relay(rig.Steerable, "rules=[{producer: waiting, paused: true}]")
	var tally rig.Tally
	r.Consume(rig.ConsumerOptions{Unchecked: true, Handle: tally.Handle})
	r.Until("the first round is through", func() bool { return tally.Of("p")[0] == 40 })

	unconfirmed, code := rig.Outcome(relay.Ctl("reset", "--partition", "0", "--replay-from", "30"))
	assert.Equal(t, 1, code)
	assert.Contains(t, unconfirmed, "up to 20 records a second time")
	confirmed := relay.Ctl("reset", "--partition", "0", "--replay-from", "30")
	confirmed.Stdin = strings.NewReader("yes\n")
	require.NoError(t, confirmed.Run())
	r.Until("they have come again", func() bool { return tally.Of("p")[0] == 60 })

	require.Zero(t, relay.Stop())
	relay.Start().AwaitWorking(1).Steer("resume", "waiting")
	r.Until("everything is settled and read", func() bool {
		return r.Lag(r.Group, r.Source) == 0 && tally.Of("waiting")[0] == 10
	})
	awaitEnd(r, r.Target)
	assert.Equal(t, []int{60, 10}, tally.Of("p", "waiting"))
}

func TestALiveWriteOffSkipsOnlyWhatItNames(t *testing.T) {
	r := setup(t, 1)
	sendUnwanted(r, 100)
	r.Send("p", 0, 20)
	relay := r.Relay(rig.Steerable, allPaused)
	relay.AwaitBacklog(120)
	out, _ := rig.Outcome(relay.Ctl("reset", "--partition", "0", "--write-off-below", "121", "--yes"))
	assert.Contains(t, out, "the source ends at 120")
	relay.Steer("reset", "--partition", "0", "--write-off-below", "100", "--yes")
	relay.Steer("resume", "p")
	r.Consume(rig.ConsumerOptions{})
	r.Drain()
}

func TestAStrandedPartitionIsWrittenOffWithoutAStop(t *testing.T) {
	r := setup(t, 1)
	relay := outliveRetention(r, func() { sendUnwanted(r, 500) })
	r.Send("p", 0, 10)
	relay.LoseDisk()
	relay.Settings = append(relay.Settings, rig.Steerable)
	relay.Start().AwaitLog("fairwayctl reset --partition 0 --write-off-missing")
	assert.Equal(t, "stranded", relay.Overview().GetStatus().GetPartitions()[0].GetState())
	assert.Contains(t, relay.Steer("reset", "--partition", "0", "--write-off-missing", "--yes"), "up to 500 records")
	r.Drain()
}
