package rig

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
)

// AwaitProblem waits until the relay's status has a problem with some text, and returns all that it has then.
func (s *Service) AwaitProblem(text string) (problems []string) {
	s.rig.T.Helper()
	s.await("the status says "+text, func() bool {
		problems = s.Overview().GetStatus().GetProblems()
		return slices.ContainsFunc(problems, func(problem string) bool { return strings.Contains(problem, text) })
	})
	return problems
}

// Offset returns a group's commit on a topic's partition 0. It is at -1 if there is none.
func (r *Rig) Offset(group, topic string) kadm.Offset {
	commits, _ := r.Admin.FetchOffsets(r.Context(), group)
	if commit, found := commits.Lookup(topic, 0); found && commit.Err == nil {
		return commit.Offset
	}
	return kadm.Offset{At: -1}
}

// DropOffset deletes a group's commit on a topic's partition 0, as offsets.retention.minutes does.
func (r *Rig) DropOffset(group, topic string) {
	r.T.Helper()
	results, err := r.Admin.DeleteOffsets(r.Context(), group, kadm.TopicsSet{topic: {0: {}}})
	require.NoError(r.T, err)
	require.NoError(r.T, results[topic][0])
}
