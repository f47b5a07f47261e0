package rules

import (
	"slices"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
)

// Unreadable stands for the producer of a record whose name can't be read, as when its schema can't be used.
const Unreadable = "(unreadable)"

// IsMixed reports whether a queue may hold the records of several producers.
func IsMixed(name string) bool { return IsShared(name) || name == Unreadable }

// StopsAnyone reports whether some rule keeps a producer's records from the consumers, by a pause or a diversion.
func (s *Set) StopsAnyone() bool { return s.stopsAnyone }

func stopsAnyone(entries []*relayv1.RuleEntry) bool {
	// Of the rules with one selector, the first that has a setting decides it.
	pauseDecided, divertDecided := map[string]bool{}, map[string]bool{}
	for _, e := range entries {
		r := e.GetRule()
		selector := Selector(r)
		if r.GetPaused() && !pauseDecided[selector] || r.GetDivertTo() != "" && !divertDecided[selector] {
			return true
		}
		pauseDecided[selector] = pauseDecided[selector] || r.Paused != nil
		divertDecided[selector] = divertDecided[selector] || r.DivertTo != nil
	}
	return false
}

// DecidesOnUnreadable reports whether an operator has resumed, paused or diverted the unreadable records by name.
func (s *Set) DecidesOnUnreadable() bool {
	return slices.ContainsFunc(s.exact[Unreadable], func(i int) bool {
		r := s.Entries[i].GetRule()
		return r.Paused != nil || r.DivertTo != nil
	})
}
