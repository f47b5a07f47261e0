package history

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
	storagev1 "github.com/fairway/fairway/proto/fairway/storage/v1"
)

// An Answer is made from intervals, which come in about the order of their times. Its memory doesn't grow with them.
type Answer struct {
	name    *string
	from    int64
	moments []moment
	latest  map[uint64]int64 // each replica's last interval
	reached int64

	everyone, own, floods spells
	// unlisted is the longest wait that the name can have had without a row.
	unlisted float64
	events   events
}

// NewAnswer begins one for the intervals that overlap a time, and for a producer or tenant unless name is nil.
func NewAnswer(from, to time.Time, name *string) *Answer {
	from = from.Truncate(Interval)
	intervals := max((to.Sub(from)+Interval-1)/Interval, 0)
	return &Answer{name: name, from: from.Unix(), moments: make([]moment, intervals), latest: map[uint64]int64{}}
}

// Add takes a stored interval.
func (a *Answer) Add(in *storagev1.HistoryInterval) {
	start := in.GetStart()
	place := (start - a.from) / intervalSeconds
	isRepeat := start <= a.latest[in.GetReplica()] // a retry may write it twice
	if isRepeat || start < a.from || place >= int64(len(a.moments)) {
		return
	}
	if a.latest[in.GetReplica()] = start; start > a.reached {
		a.reached = start
		for _, all := range []*spells{&a.everyone, &a.own, &a.floods} {
			all.closeBefore(start)
		}
	}
	var own *storagev1.HistoryRow
	for _, r := range in.GetRows() {
		who := subject{name: r.GetName(), isTenant: r.GetIsTenant()}
		key := spellKey{subject: who, cause: r.GetCause(), by: r.GetBy()}
		if a.everyone.add(key, in, r); r.GetFlooding() {
			a.floods.add(spellKey{subject: who}, in, r)
		}
		if a.name == nil || who.name != *a.name && (r.GetTenant() == "" || r.GetTenant() != *a.name) {
			continue
		}
		if a.own.add(key, in, r); own == nil || who.isTenant {
			own = r
		}
	}
	if own == nil {
		a.unlisted = max(a.unlisted, float64(in.GetUnlistedSeconds()))
	}
	a.moments[place].add(in, own)
	a.events.add(in.GetEvents()...)
	a.events.dropped += int(in.GetUnlistedEvents())
}

// Finish returns it.
func (a *Answer) Finish() *relayv1.GetHistoryResponse {
	perPoint := max((len(a.moments)+maxPoints-1)/maxPoints, 1)
	resp := &relayv1.GetHistoryResponse{
		From: stamp(a.from), To: stamp(a.from + int64(len(a.moments))*intervalSeconds),
		StepSeconds: int32(int64(perPoint) * intervalSeconds), Found: len(a.own.finish()) > 0,
	}
	for moments := range slices.Chunk(a.moments, perPoint) {
		start := a.from + int64(len(resp.GetPoints()))*int64(resp.GetStepSeconds())
		resp.Points = append(resp.Points, pointOf(start, moments))
	}

	shown := &a.everyone
	if resp.GetFound() {
		shown = &a.own
	}
	all := shown.finish()
	slices.SortFunc(all, func(a, b *spell) int {
		return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(b.wait, a.wait), cmp.Compare(b.String(), a.String()),
			cmp.Compare(a.cause, b.cause), cmp.Compare(a.by, b.by))
	})
	for _, s := range all {
		resp.Spells = append(resp.Spells, s.show())
	}
	for _, s := range a.floods.finish() {
		a.events.add(&relayv1.HistoryEvent{
			At: stamp(s.first), Kind: relayv1.EventKind_EVENT_KIND_FLOOD,
			Text: fmt.Sprintf("%v flooded for %v, with up to %s records waiting",
				s.subject, inWords(float64(s.last+intervalSeconds-s.first)), humanize.Comma(s.backlog)),
		})
	}
	resp.Events = a.events.finish()
	resp.MoreSpells, resp.MoreEvents = int64(shown.dropped), int64(a.events.dropped+a.floods.dropped)
	resp.Verdict = a.verdict(all, resp)
	return resp
}

func (a *Answer) verdict(shown []*spell, resp *relayv1.GetHistoryResponse) (text string) {
	if len(a.latest) == 0 {
		return "There are no figures for that time. The history keeps a day, of the times when a replica was running."
	}
	var longest *spell
	for _, s := range shown {
		if longest == nil || s.wait > longest.wait {
			longest = s
		}
	}
	whole := pointOf(0, a.moments)
	switch {
	case resp.GetFound():
		text = fmt.Sprintf("%q waited up to %v, because %s.", *a.name, inWords(longest.wait), longest.reason())
	case a.name != nil && a.unlisted >= Noteworthy:
		text = fmt.Sprintf("%q wasn't among those that waited longest. Too many waited for all to be kept, "+
			"so it may have waited up to %v.", *a.name, inWords(a.unlisted))
	case a.name != nil:
		text = fmt.Sprintf("No producer or tenant called %q waited as long as %ds.", *a.name, Noteworthy)
	case longest == nil:
		text = fmt.Sprintf("The longest wait was %v.", inWords(whole.GetWaitSeconds()))
	default:
		text = fmt.Sprintf("The longest wait under a fair share was %v. Of all, %v waited longest: %v, because %s.",
			inWords(whole.GetUnderShareSeconds()), longest.subject, inWords(longest.wait), longest.reason())
	}
	if unseen := a.unseenSeconds(); unseen > 0 {
		text += fmt.Sprintf(" For up to %v of that time no replica was reading some partition, "+
			"and what its records waited in the source isn't counted.", inWords(unseen))
	}
	return text
}

func (a *Answer) unseenSeconds() (seconds float64) {
	for i := range a.moments {
		if a.moments[i].isIncomplete() {
			seconds += Interval.Seconds()
		}
	}
	return seconds
}

func inWords(seconds float64) string {
	if seconds < 10 {
		return fmt.Sprintf("%.1fs", seconds)
	}
	return (time.Duration(math.Round(min(seconds, 1e9))) * time.Second).String()
}
