package rig

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protojson"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
)

// Token is the one that Ctl sends, and Steerable gives it to a relay.
const (
	Token     = "a-token-for-the-tests"
	Steerable = "admin.token=" + Token
)

// Ctl returns a command of fairwayctl that talks to this replica.
func (s *Service) Ctl(args ...string) *exec.Cmd {
	return Command("fairwayctl", []string{"relay=" + s.Address, Steerable}, args...)
}

// CtlWithSettings returns a command of fairwayctl that has the service's settings, and not its address.
func (s *Service) CtlWithSettings(args ...string) *exec.Cmd {
	return Command("fairwayctl", s.Settings, slices.Concat(args, []string{"--config", s.ConfigFile})...)
}

// Outcome runs a command, and returns all that it wrote and its exit code.
func Outcome(cmd *exec.Cmd) (string, int) {
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

// Steer runs a command of fairwayctl that must succeed.
func (s *Service) Steer(args ...string) string {
	s.rig.T.Helper()
	out, code := Outcome(s.Ctl(args...))
	require.Zero(s.rig.T, code, "fairwayctl %s: %s", strings.Join(args, " "), out)
	return out
}

// Overview is what fairwayctl status says, or empty if the replica doesn't answer.
func (s *Service) Overview() *relayv1.Overview {
	var overview relayv1.Overview
	if out, _ := s.Ctl("status", "--output", "json").Output(); len(out) > 0 {
		require.NoError(s.rig.T, protojson.Unmarshal(out, &overview))
	}
	return &overview
}

// Doctor runs fairwayctl doctor with the service's settings.
func (s *Service) Doctor() (string, int) { return Outcome(s.CtlWithSettings("doctor")) }

// Relays starts three steerable replicas, and waits until they share the source's partitions evenly.
func (r *Rig) Relays(settings ...string) (relays []*Relay) {
	for range 3 {
		relays = append(relays, r.Relay(append([]string{Steerable}, settings...)...))
	}
	r.AwaitShares(relays[0].Service, relays[1].Service, relays[2].Service)
	return relays
}

// AwaitBacklog waits until the replicas together have read that many records that they haven't released.
func (s *Service) AwaitBacklog(n int64) {
	s.rig.T.Helper()
	s.await(fmt.Sprint("the backlog is ", n), func() bool {
		status := s.Overview().GetStatus()
		return status.GetTotal().GetBacklog() == n && !slices.ContainsFunc(status.GetPartitions(),
			func(p *relayv1.Partition) bool { return p.GetFlow() == nil }) && status != nil
	})
}

// A Tally counts the records that a consumer has had from each producer. It is safe to share.
type Tally struct {
	mu     sync.Mutex
	counts map[string]int
}

// Handle is for ConsumerOptions.
func (t *Tally) Handle(record *kgo.Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[ProducerOf(record)]++
}

// Of sums the producers whose names start with each prefix, at one moment.
func (t *Tally) Of(prefixes ...string) []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	sums := make([]int, len(prefixes))
	for name, n := range t.counts {
		for i, prefix := range prefixes {
			if strings.HasPrefix(name, prefix) {
				sums[i] += n
			}
		}
	}
	return sums
}
