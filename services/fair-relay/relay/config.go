package relay

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fairway/fairway/pkg/config"
	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/recordbatch"
	"github.com/fairway/fairway/pkg/registry"
	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/services/fair-relay/internal/control"
	"github.com/fairway/fairway/services/fair-relay/internal/core"
	"github.com/fairway/fairway/services/fair-relay/internal/driver"
	"github.com/fairway/fairway/services/fair-relay/internal/history"
	"github.com/fairway/fairway/services/fair-relay/internal/rules"
	"github.com/fairway/fairway/services/fair-relay/internal/snapshot"
	"github.com/fairway/fairway/services/fair-relay/internal/spool"
)

// Config is the relay's settings.
type Config struct {
	Kafka     kafka.Config    `key:"kafka"`
	Source    Source          `key:"source"`
	Target    Target          `key:"target"`
	Producer  extract.Field   `key:"producer"`
	Pipelines []Pipeline      `key:"pipelines" doc:"Further [topics](topics.md), each with a target, groups or a place for the name of its own."`
	Registry  registry.Config `key:"registry"`
	Scheduler Scheduler       `key:"scheduler"`
	Rules     []rules.Config  `key:"rules" doc:"Settings for some producers. [Steering](steering.md#rules) says how they combine."`
	Spool     Spool           `key:"spool"`
	S3        snapshot.Config `key:"s3"`
	HTTP      service.HTTP    `key:"http"`
	Admin     Admin           `key:"admin"`
	Metrics   Metrics         `key:"metrics"`
	Log       service.Log     `key:"log"`
}

// Target is the topics that the relay writes, and how they are paced.
type Target struct {
	Topic       string `key:"topic" doc:"Where the consumers read the records of source.topic. If unset, that with .fair added. It is created if it doesn't exist."`
	Previous    string `key:"previousTopic" doc:"To change that target, name the old one here. What the consumers haven't read of it isn't lost."`
	Compression string `key:"compression" doc:"none, zstd, lz4, snappy or gzip. A record that is too large is compressed whatever this says."`

	ConsumerGroups []string      `key:"consumerGroups" doc:"The consumer groups and Kafka Streams applications that read the targets. This or shareGroups is needed. The relay keeps pace with the slowest that is [present](topics.md#several-groups)."`
	ShareGroups    []string      `key:"shareGroups" doc:"The [share groups](operations.md#share-groups) that read them."`
	KafkaGoGroups  []string      `key:"kafkaGoGroups" doc:"Those of consumerGroups that use kafka-go, and [skip transaction markers](consumers.md#kafka-go) themselves. Any other group on kafka-go is refused."`
	KeptTopics     []string      `key:"keptTopics" doc:"Topics that are [named after the source or the target](consumers.md#names-made-from-the-topics), and that the consumers go on reading when they move. A first start and leaving don't wait for these."`
	QueueDelay     time.Duration `key:"queueDelay" doc:"How much work to keep waiting for each consumer. Less is fairer; too little leaves it idle. For a consumer group, it is raised to the time that a transaction takes. If unset, it follows how often and how steadily the consumer commits."`
	MaxWindow      int           `key:"maxWindow" doc:"How far a group member's uncommitted records may grow while it doesn't commit. It must exceed the batch that a consumer commits after."`
	MaxLag         int           `key:"maxLag" doc:"A fixed limit on each partition's uncommitted records, in place of pacing. It is too low or too high for a group that commits seldom."`
	OffsetHeader   string        `key:"offsetHeader" doc:"If set, each released record gets a header of this name, with its offset in the source."`
	WaitHeader     string        `key:"waitHeader" doc:"The same for the milliseconds that it has waited in the relay."`
	AllowCompacted bool          `key:"allowCompacted" doc:"Accept compacted topics though scheduler.keyOrder is off. If two producers write one key, the older value may then win."`
}

func (t Target) headers() driver.Headers {
	return driver.Headers{Offset: t.OffsetHeader, Wait: t.WaitHeader}
}

// Scheduler says how producers take turns.
type Scheduler struct {
	Share           string        `key:"share" doc:"What backlogged producers get equal amounts of: the consumer's time, records or bytes. If unset, time, or bytes if pageBytes is set."`
	CostHeader      string        `key:"costHeader" doc:"A header in which records declare the consumer's time that they take, as milliseconds or a duration such as 250ms. Without one, and without a rule, it is learned."`
	NotBeforeHeader string        `key:"notBeforeHeader" doc:"A header with the time before which a record [isn't released](time.md#delays). Spring's own back-off header always counts."`
	DeadlineHeader  string        `key:"deadlineHeader" doc:"A header with the time after which a record is [stale](time.md#deadlines). It needs a rule with staleTo or dropStale."`
	PageRecords     int           `key:"pageRecords" doc:"Records in a turn; where costs differ, of the cheapest kind. A turn that is counted in time lasts at least a millisecond. A producer with no more than this waiting may take the quick lane."`
	PageBytes       config.Bytes  `key:"pageBytes" doc:"If set, producers share bytes, and a turn is this much. With share: bytes, it defaults to 16KiB."`
	MaxProducers    int           `key:"maxProducers" doc:"Queues in one replica. Past this, new producers share 256 queues a partition, in order but less fairly."`
	KeyOrder        bool          `key:"keyOrder" doc:"Keep the order of a key's records, also between producers. Turn it off only if keys mean nothing, or nothing to other producers."`
	MaxKeys         int           `key:"maxKeys" doc:"How many different keys may wait in one replica, at up to 16 bytes each. A record that must follow another producer's counts as up to two more. Past this, intake pauses until some have left."`
	MinShare        float64       `key:"minShare" doc:"The share of each priority class that waits behind a higher one."`
	TenantSeparator string        `key:"tenantSeparator" doc:"If set, what comes before this in a producer's name is its tenant, unless a rule says otherwise."`
	HalfLife        time.Duration `key:"halfLife" doc:"If set, producers and tenants that were lately served more than others yield to them. That memory halves in this time."`
}

func (s Scheduler) unit() core.Unit {
	switch {
	case s.Share != "":
		return core.Unit(strings.ToLower(s.Share))
	case s.PageBytes > 0:
		return core.Bytes
	default:
		return core.Time
	}
}

// turnBytes is 0 unless bytes are shared.
func (s Scheduler) turnBytes() int {
	if s.unit() != core.Bytes {
		return 0
	}
	return int(cmp.Or(s.PageBytes, 16<<10))
}

// Admin is the operators' API.
type Admin struct {
	service.Token
	AdvertiseHost string `key:"advertiseHost" doc:"Where other replicas reach this one. If unset, the host of http.listen, or else the machine's name."`
}

// Spool is where the backlog is kept.
type Spool struct {
	Dir      string       `key:"dir" doc:"A folder on a local disk, for this replica alone."`
	MaxBytes config.Bytes `key:"maxBytes" doc:"The limit on its size, 16MiB or more. If unset, four fifths of what the volume has free for it at start."`
}

// Metrics bounds the number of series.
type Metrics struct {
	Producers int `key:"producers" doc:"How many producers, and how many tenants, get series of their own: those with the largest backlogs."`
}

// DefaultConfig returns the settings that a file and the environment start from.
func DefaultConfig() *Config {
	return &Config{
		Kafka:  kafka.Config{ClientID: "fair-relay"},
		Source: Source{Group: "fair-relay"},
		Target: Target{Compression: "none", MaxWindow: 100_000},
		Scheduler: Scheduler{
			PageRecords: 10, MaxProducers: 250_000, KeyOrder: true, MaxKeys: 16_000_000, MinShare: 0.05,
		},
		Spool:   Spool{Dir: "./spool"},
		S3:      snapshot.DefaultConfig(),
		HTTP:    service.HTTP{Listen: "127.0.0.1:9101"},
		Metrics: Metrics{Producers: 10},
		Log:     service.DefaultLog(),
	}
}

// Check implements config.Checker.
func (c *Config) Check(faults *config.Faults) {
	c.Kafka.Check(faults)
	c.Target.check(faults)
	c.Registry.Check(faults)
	c.checkPipelines(faults)
	s := c.Scheduler
	faults.Require(slices.Contains([]core.Unit{core.Time, core.Records, core.Bytes}, s.unit()), "scheduler.share",
		"must be time, records or bytes")
	faults.Require(s.PageBytes == 0 || s.unit() == core.Bytes, "scheduler.pageBytes",
		"is only for scheduler.share: bytes")
	faults.Require(s.PageRecords >= 1 && s.PageRecords <= 10_000, "scheduler.pageRecords", "must be from 1 to 10000")
	faults.Require(s.PageBytes == 0 || s.PageBytes >= 1<<10 && s.PageBytes <= 1<<30, "scheduler.pageBytes",
		"must be from 1KiB to 1GiB")
	faults.Require(s.MaxProducers >= 1, "scheduler.maxProducers", "must be 1 or more")
	faults.Require(s.MaxKeys >= 1, "scheduler.maxKeys", "must be 1 or more")
	faults.Require(s.MinShare >= 0.01 && s.MinShare <= 0.3, "scheduler.minShare", "must be from 0.01 to 0.3")
	faults.Require(s.HalfLife == 0 || s.HalfLife >= time.Second && s.HalfLife <= 24*time.Hour, "scheduler.halfLife",
		"must be from 1s to 24h")
	c.checkRules(faults)
	if c.Admin.IsSet() {
		c.Admin.Check(faults, "admin")
	}
	_, notIP := netip.ParseAddr(c.Admin.AdvertiseHost)
	faults.Require(notIP == nil || !strings.ContainsAny(c.Admin.AdvertiseHost, ":/@ "), "admin.advertiseHost",
		"must be a host's name or address, without a port")
	faults.Require(c.Spool.Dir != "", "spool.dir", "is needed")
	faults.Require(c.Spool.MaxBytes == 0 || c.Spool.MaxBytes >= spool.MinBytes, "spool.maxBytes",
		"must be 16MiB or more")
	c.S3.Check(faults)
	c.HTTP.Check(faults)
	faults.Require(c.Metrics.Producers >= 0 && c.Metrics.Producers <= 1000, "metrics.producers",
		"must be from 0 to 1000")
	c.Log.Check(faults)
}

func (c *Config) checkRules(faults *config.Faults) {
	topics, handlesStale := c.topics(), false
	rules.CheckAll(faults, c.Rules, topics.isOwn)
	for i, r := range c.Rules {
		handlesStale = handlesStale || r.Rule().GetStaleTo() != "" || r.Rule().GetDropStale()
		source, _, _ := strings.Cut(r.Topic, "@")
		faults.Require(source == "" || isPattern(source) || topics.isSource(source), fmt.Sprintf("rules[%d].topic", i),
			"is none of the relay's sources")
	}
	faults.Require(c.Scheduler.DeadlineHeader == "" || handlesStale, "scheduler.deadlineHeader",
		`needs a rule that says where stale records go, such as {pattern: "*", staleTo: TOPIC}`)
}

func (t Target) check(faults *config.Faults) {
	_, known := recordbatch.ParseCodec(t.Compression)
	faults.Require(known, "target.compression", "must be none, zstd, lz4, snappy or gzip")

	faults.Require(t.QueueDelay == 0 || t.QueueDelay >= 50*time.Millisecond && t.QueueDelay <= time.Hour,
		"target.queueDelay", "must be from 50ms to 1h")
	faults.Require(t.MaxWindow >= 8 && t.MaxWindow <= 1e9, "target.maxWindow",
		"must be from 8 to 1000000000")
	tooLong := fmt.Sprintf("may have up to %d bytes", driver.MaxHeaderName)
	faults.Require(len(t.OffsetHeader) <= driver.MaxHeaderName, "target.offsetHeader", tooLong)
	faults.Require(len(t.WaitHeader) <= driver.MaxHeaderName, "target.waitHeader", tooLong)
	distinct := t.WaitHeader == "" || t.WaitHeader != t.OffsetHeader
	faults.Require(distinct, "target.waitHeader", "is target.offsetHeader too")
	faults.Require(t.MaxLag >= 0 && t.MaxLag <= 1e9, "target.maxLag", "must be from 0 to 1000000000")
}

// Common implements service.Program.
func (c *Config) Common() (service.HTTP, service.Log) { return c.HTTP, c.Log }

// Summary implements service.Program. It has the names that ACLs are needed for.
func (c *Config) Summary() string {
	var text strings.Builder
	line := func(what, format string, args ...any) {
		fmt.Fprintf(&text, "  %-19s"+format+"\n", append([]any{what}, args...)...)
	}
	own := c.Source.own()
	for _, s := range c.specs() {
		source := s.source(s.topic)
		line("source", "topic %s, as group %q", s.topic, s.group)
		ledger := source.LedgerTopic()
		if isPattern(s.topic) {
			ledger = source.Family() + "*.ledger"
		}
		line("ledger topic", "%s", ledger)
		line("target", "topic %s, paced to %q", s.targetOf(s.topic), strings.Join(s.groups(), ", "))
		line("producer's name", "%v", s.producer)
	}
	ids, folder := own.Prefix()+".*", own.Prefix()+"/"
	if !c.topics().isSingle() {
		ids, folder = own.Family()+"*", own.Family()+"*/"
	}
	line("transactional ids", "%s", ids)
	line("control topic", "%s", control.TopicName(own))
	line("history topic", "%s", history.TopicName(own))
	if c.S3.Bucket == "" {
		line("snapshots", "none")
	} else {
		line("snapshots", "s3://%s/%s", path.Join(c.S3.Bucket, c.S3.Prefix), folder)
	}
	return text.String()
}
