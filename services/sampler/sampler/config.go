package sampler

import (
	"fmt"
	"strings"
	"time"

	"github.com/fairway/fairway/pkg/config"
	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/registry"
	"github.com/fairway/fairway/pkg/runtime/pipeline"
	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/services/sampler/internal/category"
	"github.com/fairway/fairway/services/sampler/internal/place"
	"github.com/fairway/fairway/services/sampler/internal/redis"
	"github.com/fairway/fairway/services/sampler/internal/weight"
)

// Config is the sampler's settings.
type Config struct {
	Kafka      kafka.Config    `key:"kafka"`
	Source     Source          `key:"source"`
	Target     pipeline.Target `key:"target"`
	Categories []Category      `key:"categories" doc:"Needed. Independent groups of event types. A record that matches none is kept, at its own weight."`
	Registry   registry.Config `key:"registry"`
	Backlog    Backlog         `key:"backlog"`
	Weight     weight.Config   `key:"weight"`
	Redis      redis.Config    `key:"redis"`
	Limits     Limits          `key:"limits"`
	Ask        Ask             `key:"ask"`
	Admin      service.Token   `key:"admin"`
	HTTP       service.HTTP    `key:"http"`
	Metrics    Metrics         `key:"metrics"`
	Log        service.Log     `key:"log"`
}

// Source is the topic to sample, and what its events are.
type Source struct {
	pipeline.Source
	Format place.Format `key:"format" doc:"otlp: each span or log line of [OpenTelemetry's batches](sampler.md#opentelemetry) is an event. records: each record is one. Unset is like records, but refuses such batches."`
}

// A Category is the settings for one group of event types.
type Category = category.Config

// A TypePart is where a record's type is, or one part of it.
type TypePart = category.TypePart

// Backlog says how old records are judged.
type Backlog struct {
	JudgeBy string        `key:"judgeBy" doc:"recordTime: old records count in the windows of their own times. clock: all records count when they are read, so a backlog is sampled like a burst."`
	After   time.Duration `key:"after" doc:"A record is old at this age; from 5s to 1h."`
	Time    place.Place   `key:"time"`
	MaxRate float64       `key:"maxRate" doc:"Old records to write a second, of all types and replicas together, which slows a catch-up. No limit if unset."`
}

const byRecordTime, byClock = "recordTime", "clock"

func (b Backlog) byClock() bool { return strings.EqualFold(b.JudgeBy, byClock) }

func (b Backlog) check(faults *config.Faults, format place.Format) {
	faults.Require(b.byClock() || strings.EqualFold(b.JudgeBy, byRecordTime), "backlog.judgeBy",
		"must be recordTime or clock")
	faults.Require(b.After >= 5*time.Second && b.After <= time.Hour, "backlog.after", "must be from 5s to 1h")
	if b.Time.IsSet() {
		b.Time.Check(faults, "backlog.time", format)
	}
	faults.Require(b.MaxRate == 0 || b.MaxRate >= 1, "backlog.maxRate", "must be 1 or more, or unset")
	faults.Require(b.MaxRate == 0 || !b.byClock(), "backlog.maxRate",
		"doesn't go with judgeBy: clock, under which the categories' caps limit a backlog")
}

// Limits bound one replica's memory.
type Limits struct {
	Memory config.Bytes `key:"memory" doc:"For the windows and the records that wait in them; 8MiB or more."`
	Types  int          `key:"types" doc:"Types with a window of their own. Past this, new ones share their category's overflow window."`
}

// Ask is the API for decisions on the spot.
type Ask struct {
	Enabled bool `key:"enabled" doc:"Serve the ask API on http.listen. It needs a token. With no source.topic and no target.topic, that is all that the sampler does, and it needs no Kafka."`
	service.Token
}

// Metrics bounds the number of series.
type Metrics struct {
	Types int `key:"types" doc:"How many types get series of their own: the busiest."`
}

// DefaultConfig returns the settings that a file and the environment start from.
func DefaultConfig() *Config {
	return &Config{
		Kafka:   kafka.Config{ClientID: "sampler"},
		Source:  Source{Source: pipeline.Source{Group: "sampler"}},
		Target:  pipeline.Target{Compression: "none"},
		Backlog: Backlog{JudgeBy: byRecordTime, After: 30 * time.Second},
		Redis:   redis.DefaultConfig(),
		Limits:  Limits{Memory: 64 << 20, Types: 10_000},
		HTTP:    service.HTTP{Listen: "127.0.0.1:9102"},
		Metrics: Metrics{Types: 20},
		Log:     service.DefaultLog(),
	}
}

// Check implements config.Checker.
func (c *Config) Check(faults *config.Faults) {
	if !c.asksOnly() {
		c.Kafka.Check(faults)
		c.Source.Check(faults)
		c.Target.Check(faults, c.Source.Source)
	}
	c.Source.Format.Check(faults)
	category.Check(faults, c.Categories, c.Source.Format)
	c.Backlog.check(faults, c.Source.Format)
	c.Weight.Check(faults, c.Source.Format)
	c.Registry.Check(faults)
	if faults.Len() == 0 { // only fields that are sound can be compiled
		schemas := extract.NewSchemas(c.Registry, c.Source.Topic)
		category.Compile(c.Categories, schemas)
		c.parser(schemas)
		schemas.Check(faults)
	}
	c.Redis.Check(faults)
	faults.Require(c.Limits.Memory >= 8<<20, "limits.memory", "must be 8MiB or more")
	faults.Require(c.Limits.Types >= 1 && c.Limits.Types <= 1_000_000, "limits.types", "must be from 1 to 1000000")
	if c.Ask.Enabled {
		c.Ask.Check(faults, "ask")
	}
	if c.Admin.IsSet() {
		c.Admin.Check(faults, "admin")
	}
	c.HTTP.Check(faults)
	faults.Require(c.Metrics.Types >= 0 && c.Metrics.Types <= 1000, "metrics.types", "must be from 0 to 1000")
	c.Log.Check(faults)
}

func (c *Config) asksOnly() bool {
	return c.Ask.Enabled && c.Source.Topic == "" && c.Target.Topic == ""
}

// Common implements service.Program.
func (c *Config) Common() (service.HTTP, service.Log) { return c.HTTP, c.Log }

// MemoryBudget implements service.Bounded. It also covers the records on their way from and to Kafka.
func (c *Config) MemoryBudget() int64 { return 2*int64(c.Limits.Memory) + 200<<20 }

// Summary implements service.Program. It has the names that ACLs are needed for.
func (c *Config) Summary() string {
	var s strings.Builder
	if c.asksOnly() {
		s.WriteString("  source             none: it only answers the ask API\n")
	} else {
		fmt.Fprintf(&s, "%s  target             topic %s\n", c.Source.Summary(), c.Target.Topic)
	}
	if c.Source.Format.IsOTLP() {
		s.WriteString("  events             the spans and log lines in OTLP's batches\n")
	}
	fmt.Fprintf(&s, "  Redis keys         %s:*\n", c.Source.Prefix())
	for _, category := range category.Compile(c.Categories, extract.NewSchemas(c.Registry, c.Source.Topic)) {
		fmt.Fprintf(&s, "  category           %v\n", category)
	}
	return s.String()
}
