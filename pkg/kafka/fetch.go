package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/fairway/fairway/pkg/kafka/transport"
	"github.com/fairway/fairway/pkg/recordbatch"
	"github.com/fairway/fairway/pkg/stream"
)

var (
	// ErrOutOfRange means that the partition doesn't hold the offset that was asked for.
	ErrOutOfRange = kerr.OffsetOutOfRange
	// ErrRecreated means that the topic of that name is no longer the same topic.
	ErrRecreated = errors.New("was deleted and created again")
)

// A Position is where a fetch starts on one partition.
type Position struct {
	Topic  Topic
	Index  int32
	Offset int64
}

// Partition is the one that the position is in.
func (p Position) Partition() stream.Partition {
	return stream.Partition{Topic: p.Topic.Name, Index: p.Index}
}

// A FetchRequest asks one broker for records of many partitions.
type FetchRequest struct {
	// From is in the order that the broker fills its answer. The first that has records gets a batch, however large.
	From []Position
	// Wait is how long the broker waits if there is nothing.
	Wait                     time.Duration
	MaxBytes, PartitionBytes int
	// Uncommitted asks for markers, and for open and aborted transactions, too.
	Uncommitted bool
	// Nearest lets a follower in kafka.rack answer. The address must then come from Client.Nearest.
	Nearest bool
	// Memory, if set, spares the garbage collector. The Client must then make one fetch at a time from the broker.
	Memory *AnswerMemory
	// Reserve, if set beside it, is told the answer's size before it is read, and may wait for memory.
	Reserve func(bytes int) error
}

// Fetched is a stretch of one partition, not yet decoded.
type Fetched struct {
	buffer *[]byte // that the batches are in, if it is to be used again

	// Span is the offsets that were passed. Those without a record hold a transaction marker,
	// an aborted record, or one that compaction has removed.
	stream.Span
	// Batches leaves out markers and aborted transactions, unless they were asked for. The first may begin before From.
	Batches []recordbatch.Batch
	Bytes   int   // of memory that the batches take
	Stable  int64 // read_committed sees nothing from here on until an open transaction ends
	End     int64
	// LeaderEpoch is the one in which all of the span was written, unless that is empty.
	LeaderEpoch int32
	Err         error
}

// Split takes batches off the front and decompresses them, until they have maxBytes or there are no more.
// The part's Bytes is the memory that decompressing took.
func (f *Fetched) Split(maxBytes int) (part Fetched, err error) {
	part = Fetched{Span: f.Span, Stable: f.Stable, End: f.End, LeaderEpoch: f.LeaderEpoch}
	for size := 0; size < maxBytes && len(f.Batches) > 0; f.Batches = f.Batches[1:] {
		batch := f.Batches[0]
		if batch.IsCompressed() {
			if err := batch.Decompress(); err != nil && len(part.Batches) == 0 {
				return Fetched{}, err
			} else if err != nil {
				break // what comes before it is still delivered
			}
			part.Bytes += batch.Size()
		}
		size += batch.Size()
		part.Batches = append(part.Batches, batch)
	}
	if len(f.Batches) > 0 {
		part.To = f.Batches[0].First
	}
	f.From = part.To
	return part, nil
}

// FetchFrom makes one request to a broker, and returns an answer for each position.
// It also returns how long the broker has told us to wait because of a quota. The next call to it waits that out.
func (c *Client) FetchFrom(address string, req FetchRequest) (answers []Fetched, throttled time.Duration) {
	return c.fetch(c.own, address, req)
}

func (c *Client) fetch(
	via *transport.Lane, address string, req FetchRequest,
) (answers []Fetched, throttled time.Duration) {
	answers = make([]Fetched, len(req.From))
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(req.Wait.Milliseconds()), 1, int32(req.MaxBytes)
	request.IsolationLevel = readCommitted
	if req.Uncommitted {
		request.IsolationLevel = readUncommitted
	}
	if req.Nearest {
		request.Rack = c.cluster.rackToName()
	}
	ofFollower := make([]bool, len(req.From))
	asked := make(map[stream.Partition]*Fetched, len(req.From))
	looked := lookups{}
	for i, from := range req.From {
		l, err := c.leaderIn(from.Topic, from.Index, looked)
		replica := l.address
		if req.Nearest {
			replica = c.cluster.routes.replicaToRead(from.Partition(), l)
		}
		if err == nil && replica != address {
			err = kerr.NotLeaderForPartition
		}
		ofFollower[i] = err == nil && replica != l.address
		answers[i] = Fetched{Span: stream.Span{From: from.Offset, To: from.Offset}, Stable: -1, End: -1, Err: err}
		if err != nil {
			continue
		}
		if n := len(request.Topics); n == 0 || request.Topics[n-1].Topic != from.Topic.Name {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: from.Topic.Name})
		}
		topic := &request.Topics[len(request.Topics)-1]
		// kmsg sends any tagged field that lacks its default, and Kafka hangs up on those of later versions.
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.CurrentLeaderEpoch = from.Index, l.epoch
		wanted.FetchOffset, wanted.PartitionMaxBytes = from.Offset, int32(req.PartitionBytes)
		topic.Partitions = append(topic.Partitions, wanted)
		asked[from.Partition()] = &answers[i]
	}

	var err error
	if len(asked) > 0 {
		if len(asked) < len(req.From) {
			request.MaxWaitMillis = 0 // the errors are news enough
		}
		var responses []kmsg.Response
		var place answerPlace
		x := transport.Exchange{Requests: []kmsg.Request{request}, Reserve: place.reserver(req)}
		if responses, err = c.exchange(via, address, x); err == nil {
			throttled = transport.Throttle(responses[0])
			err = c.readFetch(responses[0].(*kmsg.FetchResponse), asked, &place, req.Uncommitted)
			if place.lent != nil {
				req.Memory.buffer = place.lent
			}
		}
	}
	for i, from := range req.From {
		cause := cmp.Or(answers[i].Err, err)
		if cause != nil && ofFollower[i] {
			c.cluster.routes.unfollow(from.Partition())
			cause = errOtherReplica
		}
		if cause != nil {
			answers[i].Err = from.Explain(cause)
		}
	}
	return answers, throttled
}

// Explain says where an error in reading was met.
func (p Position) Explain(err error) error {
	doing := fmt.Sprintf("reading topic %q at offset %d", p.Topic.Name, p.Offset)
	return access{operation: "Read", topic: p.Topic.Name}.explain(doing, err)
}

// readFetch fills in the answers. A broker that is throttling us leaves every partition out.
func (c *Client) readFetch(
	response *kmsg.FetchResponse, asked map[stream.Partition]*Fetched, place *answerPlace, uncommitted bool,
) error {
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			const perPartition = 64
			place.bytes += perPartition + len(topic.Partitions[i].RecordBatches)
		}
	}
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			block := &topic.Partitions[i]
			p := stream.Partition{Topic: topic.Topic, Index: block.Partition}
			f := asked[p]
			if f == nil {
				continue
			}
			f.Err = c.partitionError(p, block.ErrorCode, nil)
			switch {
			case f.Err != nil:
			case block.PreferredReadReplica >= 0:
				c.cluster.routes.follow(p, block.PreferredReadReplica)
				f.Err = errOtherReplica
			default:
				f.Stable, f.End = block.LastStableOffset, block.HighWatermark
				f.Err = f.fill(block, place, uncommitted)
			}
		}
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

func (f *Fetched) fill(block *kmsg.FetchResponseTopicPartition, place *answerPlace, uncommitted bool) error {
	if len(block.RecordBatches) == 0 {
		return nil
	}
	data, aborts := f.keep(block.RecordBatches, place), newAborts(block.AbortedTransactions)
	for {
		batch, rest, whole, err := recordbatch.Cut(data)
		if err != nil && f.Len() == 0 { // else what comes before it is delivered first
			return err
		}
		if !whole || f.Len() > 0 && batch.LeaderEpoch != f.LeaderEpoch {
			break
		}
		data, f.To, f.LeaderEpoch = rest, max(f.To, batch.Last+1), batch.LeaderEpoch
		if (uncommitted || !aborts.hide(&batch)) && batch.Len() > 0 && batch.Last >= f.From {
			f.Batches = append(f.Batches, batch)
		}
	}
	if len(f.Batches) > 0 {
		f.Bytes = len(block.RecordBatches) + cap(f.Batches)*int(unsafe.Sizeof(recordbatch.Batch{}))
	}
	return nil
}

// aborts follows which producers are inside an aborted transaction as a fetch's batches go by.
type aborts struct {
	ahead []kmsg.FetchResponseTopicPartitionAbortedTransaction
	open  map[int64]bool
}

func newAborts(list []kmsg.FetchResponseTopicPartitionAbortedTransaction) aborts {
	slices.SortFunc(list, func(a, b kmsg.FetchResponseTopicPartitionAbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	return aborts{ahead: list, open: map[int64]bool{}}
}

// hide reports whether a batch is a marker or was aborted.
func (a *aborts) hide(batch *recordbatch.Batch) bool {
	for len(a.ahead) > 0 && a.ahead[0].FirstOffset <= batch.Last {
		a.open[a.ahead[0].ProducerID] = true
		a.ahead = a.ahead[1:]
	}
	if batch.IsControl() {
		if a.open[batch.ProducerID] && batch.Marker() == recordbatch.Abort {
			delete(a.open, batch.ProducerID)
		}
		return true
	}
	return batch.IsTransactional() && a.open[batch.ProducerID]
}
