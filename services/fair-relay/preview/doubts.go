package preview

import (
	"fmt"
	"slices"
)

// doubts lists what the result may be wrong about.
func (r *replay) doubts(result *Result, o *Options) []string {
	doubts := []string{}
	add := func(applies bool, format string, args ...any) {
		if applies {
			doubts = append(doubts, fmt.Sprintf(format, args...))
		}
	}
	var seen, guessed, unfinished int64
	for _, t := range result.Tenants {
		if t.Seen != nil {
			seen += t.Seen.Count
		}
		if !t.JobMeasured {
			guessed += t.Records
		}
		if t.Relay != nil {
			unfinished += max(t.Relay.Unfinished, t.Quick.Unfinished)
		}
	}
	percent := func(records int64) int64 { return 100 * records / max(r.records, 1) }
	const fewSeconds, notablePercent = 20, 5
	predicts, measured := r.origin != Unknown, r.origin == Measured

	add(predicts, "The relay's waits come from its real scheduler and a model of the consumers, with quick brokers "+
		"and CPU to spare. About one figure in six is off by more than 30%%, either way.")
	add(!predicts, "The consumers' speed is unknown, so nothing is predicted, and each wait runs until the commit.")
	add(!predicts && o.Since > 0, "The history wasn't replayed: that needs --job-time.")
	add(r.origin == Given, "Every job is taken to cost about the same. Tenants whose jobs differ would wait otherwise.")
	add(measured && r.busy < fewSeconds, "The speed was measured on only %s of work. A longer watch would be surer.",
		FormatSeconds(r.busy))
	add(measured && percent(guessed) >= notablePercent,
		"%d%% of the records are of tenants whose own jobs couldn't be timed. They are given the usual cost.",
		percent(guessed))
	add(measured && slices.ContainsFunc(r.floods.all, func(f flood) bool { return !f.seen }),
		"Of some floods no job was committed during the watch. They may cost much more or less than is assumed.")
	add(predicts && percent(r.records-seen) >= notablePercent,
		"%d%% of the records weren't committed during the watch, so today's waits are from a model for those.",
		percent(r.records-seen))
	add(predicts && o.Since > 0,
		"The consumers are taken to have been as many and as fast all the time as they are now.")
	add(predicts && o.Since > 0 && r.first-r.timeline.from > (r.to-r.timeline.from)/10,
		"The topic has no records from the first %s of the period.", FormatSeconds(r.first-r.timeline.from))
	add(predicts && r.looks > 0 && r.oldest < r.timeline.from && !r.displaced,
		"Records that were already waiting when the period began are left out.")
	add(unfinished > 0,
		"%d records would still wait an hour after the period. Their waits are lower limits.", unfinished)

	found := o.CommitInterval == 0
	add(found && len(r.commits) < 2, "Too few commits were seen, so they are taken to come every 5 s. "+
		"--commit-interval says otherwise.")
	add(found && r.neverIdle && r.interval > quickEnough, "The consumers never caught up, so long polls may hide "+
		"a commit interval under %s. --commit-interval says what it is.", FormatSeconds(r.interval))
	add(seen > 0 && predicts && r.interval > 1,
		"Commits come only every %s, and real waits are no more exact than that.", FormatSeconds(r.interval))
	add(r.memberless && o.Consumers == 0,
		"The group has no members, so it is taken for one consumer. --consumers says otherwise.")
	add(r.rebalanced, "The group rebalanced during the watch, and the preview goes by its first assignment.")
	add(r.rewound, "The group's offsets went back during the watch, and what it read again is left out.")
	add(r.readsOthers, "The consumers read other topics too, and their time there counts as this one's jobs.")
	add(percent(r.misdated) >= notablePercent, "%d%% of the timestamps can't be times of writing. "+
		"That is corrected during the watch, but not before it.", percent(r.misdated))
	add(slices.ContainsFunc(r.tenants, func(t *tenant) bool { return t.shared }),
		"There are over %d producers, and the later ones are put together.", maxProducers)
	return doubts
}
