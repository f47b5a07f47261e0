package history

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/fairway/fairway/pkg/stream"
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	"github.com/fairway/fairway/services/fair-relay/internal/rules"
)

// ruleChanges returns an event for each live rule that differs. Every replica sees them all, and gives them the same
// words, so the history has them as long as any replica does.
func ruleChanges(now time.Time, before, after *rules.Set) (changes []*relayv1.HistoryEvent) {
	note := func(at *timestamppb.Timestamp, format string, args ...any) {
		changes = append(changes,
			&relayv1.HistoryEvent{At: at, Kind: relayv1.EventKind_EVENT_KIND_RULE, Text: fmt.Sprintf(format, args...)})
	}
	old, current := liveRules(before), liveRules(after)
	for _, key := range slices.Sorted(maps.Keys(current)) {
		if e := current[key]; !proto.Equal(e.GetRule(), old[key].GetRule()) {
			span := ""
			if end := e.GetRule().GetExpiresAt(); end != nil { // which was rounded up to a whole second
				span = fmt.Sprint(" for ", end.AsTime().Sub(e.GetChangedAt().AsTime()).Truncate(time.Second))
			}
			note(e.GetChangedAt(), "%s got %s%s, by %s",
				rules.Describe(e.GetRule()), rules.Summarize(e.GetRule()), span, e.GetChangedBy())
		}
	}
	for _, key := range slices.Sorted(maps.Keys(old)) {
		switch rule := old[key].GetRule(); {
		case current[key] != nil:
		case rules.HasExpired(rule, now):
			note(rule.GetExpiresAt(), "the time was up for %s of %s", rules.Summarize(rule), rules.Describe(rule))
		default:
			note(timestamppb.New(now), "%s no longer has %s", rules.Describe(rule), rules.Summarize(rule))
		}
	}
	return changes
}

func liveRules(set *rules.Set) map[string]*relayv1.RuleEntry {
	byKey := map[string]*relayv1.RuleEntry{}
	for _, e := range set.Entries {
		if e.GetOrigin() == rules.Live {
			byKey[rules.Key(e.GetRule())] = e
		}
	}
	return byKey
}

// takeover returns nil unless a replica has partitions that it hadn't before.
func takeover(now time.Time, address string, before, after map[stream.Partition]bool) *relayv1.HistoryEvent {
	var taken []stream.Partition
	for p := range after {
		if _, had := before[p]; !had {
			taken = append(taken, p)
		}
	}
	if taken == nil {
		return nil
	}
	slices.SortFunc(taken, stream.Partition.Compare)
	topics := slices.CompactFunc(slices.Clone(taken), func(a, b stream.Partition) bool { return a.Topic == b.Topic })
	of := topics[0].Topic
	if len(topics) > 1 {
		of = fmt.Sprint(len(topics), " topics")
	}
	return &relayv1.HistoryEvent{
		At: timestamppb.New(now), Kind: relayv1.EventKind_EVENT_KIND_TAKEOVER,
		Text: fmt.Sprintf("the replica at %s took over %s of %s",
			address, english.Plural(len(taken), "partition", ""), of),
	}
}

// events keeps the newest of those that it is given, and each of them once. The zero value is usable.
type events struct {
	kept    []*relayv1.HistoryEvent
	dropped int
}

func (all *events) add(more ...*relayv1.HistoryEvent) {
	const apart = 2 * time.Second // the replicas' clocks, and their reads of the control topic
	for _, event := range more {
		isSame := func(other *relayv1.HistoryEvent) bool {
			return other.GetText() == event.GetText() &&
				other.GetAt().AsTime().Sub(event.GetAt().AsTime()).Abs() < apart
		}
		if !slices.ContainsFunc(all.kept, isSame) {
			all.kept = append(all.kept, event)
		}
	}
	if len(all.kept) > 4*listed {
		all.finish()
	}
}

func (all *events) finish() []*relayv1.HistoryEvent {
	slices.SortStableFunc(all.kept, func(a, b *relayv1.HistoryEvent) int {
		return a.GetAt().AsTime().Compare(b.GetAt().AsTime())
	})
	old := max(len(all.kept)-listed, 0)
	all.kept, all.dropped = slices.Delete(all.kept, 0, old), all.dropped+old
	return all.kept
}
