package verify

import (
	"fmt"
	"slices"

	"github.com/fairway/fairway/services/fairwayctl/internal/truth"
)

// An outcome is what verify prints. For a join, its windows are keys.
type outcome struct {
	Passed  bool `json:"passed"`
	Windows int  `json:"windows"`
	Skipped int  `json:"skipped"`           // as still open
	Unknown int  `json:"unknown,omitempty"` // sessions that late records may have split
	// The job must count Expected records, may count Optional ones beside them, and must not count Dropped ones.
	Expected    int64        `json:"expectedCount"`
	Optional    int64        `json:"optionalCount,omitempty"`
	Dropped     int64        `json:"droppedCount,omitempty"`
	Got         int64        `json:"count"`
	Differences []difference `json:"differences"`
	Hint        string       `json:"hint,omitempty"`
}

type difference struct {
	Start     int64        `json:"startMs,omitempty"`
	Group     string       `json:"group,omitempty"`
	Unmatched bool         `json:"unmatched,omitempty"`
	Expected  truth.Count  `json:"expected"`
	Optional  int64        `json:"optional,omitempty"`
	Got       *truth.Count `json:"got"` // nil if the job has no result for the window
}

func (o *options) compare(x *truth.Expectation, r *results) *outcome {
	got, out := o.finalResults(x, r), &outcome{Differences: []difference{}}
	judge := func(window truth.Window, want *truth.Expected) {
		count, present := got[window]
		out.Windows, out.Got = out.Windows+1, out.Got+count.Records
		out.Expected, out.Optional = out.Expected+want.Records, out.Optional+want.Optional
		out.Dropped += want.Dropped
		if !present && want.Records == 0 ||
			present && (!o.comparesCounts() || want.Allows(count.Records)) && want.AllowsSum(count.Sum) {
			return
		}
		d := difference{
			Start: window.Start, Group: window.Group, Unmatched: window.Unmatched, Expected: want.Count,
			Optional: want.Optional,
		}
		if present {
			d.Got = new(count)
		}
		out.Differences = append(out.Differences, d)
	}
	for window, want := range x.Windows {
		switch {
		case o.isOpen(x, want):
			out.Skipped++
		case want.Unknown:
			out.Unknown++
		default:
			judge(window, want)
		}
	}
	if out.Windows == 0 && len(x.Windows) > 0 {
		return out
	}
	for window := range got {
		if x.Windows[window] == nil {
			judge(window, &truth.Expected{})
		}
	}
	slices.SortFunc(out.Differences, func(a, b difference) int { return a.window().Compare(b.window()) })
	out.Passed = len(out.Differences) == 0
	return out
}

func (d difference) window() truth.Window {
	return truth.Window{Start: d.Start, Group: d.Group, Unmatched: d.Unmatched}
}

func (o *options) isOpen(x *truth.Expectation, want *truth.Expected) bool {
	return o.skipsOpen && x.IsOpen(want, o.skipOpen)
}

// finalResults returns what the job has for each window that is compared.
func (o *options) finalResults(x *truth.Expectation, r *results) map[truth.Window]truth.Count {
	isPiece := func(truth.Window) bool { return false }
	if o.sessionGap > 0 {
		isPiece = o.sessionPieces(x, r)
	}
	got := make(map[truth.Window]truth.Count, len(r.last))
	for window, last := range r.last {
		if isPiece(window) {
			continue
		}
		if o.By == "" {
			window.Group = ""
		}
		before := got[window]
		got[window] = truth.Count{Records: before.Records + last.Records, Sum: before.Sum + last.Sum}
	}
	return got
}

// sessionPieces tells the results for a part of a session that don't count. A job gives those before a late record
// merges them into the whole, and few formats have a way to take them back.
func (o *options) sessionPieces(x *truth.Expectation, r *results) func(truth.Window) bool {
	starts := map[string][]int64{}
	for window := range x.Windows {
		starts[window.Group] = append(starts[window.Group], window.Start)
	}
	for _, ofGroup := range starts {
		slices.Sort(ofGroup)
	}
	return func(piece truth.Window) bool {
		next, isWhole := slices.BinarySearch(starts[piece.Group], piece.Start)
		if isWhole || next == 0 {
			return false
		}
		whole := truth.Window{Start: starts[piece.Group][next-1], Group: piece.Group}
		want := x.Windows[whole]
		final, merged := r.last[whole]
		return piece.Start < want.End-int64(o.sessionGap) &&
			(want.Unknown || o.isOpen(x, want) || merged && r.last[piece].precedes(final))
	}
}

// hint names the likeliest cause of a failure, if there is one.
func (o *options) hint(expect expectFunc, x *truth.Expectation, r *results, out *outcome) string {
	if len(r.last) == 0 {
		return "The job has no results. If it is still at work, use --wait."
	}
	other := o.Job
	other.CountsDuplicates = !other.CountsDuplicates
	passesOtherwise := x.Duplicates > 0 && o.compare(expect(other), r).Passed
	onlyMissing := !slices.ContainsFunc(out.Differences, func(d difference) bool {
		return d.Got != nil || o.isJoin() && !d.Unmatched
	})
	tooFew := slices.ContainsFunc(out.Differences, func(d difference) bool {
		return d.Got == nil || d.Got.Records < d.Expected.Records
	})
	switch {
	case passesOtherwise && other.CountsDuplicates:
		return "The job counts an event that was sent twice as two. If it is meant to, use --count-duplicates."
	case passesOtherwise:
		return "The job counts each event once, so leave out --count-duplicates."
	case o.Delay != nil && o.compare(expect(truth.Job{CountsDuplicates: o.CountsDuplicates}), r).Passed:
		return "The job drops nothing, so its delay is longer than --delay, or it isn't of that --engine."
	case onlyMissing:
		return "If the job gives a result only when its window closes, use --skip-open. If it is still at " +
			"work, use --wait."
	case tooFew && o.groupField == "" && o.resultsFile != "" && out.Got < out.Expected/2:
		return "If the job has several results for a window, name what it groups by with --group-field."
	case tooFew && o.Delay != nil:
		return "The job lacks more than that --delay explains. If it is still at work, use --wait."
	case tooFew && x.SafeDelay > 0:
		hint := fmt.Sprintf("The job may be dropping late events. Unless it re-keys several partitions, a delay of %s "+
			"keeps them all. If it is still at work, use --wait.", x.SafeDelay)
		if o.sliding == 0 {
			hint += " If it is meant to drop them, give its delay as --delay."
		}
		return hint
	default:
		return ""
	}
}
