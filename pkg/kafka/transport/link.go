package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var errSecondConnection = errors.New("the connection was closed")

// A link is one connection, with the franz-go client that owns it.
// The first failure ends the link and every request on it, so none waits in a queue for a broker that is gone.
type link struct {
	*Settings
	broker *kgo.Broker
	life   context.Context
	fail   context.CancelCauseFunc

	dialed, answered atomic.Bool
	socket           socket

	users int         // under the lane's lock
	idle  *time.Timer // closes a link that has no users
}

func newLink(life context.Context, address string, settings *Settings) (*link, error) {
	l := &link{Settings: settings}
	l.life, l.fail = context.WithCancelCause(life)
	client, err := kgo.NewClient(
		kgo.WithContext(l.life), kgo.SeedBrokers(address), kgo.Dialer(l.dial), kgo.ClientID(l.ClientID),
		kgo.SASL(l.Login...), kgo.MaxVersions(versions()), kgo.BrokerMaxReadBytes(int32(l.MaxAnswer)),
		kgo.WithHooks(l),
		// These are the most that it allows. The lane closes what is idle, and no metadata is wanted.
		kgo.ConnIdleTimeout(15*time.Minute), kgo.MetadataMaxAge(time.Hour), kgo.DisableClientMetrics(),
	)
	if err != nil {
		l.fail(err)
		return nil, err
	}
	l.broker = client.SeedBrokers()[0]
	context.AfterFunc(l.life, client.Close)
	return l, nil
}

func (l *link) dial(ctx context.Context, _, address string) (net.Conn, error) {
	if l.dialed.Swap(true) {
		return nil, errSecondConnection
	}
	conn, err := l.Dial(ctx, address)
	if err != nil {
		return nil, l.check(err)
	}
	l.socket.Conn, l.socket.link = conn, l
	return &l.socket, nil
}

// OnBrokerConnect is franz-go's report on connecting and logging in. It comes before the next request in the queue
// is refused a second connection, so all of them fail with the true cause.
func (l *link) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil && !errors.Is(err, errSecondConnection) {
		l.fail(err)
	}
}

const mismatch = "do kafka.tls and kafka.sasl match its listener?"

// check ends the link after an error, and names the likely cause if the connection has never worked.
func (l *link) check(err error) error {
	if err == nil {
		return nil
	}
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
	if hungUp && !l.answered.Load() {
		err = fmt.Errorf("it hung up at once; %s (%w)", mismatch, err)
	}
	l.fail(err)
	return err
}

// A call is a request on its way.
type call struct {
	kmsg.Request
	link     *link
	gate     *gate // nil if the answer needn't wait for memory
	written  chan struct{}
	done     chan struct{}
	response kmsg.Response
	err      error
}

// AppendTo is what franz-go calls just before it writes the request, and after any login. It does so once,
// since it tries a request again only on a new connection.
func (c *call) AppendTo(buffer []byte) []byte {
	c.link.socket.gate.Store(c.gate)
	close(c.written)
	return c.Request.AppendTo(buffer)
}

// exchange stops waiting when ctx ends. The requests go on, since to cancel one would close the connection.
func (l *link) exchange(ctx context.Context, x Exchange) (responses []kmsg.Response, _ error) {
	var calls []*call
	for i, request := range x.Requests {
		if i > 0 {
			select {
			case <-calls[i-1].written:
			case <-calls[i-1].done:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		calls = append(calls, l.start(request, x.Reserve))
	}
	for _, c := range calls {
		if err := c.await(ctx); err != nil {
			return responses, err
		}
		responses = append(responses, c.response)
	}
	return responses, nil
}

func (l *link) start(request kmsg.Request, reserve func(int) ([]byte, error)) *call {
	// franz-go sets the version in a request, and may still hold this one when the caller tries it on another link.
	copied := reflect.New(reflect.TypeOf(request).Elem())
	copied.Elem().Set(reflect.ValueOf(request).Elem())
	c := &call{
		Request: copied.Interface().(kmsg.Request), link: l, written: make(chan struct{}), done: make(chan struct{}),
	}
	if reserve != nil {
		c.gate = &gate{reserve: reserve, size: make(chan int, 1), open: make(chan struct{})}
	}
	go func() {
		defer close(c.done)
		switch c.response, c.err = l.broker.Request(l.life, c); {
		case c.err == nil:
			if lent, is := c.response.(lentResponse); is {
				c.response = lent.Response
			}
			l.answered.Store(true)
			l.socket.pause(Throttle(c.response))
		case isUnknownRequest(c.err):
			c.err = kerr.UnsupportedVersion
		default:
			l.fail(c.err)
			c.err = context.Cause(l.life)
		}
	}()
	return c
}

func (c *call) await(ctx context.Context) error {
	if c.gate != nil {
		if err := c.gate.keep(ctx, c.done); err != nil {
			c.link.fail(err) // nobody is left to let the answer in
			return err
		}
	}
	select {
	case <-c.done:
		return c.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Throttle returns how long an answer tells us to wait because of a quota. The connection's next request does that.
func Throttle(response kmsg.Response) time.Duration {
	var ms int32
	if throttled, is := response.(kmsg.ThrottleResponse); is {
		ms, _ = throttled.Throttle()
	}
	return time.Duration(ms) * time.Millisecond
}
