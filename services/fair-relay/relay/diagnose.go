package relay

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/fairway/fairway/pkg/doctor"
	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/runtime/pipeline"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/pkg/survey"
	"github.com/fairway/fairway/pkg/topics"
	"github.com/fairway/fairway/services/fair-relay/internal/control"
	"github.com/fairway/fairway/services/fair-relay/internal/driver"
	"github.com/fairway/fairway/services/fair-relay/internal/history"
	"github.com/fairway/fairway/services/fair-relay/internal/rules"
	"github.com/fairway/fairway/services/fair-relay/internal/snapshot"
)

// Diagnose checks everything that the relay needs but its disk. The config must have passed its Check.
func (c *Config) Diagnose(ctx context.Context) (report doctor.Report) {
	selection, cluster := c.Selection()
	client := cluster.Client(ctx)
	defer client.Close()
	all, err := selection.Resolve(client)
	if err != nil {
		report.Add(doctor.Fault, "brokers", "%v; check kafka.brokers, kafka.tls and kafka.sasl", err)
	} else if len(all) == 0 {
		report.Add(doctor.Fault, "source", "no topic matches the patterns")
	}
	report = append(report, c.diagnosePipelines(ctx, client, all)...)
	if model, err := selection.Model(client); err == nil {
		c.diagnoseShared(client, &report, model)
	}

	bucket, err := snapshot.NewBucket(c.S3, prometheus.NewRegistry())
	if bucket == nil && err == nil {
		report.Add(doctor.Warning, "S3", "there are no snapshots, "+
			"so the backlog must fit the disk and the source's retention; set s3.bucket to lift both limits")
	} else {
		if err == nil {
			err = bucket.Check(ctx, c.Source.own().Prefix())
		}
		if err != nil {
			err = fmt.Errorf("%w; check the s3 settings and the bucket's policy", err)
		}
		report.Check("S3", err, "the relay may write, read, list and delete in bucket %q", c.S3.Bucket)
	}
	if !c.Admin.IsSet() {
		report.Add(doctor.Warning, "admin",
			"there is no token, so nobody could pause or limit a producer during an incident; set admin.tokenFile")
	}
	return report
}

// diagnosePipelines has all findings of a lone pipeline. Of several, it has a line for each, and what is amiss.
func (c *Config) diagnosePipelines(ctx context.Context, client *kafka.Client, all []pipeline.Pipeline) doctor.Report {
	const atOnce = 16
	reports, catalog := make([]doctor.Report, len(all)), c.topics()
	var checks errgroup.Group
	checks.SetLimit(atOnce)
	for i, p := range all {
		checks.Go(func() error {
			report, naming := &reports[i], c.naming(catalog, p)
			if source, readable := p.Diagnose(ctx, client, report); readable {
				diagnoseNames(ctx, client, report, source.Topic, naming)
				c.diagnoseKeys(ctx, client, report, p, naming)
			}
			return nil
		})
	}
	_ = checks.Wait() // the reports have the errors
	if len(all) == 1 {
		return reports[0]
	}
	var merged doctor.Report
	for i, report := range reports {
		if !report.Has(doctor.Fault) {
			merged.Add(doctor.OK, "topic", "%s can go to %s", all[i].Name, all[i].Target.Topic)
		}
		for _, f := range report {
			if f.Level != doctor.OK {
				merged.Add(f.Level, f.Subject, "%s: %s", all[i].Name, f.Text)
			}
		}
	}
	return merged
}

// diagnoseShared checks what all pipelines have in common, given the source that new topics are made like.
func (c *Config) diagnoseShared(client *kafka.Client, report *doctor.Report, model topics.Destination) {
	own := c.Source.own()
	topics.DiagnoseTopic(client, report, "control", control.TopicName(own),
		kafka.Topic{Partitions: 1, Replication: model.Topic.Replication}, control.Settings(model),
		func(d topics.Destination) error { return control.CheckSettings(d.Topic.Name, d.Settings) },
		kafka.Read, kafka.Write)
	topics.DiagnoseTopic(client, report, "history", history.TopicName(own),
		kafka.Topic{Partitions: 1, Replication: model.Topic.Replication}, history.Settings(model),
		func(d topics.Destination) error { return history.CheckSettings(d.Topic.Name, d.Settings) },
		kafka.Read, kafka.Write)
	if own.Topic == "" { // else it has been checked with that topic
		topics.DiagnoseTransactionalIDs(client, report, own.Prefix())
	}
	for _, rule := range c.Rules {
		for _, topic := range rules.Destinations(rule.Rule()) {
			topics.DiagnoseTopic(client, report, "diversion", topic, model.Topic, control.DiversionSettings(model),
				func(d topics.Destination) error { return control.CheckDiversion(topic, d.Settings) },
				kafka.Read, kafka.Write)
		}
	}
	if slices.ContainsFunc(c.groups(), func(group string) bool { return !client.IsShareGroup(group) }) {
		report.Add(doctor.OK, "commits", "waits are shortest if the consumers commit quickly, and status says "+
			"when they don't; the settings are\n%s", doctor.ListQuickCommits())
	}
	c.diagnoseBacklogGroups(client, report)
}

func diagnoseNames(
	ctx context.Context, client *kafka.Client, report *doctor.Report, source kafka.Topic, naming driver.Naming,
) {
	schemas := naming.Schemas
	name := naming.Producer.Func(schemas)
	sample, err := topics.Sample(client, source)
	if err = cmp.Or(err, schemas.Load(ctx, sample)); err != nil {
		report.Add(doctor.Fault, "records", "%v", err)
		return
	}
	fix := func() string {
		return "correct the producer setting\n" + survey.Advise(ctx, schemas, sample, naming.Producer)
	}
	topics.DiagnoseRecords(report, sample, func(r *stream.Record) bool { return len(name(r)) > 0 },
		fmt.Sprint("a producer's name in ", naming.Producer), fix)
	schemas.Diagnose(report)

	switch names := survey.Try(naming.Producer, schemas, sample); {
	case names.NeverRepeats():
		report.Add(doctor.Fault, "producers",
			"the latest %d names are %d different ones, so it would be first come, first served; %s",
			names.Named, names.Names, fix())
	case names.LooksEncoded():
		report.Add(doctor.Warning, "producers",
			"rules would have to match names such as %.40q; to use them as people write them, %s",
			names.Largest, fix())
	case names.Named > 0:
		report.Add(doctor.OK, "producers", "%s", names.Summary())
	}
}

func (c *Config) diagnoseKeys(
	ctx context.Context, client *kafka.Client, report *doctor.Report, p pipeline.Pipeline, naming driver.Naming,
) {
	if naming.Producer.FollowsFromKey() {
		return
	}
	switch keys, err := surveyKeys(ctx, client, p, naming); {
	case err != nil:
		report.Add(doctor.Warning, "keys", "it isn't known whether producers share keys: %v", err)
	case !keys.AreShared():
		report.Add(doctor.OK, "keys", "%s", keys.Summary())
	case c.Scheduler.KeyOrder:
		report.Add(doctor.Warning, "keys", "%s\n%s", keys.Summary(), survey.KeyOrderAdvice)
	default:
		report.Add(doctor.OK, "keys", "%s; scheduler.keyOrder is off, so such records may overtake each other",
			keys.Summary())
	}
}

func surveyKeys(
	ctx context.Context, client *kafka.Client, p pipeline.Pipeline, naming driver.Naming,
) (survey.Keys, error) {
	source, err := client.Topic(p.Source.Topic)
	if err != nil {
		return survey.Keys{}, err
	}
	return survey.KeysOf(ctx, client, source, naming.Producer, naming.Schemas)
}
