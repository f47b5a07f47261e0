package relay

import (
	"fmt"
	"slices"

	"github.com/fairway/fairway/pkg/config"
	"github.com/fairway/fairway/pkg/doctor"
	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/services/fair-relay/internal/driver"
)

const maxGroups = 100

// groups returns all that read the target.
func (t Target) groups() []string { return slices.Concat(t.ConsumerGroups, t.ShareGroups) }

// checkGroups takes the name of the relay's own group.
func (t Target) checkGroups(faults *config.Faults, own string) {
	groups := t.groups()
	faults.Require(len(groups) > 0, "target.consumerGroups",
		"is needed, or target.shareGroups: the relay can only be fair by keeping pace with its consumers")
	faults.Require(len(groups) <= maxGroups, "target.consumerGroups",
		fmt.Sprintf("may have up to %d groups", maxGroups))
	for _, group := range t.KafkaGoGroups {
		faults.Require(slices.Contains(t.ConsumerGroups, group), "target.kafkaGoGroups",
			fmt.Sprintf("holds %q, which isn't in target.consumerGroups", group))
	}
	for i, group := range groups[:min(len(groups), maxGroups)] {
		key := "target.consumerGroups"
		if i >= len(t.ConsumerGroups) {
			key = "target.shareGroups"
		}
		faults.Require(group != "", key, "holds an empty name")
		faults.Require(group != own, key, "holds source.group; the relay needs a group of its own")
		faults.Require(slices.Index(groups, group) == i, key, fmt.Sprintf("holds %q twice", group))
		backlog := driver.BacklogGroup(group)
		faults.Require(backlog != own && !slices.Contains(groups, backlog), key,
			fmt.Sprintf("holds %q, whose backlog is shown as the lag of group %q; that name is in use", group, backlog))
	}
}

func (c *Config) diagnoseBacklogGroups(client *kafka.Client, report *doctor.Report) {
	for _, group := range c.Target.groups() {
		backlog := driver.BacklogGroup(group)
		if err := client.MayJoinGroup(backlog); err != nil {
			report.Add(doctor.Warning, "lag",
				"autoscalers and lag alerts won't see the backlog of group %q: %v", group, err)
		} else {
			report.Add(doctor.OK, "lag", "behind the relay, group %q has hardly any lag even in a flood; "+
				"point its autoscalers and lag alerts at group %q on topic %q", group, backlog, c.Source.Topic)
		}
	}
}
