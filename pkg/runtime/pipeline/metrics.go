package pipeline

import (
	"math"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/pkg/topics"
)

// A state is what a claimed partition is doing.
type state string

const (
	stateStarting          state = "starting"
	stateWorking           state = "working"
	stateRetrying          state = "retrying"
	stateAwaitingConsumers state = "awaiting_consumers"
	stateStranded          state = "stranded"
	stateLeft              state = "left"
)

var states = []state{stateStarting, stateWorking, stateRetrying, stateAwaitingConsumers, stateStranded, stateLeft}

// Counters are for the whole process, so that they survive a partition's moving away.
type metrics struct {
	recordsIn, bytesIn, recordsOut, bytesOut prometheus.Counter
	lost, restamped, takeovers               prometheus.Counter
	failedTransactions, hangingTransactions  prometheus.Counter
	throttled                                *prometheus.CounterVec
	sourceRetention, targetRetention, broken *prometheus.GaugeVec
	transactions                             prometheus.Histogram

	states, lowByPartition, copiedByPartition                  *prometheus.GaugeVec
	positionByPartition, unreadByPartition, blockedByPartition *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	ofTopic := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, append([]string{"topic"}, labels...))
	}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return ofTopic(name, help, append([]string{"partition"}, labels...)...)
	}
	return &metrics{
		recordsIn:  counter("fairway_records_in_total", "Unsettled records read from the source."),
		bytesIn:    counter("fairway_bytes_in_total", "Bytes of the keys, values and headers read."),
		recordsOut: counter("fairway_records_out_total", "Records committed to the target."),
		bytesOut: counter("fairway_bytes_out_total",
			"Bytes of the keys, values and headers committed to the target."),
		lost: counter("fairway_lost_offsets_total",
			"Records that are gone: deleted or truncated from the source before their release, "+
				"or from the target before it was read. Alert on any."),
		restamped: counter("fairway_restamped_records_total",
			"Records given a new timestamp so that the target takes and keeps them."),
		takeovers: counter("fairway_takeovers_total",
			"Times that a partition was taken, after a rebalance or an error."),
		failedTransactions: counter("fairway_failed_transactions_total",
			"Transactions that were given up, or whose commit got no answer or no marker."),
		hangingTransactions: counter("fairway_hanging_transactions_total",
			"Times that a transaction had to be aborted in a partition because Kafka had dropped its marker there."),
		throttled: with.NewCounterVec(prometheus.CounterOpts{
			Name: "fairway_throttled_seconds_total",
			Help: "Time that brokers have told the service to wait because of a quota, " +
				"after a fetch or a produce request.",
		}, []string{"request"}),
		sourceRetention: ofTopic("fairway_source_retention_seconds",
			"How long the source keeps records; +Inf if there is no limit by age."),
		targetRetention: ofTopic("fairway_target_retention_seconds", "The same for the target."),
		broken: ofTopic("fairway_topic_broken",
			"1 while its source, target or ledger is missing or unsafe to use. The status says why."),
		transactions: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "fairway_transaction_seconds",
			Help:    "Time from a transaction's start until its commit markers show. One carries many partitions.",
			Buckets: prometheus.ExponentialBuckets(0.002, 2, 13),
		}),
		states: gauge("fairway_partition_state",
			"1 for the state that it is in: starting, working, retrying, awaiting_consumers, stranded or left.",
			"state"),
		lowByPartition: gauge("fairway_low_water_mark", "The first source offset that isn't settled."),
		copiedByPartition: gauge("fairway_copied_offset",
			"The offset below which the ledger knows that every unsettled record has been spooled."),
		positionByPartition: gauge("fairway_source_position", "The next source offset to be read."),
		unreadByPartition: gauge("fairway_source_unread_offsets",
			"Offsets between the reader and the source's end, as of the last fetch."),
		blockedByPartition: gauge("fairway_source_open_transaction_seconds",
			"How long another producer's open transaction has hidden the source's later records."),
	}
}

// series are the metrics as one partition sees them.
type series struct {
	*metrics
	topic, partition                       string
	low, copied, position, unread, blocked prometheus.Gauge
}

func (m *metrics) forPartition(topic string, partition int32) *series {
	p := strconv.Itoa(int(partition))
	return &series{
		metrics: m, topic: topic, partition: p,
		low:      m.lowByPartition.WithLabelValues(topic, p),
		copied:   m.copiedByPartition.WithLabelValues(topic, p),
		position: m.positionByPartition.WithLabelValues(topic, p),
		unread:   m.unreadByPartition.WithLabelValues(topic, p),
		blocked:  m.blockedByPartition.WithLabelValues(topic, p),
	}
}

func (s *series) forget() {
	for _, state := range states {
		s.states.DeleteLabelValues(s.topic, s.partition, string(state))
	}
	for _, gauge := range []*prometheus.GaugeVec{
		s.lowByPartition, s.copiedByPartition, s.positionByPartition, s.unreadByPartition, s.blockedByPartition,
	} {
		gauge.DeleteLabelValues(s.topic, s.partition)
	}
}

func (s *series) setState(current state) {
	for _, state := range states {
		value := 0.0
		if state == current {
			value = 1
		}
		s.states.WithLabelValues(s.topic, s.partition, string(state)).Set(value)
	}
}

func (m *metrics) committed(records []stream.Record, restamped []int) {
	bytes := 0
	for i := range records {
		bytes += records[i].Size()
	}
	written, _ := slices.BinarySearch(restamped, len(records))
	m.recordsOut.Add(float64(len(records)))
	m.bytesOut.Add(float64(bytes))
	m.restamped.Add(float64(written))
}

func (m *metrics) setRetention(topic string, set *topics.Set) {
	seconds := func(settings kafka.Settings) float64 {
		if ms := settings.Retention(); ms >= 0 {
			return float64(ms) / 1000
		}
		return math.Inf(1)
	}
	m.sourceRetention.WithLabelValues(topic).Set(seconds(set.SourceSettings))
	m.targetRetention.WithLabelValues(topic).Set(seconds(set.TargetSettings))
}

func (m *metrics) forgetTopic(topic string) {
	for _, gauge := range []*prometheus.GaugeVec{m.sourceRetention, m.targetRetention, m.broken} {
		gauge.DeleteLabelValues(topic)
	}
}

// IsBypassed reports whether the consumers of a partition in some state read the source: before a cutover, or after
// leaving.
func IsBypassed(s string) bool { return state(s) == stateAwaitingConsumers || state(s) == stateLeft }
