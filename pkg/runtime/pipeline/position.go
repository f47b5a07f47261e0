package pipeline

import (
	"strconv"
	"strings"

	"github.com/fairway/fairway/pkg/kafka"
)

// The group's offset is the first that isn't settled, which is what lag tools should show. But a service may hold
// records on purpose, as the sampler does for a window. A relay upstream would take those for a queue, and release
// so few that the service could never catch up. So the offset's metadata can say how far the service has read.
const readMetadata = ownMetadata + " read="

// A groupPosition is what a partition has last committed to its group: the low-water mark, and how far it has read.
type groupPosition struct{ low, read int64 }

// PublishRead tells a relay upstream that the service has taken in every record below an offset, and is ready for
// more. It can be called from any goroutine.
func (o *Owner) PublishRead(offset int64) {
	o.publish(groupPosition{read: offset})
	o.assignment.claim.Hurry()
}

// publish raises the parts of the position that are set.
func (o *Owner) publish(m groupPosition) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.position = groupPosition{low: max(o.position.low, m.low), read: max(o.position.read, m.read)}
	commit := kafka.Commit{Offset: o.position.low, Metadata: ownMetadata}
	if o.position.read > o.position.low {
		commit.Metadata = readMetadata + strconv.FormatInt(o.position.read, 10)
	}
	o.assignment.claim.Publish(commit)
}

func isOwn(commit kafka.Commit) bool {
	return commit.Metadata == ownMetadata || strings.HasPrefix(commit.Metadata, readMetadata)
}

// ReadPosition returns how far a consumer has read: its committed offset, unless it is a pipeline that says more.
func ReadPosition(commit kafka.Commit) int64 {
	text, found := strings.CutPrefix(commit.Metadata, readMetadata)
	if read, err := strconv.ParseInt(text, 10, 64); found && err == nil {
		return max(read, commit.Offset)
	}
	return commit.Offset
}
