// Package service is what every Fairway program does around its work:
// flags, config, logging, health, metrics and a clean stop.
package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/fairway/fairway/pkg/config"
	"github.com/fairway/fairway/pkg/disk"
)

// version is set by the linker.
var version string

// Version is the build's version.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

// Env is what a service reports through, and its way to the world.
type Env struct {
	Log     zerolog.Logger
	Metrics *prometheus.Registry
	Health  *Health
	// Mux is served on http.listen, and takes a service's APIs.
	Mux *http.ServeMux
	// Address is where that is, once it is served.
	Address string
	// TLS is how it is served.
	TLS ServerTLS
	// ConfigFile is where the settings came from, if from a file.
	ConfigFile string
	// Dial opens the relay's connections, and Disk holds its files. The simulation replaces them.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	Disk disk.FS
}

// NewEnv returns an Env with an empty registry, not yet ready.
func NewEnv(log zerolog.Logger) Env {
	return Env{
		Log: log, Metrics: prometheus.NewRegistry(), Health: &Health{}, Mux: http.NewServeMux(),
		Dial: new(net.Dialer).DialContext, Disk: disk.Local,
	}
}

// A Program is a service with its settings.
type Program interface {
	config.Checker
	// Common returns the settings that every service has.
	Common() (HTTP, Log)
	// Summary tells a user of --validate what the settings amount to.
	Summary() string
	// Run works until ctx ends, and then returns nil. An error is one that no retry can fix.
	Run(ctx context.Context, env Env) error
}

// Bounded is for a Program that promises a limit on its process's memory.
type Bounded interface {
	MemoryBudget() (bytes int64)
}

// example takes the program's name, which is also that of its example config.
const example = `  %[1]s --config deploy/examples/%[1]s.yaml --validate
  FAIRWAY_KAFKA_BROKERS=kafka-0:9092 %[1]s --config deploy/examples/%[1]s.yaml`

// Command returns the command line of a service. The program holds its defaults.
func Command(name, short string, program Program) *cobra.Command {
	var file string
	var validate bool
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Long: short + "\n\nEvery setting is also an environment variable, FAIRWAY_SECTION_KEY, which " +
			"wins over the file.",
		Example: fmt.Sprintf(example, name),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := config.Load(file, program); err != nil {
				return err
			}
			if validate {
				_, err := fmt.Fprint(cmd.OutOrStdout(), "The config is valid.\n"+program.Summary())
				return err
			}
			return run(cmd, program, file)
		},
	}
	cmd.Flags().StringVar(&file, "config", "", "YAML `file` of settings")
	cmd.Flags().BoolVar(&validate, "validate", false, "check the settings and exit, without connecting to anything")
	return cmd
}

func run(cmd *cobra.Command, program Program, file string) error {
	tuneGC()
	if bounded, is := program.(Bounded); is {
		keepWithin(bounded.MemoryBudget())
	}
	httpSettings, logSettings := program.Common()
	log, err := logSettings.open(cmd.OutOrStdout(), cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	env := NewEnv(log)
	env.ConfigFile = file
	env.Metrics.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name:        "fairway_build_info",
			Help:        "Always 1; the labels name the program and its version.",
			ConstLabels: prometheus.Labels{"service": cmd.Name(), "version": Version()},
		}, func() float64 { return 1 }),
	)
	stop, err := httpSettings.Serve(cmd.Context(), &env)
	if err != nil {
		return err
	}
	defer stop()

	env.Log.Info().Str("version", Version()).Str("http", env.Address).Msg(cmd.Name() + " is starting")
	if err := program.Run(cmd.Context(), env); err != nil {
		return err
	}
	env.Log.Info().Msg(cmd.Name() + " has stopped")
	return nil
}

// Execute runs cmd and returns the process's exit code.
// The first SIGTERM or SIGINT ends the command's context; a second one ends the process.
func Execute(cmd *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	cmd.Version, cmd.SilenceUsage, cmd.SilenceErrors = Version(), true, true
	if err := cmd.ExecuteContext(ctx); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", cmd.Name(), err)
		if exit, is := errors.AsType[ExitError](err); is {
			return exit.Code
		}
		return 1
	}
	return 0
}

// An ExitError is an error with an exit code other than 1.
type ExitError struct {
	Code int
	Err  error
}

func (e ExitError) Error() string { return e.Err.Error() }
func (e ExitError) Unwrap() error { return e.Err }
