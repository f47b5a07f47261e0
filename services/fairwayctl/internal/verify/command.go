// Package verify compares a stream job's results with the true totals of the generator's events.
package verify

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/pkg/wait"
	"github.com/fairway/fairway/services/fairwayctl/internal/steer"
	"github.com/fairway/fairway/services/fairwayctl/internal/truth"
)

// The forms that a job's results can have.
const (
	recordsFormat  = "records"
	csvFormat      = "csv"
	windowedFormat = "windowed"
)

type options struct {
	truth.Options
	job
	resultsFile, resultsTopic, resultsFormat string
	// The fields of a result.
	startField, endField, groupField, countField, sumField string

	skipOpen  truth.Milliseconds // the job's delay
	skipsOpen bool
	wait      time.Duration
	json      bool
}

// Command returns the verify command.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "verify (--file FILE | --topic TOPIC) (--results-file FILE | --results-topic TOPIC)",
		Short: "Compare a stream job's results with the true totals of the generator's events",
		Long: "Lists the windows for which a job's last result isn't the true total, or the keys for which\n" +
			"a join has too few or too many results, and exits 3 if there are any.\n" +
			truth.LoginHelp,
		Example: "  fairwayctl verify --topic orders --results-topic counts --results-format windowed --wait 2m\n" +
			"  fairwayctl verify --topic orders --join payments --within 5m --results-topic paid --delay 30s\n" +
			"  fairwayctl verify --file events.jsonl --by Kind --results-file out.csv --group-field kind " +
			"--count-field n",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.skipsOpen = cmd.Flags().Changed("skip-open")
			if err := o.resolveJob(cmd.Flags().Changed); err != nil {
				return err
			}
			return o.run(cmd)
		},
	}
	o.AddFlags(cmd)
	o.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.resultsFile, "results-file", "", "a `file` of the job's results, or - for standard input")
	flags.StringVar(&o.resultsTopic, "results-topic", "", "a `topic` of them")
	flags.StringVar(&o.resultsFormat, "results-format", "",
		"their `format`: records (JSON, Avro or Protobuf), csv, or "+
			"windowed (Kafka Streams' windowed keys and Long values) (default csv for .csv and .tsv, else records)")
	flags.StringVar(&o.startField, "start-field", "window_start", "the results' `field` with the window's start")
	flags.StringVar(&o.endField, "end-field", "", "the `field` with its end, in place of that")
	flags.StringVar(&o.groupField, "group-field", "", "the `field` with what the job groups by; @key is the record's "+
		"key, and @key.NAME a field of it (default that of --by)")
	flags.StringVar(&o.countField, "count-field", "count", "the `field` with the count; empty to compare only --sum")
	flags.StringVar(&o.sumField, "sum-field", "sum", "the `field` with the total of --sum")
	flags.Var(&o.skipOpen, "skip-open", "leave out the last windows, which a job with this delay hasn't closed")
	flags.DurationVar(&o.wait, "wait", 0, "read the results topic again until it is right, for up to this long")
	flags.BoolVar(&o.json, "json", false, "print the outcome as JSON, with every window that differs")
	cmd.MarkFlagsOneRequired("results-file", "results-topic")
	cmd.MarkFlagsMutuallyExclusive("results-file", "results-topic")
	cmd.MarkFlagsMutuallyExclusive("results-file", "wait")
	cmd.MarkFlagsMutuallyExclusive("start-field", "end-field")
	return cmd
}

// resolve fills in the defaults that depend on other flags, and refuses what can't work.
func (o *options) resolve() error {
	o.resultsFormat = strings.ToLower(o.resultsFormat)
	if o.resultsFormat == "" {
		o.resultsFormat = recordsFormat
		if extension := strings.ToLower(filepath.Ext(o.resultsFile)); extension == ".csv" || extension == ".tsv" {
			o.resultsFormat = csvFormat
		}
	}
	if o.groupField == "" {
		o.groupField = o.By
	}
	if o.Sum == "" {
		o.sumField = ""
	}
	if o.isJoin() { // each result is one pair, and has no window
		o.startField, o.endField, o.countField = "", "", ""
	}
	switch {
	case o.isJoin() && o.resultsFormat == windowedFormat:
		return errors.New("a join's results have no windowed keys, so leave out --results-format")
	case o.sessionGap > 0 && o.endField != "":
		return errors.New("a session is known by its start, so use --start-field")
	case !slices.Contains([]string{recordsFormat, csvFormat, windowedFormat}, o.resultsFormat):
		return errors.New("--results-format must be records, csv or windowed")
	case o.resultsFormat == csvFormat && o.resultsFile == "":
		return errors.New("--results-format csv needs --results-file")
	case o.resultsFormat == windowedFormat && (o.resultsTopic == "" || o.Sum != "" || o.countField == ""):
		return errors.New("--results-format windowed needs --results-topic, and has only a count, so no --sum")
	case !o.comparesCounts() && o.sumField == "", o.Sum != "" && o.sumField == "":
		return errors.New("there is nothing to compare: name a --count-field, or --sum and a --sum-field")
	case o.File == "-" && o.resultsFile == "-":
		return errors.New("only one of --file and --results-file can be standard input")
	default:
		return nil
	}
}

// fields names those of a result. The ones that aren't wanted are empty.
func (o *options) fields() []string {
	return []string{o.startField, o.endField, o.groupField, o.countField, o.sumField, o.partnerField}
}

func (o *options) comparesCounts() bool { return o.countField != "" || o.isJoin() }

func (o *options) run(cmd *cobra.Command) error {
	if err := o.resolve(); err != nil {
		return err
	}
	ctx := cmd.Context()
	connection, err := o.Connect(ctx)
	if err != nil {
		return err
	}
	defer connection.Close()
	expect, warning, err := o.readEvents(ctx, connection, cmd.InOrStdin())
	if err != nil {
		return err
	}
	expected := expect(o.Job)

	var result *outcome
	for deadline := time.Now().Add(o.wait); ; {
		results, err := o.readResults(ctx, connection, cmd.InOrStdin(), len(expected.Windows))
		mayWait := time.Now().Before(deadline)
		if err != nil && (!mayWait || !kafka.IsRetriable(err)) { // the job may have yet to create its topic
			return err
		}
		if err == nil {
			if result = o.compare(expected, results); result.Windows == 0 && len(expected.Windows) == 0 {
				return errors.New("no two events pair up; are --by, --join-by and --within the job's?")
			} else if result.Windows == 0 {
				return errors.New("that leaves no window to compare: all are still open, or have records that " +
					"are later than --delay; generate events over a longer time")
			}
			if result.Passed {
				break
			} else if !mayWait {
				result.Hint = strings.TrimSpace(warning + "\n" + o.hint(expect, expected, results, result))
				break
			}
		}
		if !wait.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
	}

	if err := o.show(cmd.OutOrStdout(), result); err != nil || result.Passed {
		return err
	}
	return service.ExitError{Code: steer.ExitTrouble, Err: errors.New("the job's results are wrong")}
}
