// Package initial is the command that writes a relay's first config from what its topics hold.
package initial

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/fairway/fairway/pkg/config"
	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/registry"
	"github.com/fairway/fairway/pkg/survey"
	"github.com/fairway/fairway/pkg/topics"
)

const shownCandidates = 15

type options struct {
	brokers, groups, topics []string
	registry, glue, file    string
	pick                    int
}

// connection takes logins and TLS from the environment, as the relay does.
type connection struct {
	Kafka    kafka.Config    `key:"kafka"`
	Registry registry.Config `key:"registry"`
	flags    *options
}

// Check implements config.Checker.
func (c *connection) Check(faults *config.Faults) {
	c.Kafka.Brokers, c.Registry.URL = c.flags.brokers, cmp.Or(c.flags.registry, c.Registry.URL)
	c.Registry.Glue.Region = cmp.Or(c.flags.glue, c.Registry.Glue.Region)
	c.Kafka.Check(faults)
	c.Registry.Check(faults)
	for i, topic := range c.flags.topics {
		kafka.CheckTopicName(faults, "--topic", topic)
		kafka.CheckTopicName(faults, "--topic, with .fair added for the target", topic+topics.UsualSuffix)
		faults.Require(slices.Index(c.flags.topics, topic) == i, "--topic", fmt.Sprintf("has %q twice", topic))
	}
	faults.Require(len(c.flags.topics) > 0 && len(c.flags.groups) > 0, "--topic", "and --group each need a name")
}

// Command returns the command.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "init --brokers HOST:PORT --topic TOPIC --group GROUP",
		Short: "Write a relay's config from what a topic's records hold",
		Long: "Reads the topic's latest records, lists the places that could name their producers, " +
			"and writes a config\n" +
			"with the likeliest, and an admin token beside it. It changes nothing in Kafka, and replaces no file.\n" +
			"A login and TLS come from the relay's own variables, such as FAIRWAY_KAFKA_SASL_USERNAME.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.brokers, "brokers", nil, "Kafka's `addresses`")
	flags.StringSliceVar(&o.topics, "topic", nil, "the `topics` that the producers write")
	flags.StringSliceVar(&o.groups, "group", nil, "the consumer `groups` that read them")
	flags.StringVar(&o.registry, "registry", "", "a schema registry's `URL`, for Avro or Protobuf")
	flags.StringVar(&o.glue, "glue", "", "or the `region` of an AWS Glue Schema Registry")
	flags.StringVar(&o.file, "config", "fair-relay.yaml", "the `file` to write")
	flags.IntVar(&o.pick, "pick", 0,
		"the `number` of the candidate to use for the first topic, in place of the likeliest")
	for _, name := range []string{"brokers", "topic", "group"} {
		_ = cmd.MarkFlagRequired(name) // the flag exists
	}
	return cmd
}

func (o *options) run(ctx context.Context, out io.Writer) error {
	c := connection{Kafka: kafka.Config{ClientID: "fairwayctl"}, flags: o}
	if err := config.Load("", &c); err != nil {
		return err
	}
	client := kafka.NewCluster(c.Kafka).Client(ctx)
	defer client.Close()
	var sources []source
	for _, name := range o.topics {
		topic, err := client.Topic(name)
		if err != nil {
			return err
		}
		s, schemas := source{topic: name}, extract.NewSchemas(c.Registry, name)
		if len(sources) == 0 {
			s.producer, err = o.choose(ctx, out, client, topic, schemas)
		} else {
			s.producer, err = follow(ctx, out, client, topic, schemas, sources[0].producer)
		}
		if err == nil {
			s.groups, err = o.readers(client, topic)
		}
		if err != nil {
			return err
		}
		sources = append(sources, s)
	}
	return o.write(out, c.Registry, sources)
}

// readers leaves out the groups that have offsets on other topics only, since the relay would wait for them.
func (o *options) readers(client *kafka.Client, topic kafka.Topic) (readers []string, _ error) {
	if len(o.topics) == 1 || len(o.groups) == 1 {
		return o.groups, nil
	}
	for _, group := range o.groups {
		commits, failed := client.CommitsIn(group, topic.All())
		if len(commits) > 0 {
			readers = append(readers, group)
		} else if failed.First() != nil {
			return nil, failed.First()
		}
	}
	if readers == nil {
		return nil, fmt.Errorf("none of the groups has offsets on topic %q, so it isn't known which of them read it; "+
			"leave it out, and add it under pipelines", topic.Name)
	}
	return readers, nil
}

// follow keeps the first topic's place for another, unless that doesn't work there.
func follow(
	ctx context.Context, out io.Writer, client *kafka.Client, topic kafka.Topic, schemas *extract.Schemas,
	first extract.Field,
) (extract.Field, error) {
	records, err := topics.Sample(client, topic)
	if err != nil || len(records) == 0 {
		fmt.Fprintf(out, "\nTopic %s has no records yet, and is taken to be like the first.\n", topic.Name)
		return first, err
	}
	first.Func(schemas) // so that its schemas are loaded too
	found, err := survey.Of(ctx, schemas, records)
	switch same := survey.Try(first, schemas, records); {
	case err != nil:
		return first, err
	case same.Works():
		fmt.Fprintf(out, "\nIn topic %s, the same place names %d of %d.\n", topic.Name, same.Named, same.Records)
		return first, nil
	case len(found.Candidates) == 0 || !found.Candidates[0].Works():
		return first, fmt.Errorf("no place names nearly all records of topic %q with names that repeat; "+
			"run this for that topic alone to see the candidates", topic.Name)
	}
	fmt.Fprintf(out, "\nTopic %s has its names elsewhere, in %s.\n", topic.Name,
		survey.Setting(found.Candidates[0].Field))
	return found.Candidates[0].Field, nil
}

// choose lists a topic's candidates, and returns the one to use.
func (o *options) choose(
	ctx context.Context, out io.Writer, client *kafka.Client, topic kafka.Topic, schemas *extract.Schemas,
) (none extract.Field, _ error) {
	found, err := surveyOf(ctx, client, topic, schemas)
	if err != nil {
		return none, err
	}
	candidates := found.Candidates[:min(len(found.Candidates), shownCandidates)]
	if err := show(out, found, candidates); err != nil {
		return none, err
	}
	producer, err := found.Choose(o.pick)
	if err != nil {
		return none, err
	}
	if !producer.FollowsFromKey() {
		keys, err := survey.KeysOf(ctx, client, topic, producer, schemas)
		if err != nil {
			return none, err
		}
		fmt.Fprintf(out, "\nWith candidate %d, %s.\n", max(o.pick, 1), keys.Summary())
		if keys.AreShared() {
			fmt.Fprintln(out, survey.KeyOrderAdvice)
		}
	}
	return producer, nil
}

func surveyOf(
	ctx context.Context, client *kafka.Client, topic kafka.Topic, schemas *extract.Schemas,
) (survey.Survey, error) {
	records, err := topics.Sample(client, topic)
	if err != nil {
		return survey.Survey{}, err
	}
	if len(records) == 0 {
		return survey.Survey{}, fmt.Errorf("topic %q has no records yet, so there is nothing to go by", topic.Name)
	}
	return survey.Of(ctx, schemas, records)
}

func show(out io.Writer, found survey.Survey, candidates []survey.Candidate) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	about := append([]string{"The " + found.Shape + "."}, found.Notes...)
	fmt.Fprintf(table, "%s\n\n#\tNAMED\tNAMES\tLARGEST\tPRODUCER\n", strings.Join(about, "\n"))
	for i, c := range candidates {
		fmt.Fprintf(table, "%d\t%d of %d\t%d\t%d%% %.30q\t%s\n",
			i+1, c.Named, c.Records, c.Names, 100*c.LargestCount/c.Named, c.Largest, survey.Setting(c.Field))
	}
	return table.Flush()
}
