package transport

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

const (
	address       = "broker:9092"
	timeout, idle = 10 * time.Second, time.Minute
)

// A broker takes Produce up to v7, and Fetch and EndTxn, on a fake clock. It hangs up if answer returns nil.
type broker struct {
	answer       func(kmsg.Request) kmsg.Response
	perMiB       time.Duration // that the network takes for an answer
	opened, open atomic.Int32
}

func onFakeClock(t *testing.T, b *broker, test func(*testing.T, *Lane)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		life, end := context.WithCancel(t.Context())
		test(t, NewLane(life, Settings{Dial: b.dial, Timeout: timeout, Idle: idle, MaxAnswer: 64 << 20}))
		end()
		time.Sleep(time.Hour) // for the broker's own sleeps to end
		assert.Zero(t, b.open.Load(), "connections outlive their lane")
	})
}

func (b *broker) dial(context.Context, string) (net.Conn, error) {
	near, far := net.Pipe()
	b.opened.Add(1)
	b.open.Add(1)
	go func() {
		defer b.open.Add(-1)
		defer far.Close()
		for b.serve(far) {
		}
	}()
	return near, nil
}

func (b *broker) serve(conn net.Conn) bool {
	var size uint32
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return false
	}
	r := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(conn, r.Src); err != nil {
		return false
	}
	request := kmsg.RequestForKey(r.Int16())
	request.SetVersion(r.Int16())
	frame := kbin.AppendInt32(make([]byte, 4), r.Int32())
	r.NullableString()

	var response kmsg.Response = &kmsg.ApiVersionsResponse{ApiKeys: []kmsg.ApiVersionsResponseApiKey{
		{ApiKey: kmsg.Produce.Int16(), MaxVersion: 7}, {ApiKey: kmsg.Fetch.Int16(), MaxVersion: 11},
		{ApiKey: kmsg.EndTxn.Int16(), MaxVersion: 2},
	}}
	if request.Key() != kmsg.ApiVersions.Int16() {
		if request.ReadFrom(r.Src) != nil {
			return false
		}
		if response = b.answer(request); response == nil {
			return false
		}
	}
	response.SetVersion(request.GetVersion())
	frame = response.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	for len(frame) > 0 {
		n, err := conn.Write(frame[:min(len(frame), 1<<20)])
		if frame = frame[n:]; err != nil {
			return false
		}
		if len(frame) > 0 {
			time.Sleep(b.perMiB)
		}
	}
	if response, is := response.(*kmsg.ProduceResponse); is {
		time.Sleep(Throttle(response))
	}
	return true
}

func one(request kmsg.Request) Exchange { return Exchange{Requests: []kmsg.Request{request}} }

func writes(n int) (x Exchange) {
	for i := range n {
		x.Requests = append(x.Requests, &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: int32(i)})
	}
	return x
}

func fetchAnswerOf(bytes int) func(kmsg.Request) kmsg.Response {
	return func(kmsg.Request) kmsg.Response {
		return &kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{
			Partitions: []kmsg.FetchResponseTopicPartition{{RecordBatches: make([]byte, bytes)}},
		}}}
	}
}

func TestWritesArriveInOrderInAVersionThatTheBrokerTakes(t *testing.T) {
	var arrived []int32
	b := &broker{answer: func(request kmsg.Request) kmsg.Response {
		assert.Equal(t, int16(7), request.GetVersion())
		arrived = append(arrived, request.(*kmsg.ProduceRequest).TimeoutMillis)
		return request.ResponseKind()
	}}
	onFakeClock(t, b, func(t *testing.T, lane *Lane) {
		responses, err := lane.Send(t.Context(), address, writes(200))
		require.NoError(t, err)
		assert.Len(t, responses, 200)
		assert.IsIncreasing(t, arrived)
	})
}

func TestARequestWithoutAnAnswerIsNotSentAgain(t *testing.T) {
	var arrived int
	b := &broker{answer: func(request kmsg.Request) kmsg.Response {
		if arrived++; arrived == 2 {
			return nil
		}
		return request.ResponseKind()
	}}
	onFakeClock(t, b, func(t *testing.T, lane *Lane) {
		for _, broken := range []bool{false, true, false} {
			_, err := lane.Send(t.Context(), address, one(&kmsg.EndTxnRequest{}))
			assert.Equal(t, broken, err != nil, err)
			time.Sleep(time.Second)
		}
		assert.Equal(t, 3, arrived)
		assert.Equal(t, int32(2), b.opened.Load())
	})
}

func TestASilentBrokerFailsAllThatWaitsAfterOneTimeout(t *testing.T) {
	b := &broker{answer: func(kmsg.Request) kmsg.Response { time.Sleep(10 * timeout); return nil }}
	onFakeClock(t, b, func(t *testing.T, lane *Lane) {
		began := time.Now()
		_, err := lane.Send(t.Context(), address, writes(5))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.InDelta(t, timeout, time.Since(began), float64(time.Second))
	})
}

func TestAQuotaLongerThanTheTimeoutIsWaitedOut(t *testing.T) {
	b := &broker{answer: func(kmsg.Request) kmsg.Response {
		return &kmsg.ProduceResponse{ThrottleMillis: int32(3 * timeout.Milliseconds())}
	}}
	onFakeClock(t, b, func(t *testing.T, lane *Lane) {
		responses, err := lane.Send(t.Context(), address, writes(5))
		require.NoError(t, err)
		assert.Equal(t, 3*timeout, Throttle(responses[4]))
	})
}

func TestALargeAnswerWaitsForMemoryAndGetsTimeForItsSize(t *testing.T) {
	const size = 30 << 20
	onFakeClock(t, &broker{answer: fetchAnswerOf(size), perMiB: time.Second}, func(t *testing.T, lane *Lane) {
		var reserved []int
		x := one(kmsg.NewPtrFetchRequest())
		x.Reserve = func(bytes int) ([]byte, error) {
			reserved = append(reserved, bytes)
			time.Sleep(3 * timeout)
			return nil, nil
		}
		_, err := lane.Send(t.Context(), address, x)
		require.NoError(t, err)
		require.Len(t, reserved, 1, "the greeting of a new connection takes nothing")
		assert.InDelta(t, size, reserved[0], 1000)

		x.Reserve = func(int) ([]byte, error) { return nil, io.ErrShortBuffer }
		_, err = lane.Send(t.Context(), address, x)
		require.ErrorIs(t, err, io.ErrShortBuffer)
	})
}

func TestAnAnswerIsReadIntoLentMemoryAndItsQuotaIsStillKept(t *testing.T) {
	const size, throttle = 3 << 20, 3 * time.Second
	b := &broker{answer: func(request kmsg.Request) kmsg.Response {
		response := fetchAnswerOf(size)(request).(*kmsg.FetchResponse)
		response.ThrottleMillis = int32(throttle.Milliseconds())
		return response
	}}
	onFakeClock(t, b, func(t *testing.T, lane *Lane) {
		memory, x, began := make([]byte, 2*size), one(kmsg.NewPtrFetchRequest()), time.Now()
		x.Reserve = func(bytes int) ([]byte, error) { return memory[:bytes], nil }
		for range 2 {
			responses, err := lane.Send(t.Context(), address, x)
			require.NoError(t, err)
			records := responses[0].(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches
			require.Len(t, records, size)
			memory[size/2] = 1
			assert.Contains(t, records, byte(1))
		}
		assert.GreaterOrEqual(t, time.Since(began), throttle)
		assert.Equal(t, int32(1), b.opened.Load())
	})
}

type failedLogin struct{}

func (failedLogin) Name() string { return "PLAIN" }

func (failedLogin) Authenticate(context.Context, string) (sasl.Session, []byte, error) {
	time.Sleep(time.Second)
	return nil, nil, os.ErrPermission
}

func TestAllThatWaitsForALoginFailsWithItsCause(t *testing.T) {
	onFakeClock(t, &broker{}, func(t *testing.T, lane *Lane) {
		lane.settings.Login = []sasl.Mechanism{failedLogin{}}
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				_, err := lane.Send(t.Context(), address, one(&kmsg.EndTxnRequest{}))
				assert.ErrorIs(t, err, os.ErrPermission)
			})
		}
		callers.Wait()
	})
}

func TestAnAnswerOverTheLimitIsRefused(t *testing.T) {
	onFakeClock(t, &broker{answer: fetchAnswerOf(65 << 20)}, func(t *testing.T, lane *Lane) {
		_, err := lane.Send(t.Context(), address, one(kmsg.NewPtrFetchRequest()))
		require.EqualError(t, err, "its answer has 65 MiB, and the limit is 64")
	})
}

func TestAConnectionLastsForDaysInUseAndClosesWhenIdle(t *testing.T) {
	b := &broker{answer: fetchAnswerOf(1)}
	onFakeClock(t, b, func(t *testing.T, lane *Lane) {
		for began := time.Now(); time.Since(began) < 48*time.Hour; time.Sleep(idle - time.Second) {
			_, err := lane.Send(t.Context(), address, one(kmsg.NewPtrFetchRequest()))
			require.NoError(t, err)
		}
		assert.Equal(t, int32(1), b.opened.Load())
		time.Sleep(2 * time.Second)
		assert.Zero(t, b.open.Load())
	})
}

func TestARequestThatTheBrokerLacksLeavesTheConnectionOpen(t *testing.T) {
	b := &broker{answer: kmsg.Request.ResponseKind}
	onFakeClock(t, b, func(t *testing.T, lane *Lane) {
		_, err := lane.Send(t.Context(), address, one(kmsg.NewPtrListTransactionsRequest()))
		require.ErrorIs(t, err, kerr.UnsupportedVersion)
		_, err = lane.Send(t.Context(), address, one(&kmsg.EndTxnRequest{}))
		require.NoError(t, err)
		assert.Equal(t, int32(1), b.opened.Load())
	})
}
