package doctor

import (
	"fmt"
	"strings"
)

// QuickCommits is how each common client is told to commit soon. The relay sees a consumer only through its commits,
// so the sooner they come, the less it has to release unseen.
var QuickCommits = []struct{ Client, Setting string }{
	{"Java, librdkafka", "auto.commit.interval.ms=100"},
	{"Java, KIP-848", "with group.protocol=consumer, commitSync after each poll"},
	{"Spring, kafkajs", "nothing: they commit after each batch"},
	{"franz-go", "kgo.AutoCommitInterval(100 * time.Millisecond)"},
	{"sarama", "Consumer.Offsets.AutoCommit.Interval = 100 * time.Millisecond"},
	{"Kafka Streams", "commit.interval.ms=100"},
	{"Connect", "offset.flush.interval.ms=100"},
}

// ListQuickCommits returns QuickCommits as indented lines.
func ListQuickCommits() string {
	var lines []string
	for _, c := range QuickCommits {
		lines = append(lines, fmt.Sprintf("  %-18s%s", c.Client, c.Setting))
	}
	return strings.Join(lines, "\n")
}
