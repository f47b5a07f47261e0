package transport

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

// Settings say how a Lane connects, and how long it waits.
type Settings struct {
	// Dial opens a connection, with TLS if that is wanted.
	Dial     func(ctx context.Context, address string) (net.Conn, error)
	ClientID string
	Login    []sasl.Mechanism
	// Timeout is how long a broker may take to answer. It gets more for a large request or answer, and under a quota.
	Timeout time.Duration
	// Idle is how long a connection stays open without a request.
	Idle time.Duration
	// MaxAnswer is the size of the largest answer that is read.
	MaxAnswer int
}

// A Lane opens connections as they are needed: to each broker, one for writes, one for fetches and one for the rest.
// A broker answers a connection's requests one by one, so those that mustn't wait for each other go in different lanes.
// It is safe to share.
type Lane struct {
	settings Settings
	life     context.Context

	mu    sync.Mutex
	links map[linkKey]*link
}

type linkKey struct {
	address string
	kind    kmsg.Key
}

// keyOf parts the requests as franz-go does, which wants a connection for each of these kinds.
func keyOf(address string, request kmsg.Request) linkKey {
	switch kind := kmsg.Key(request.Key()); kind {
	case kmsg.Produce, kmsg.Fetch:
		return linkKey{address: address, kind: kind}
	case kmsg.JoinGroup, kmsg.SyncGroup:
		return linkKey{address: address, kind: kmsg.JoinGroup}
	default:
		return linkKey{address: address, kind: kmsg.Metadata}
	}
}

// NewLane returns a lane whose connections close when life ends.
func NewLane(life context.Context, settings Settings) *Lane {
	return &Lane{settings: settings, life: life, links: map[linkKey]*link{}}
}

// An Exchange is some requests of one kind. They are sent in order, each without waiting for the answer to the last.
type Exchange struct {
	Requests []kmsg.Request
	// Reserve, if set, is told an answer's size before the answer is read, and may wait for memory. It may return that
	// many bytes to read the answer into, which the response then points into. After an error they may still be
	// written. It is for a single request, on a connection that has no other user.
	Reserve func(bytes int) (memory []byte, _ error)
}

// Send sends each request at most once, and returns the answers that came before any failure.
// The error is kerr.UnsupportedVersion if the broker doesn't know the request. After any other,
// the requests without an answer may or may not take effect, and their memory may still be read.
func (ln *Lane) Send(ctx context.Context, address string, x Exchange) ([]kmsg.Response, error) {
	if len(x.Requests) == 0 {
		return nil, nil
	}
	l, err := ln.take(keyOf(address, x.Requests[0]))
	if err != nil {
		return nil, err
	}
	defer ln.give(l)
	return l.exchange(ctx, x)
}

// IsOpen reports whether a broker has answered a request that is no write or fetch, and hasn't failed since.
func (ln *Lane) IsOpen(address string) bool {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	l := ln.links[linkKey{address: address, kind: kmsg.Metadata}]
	return l != nil && l.answered.Load() && l.life.Err() == nil
}

func (ln *Lane) take(key linkKey) (*link, error) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	l := ln.links[key]
	if l == nil || l.life.Err() != nil {
		var err error
		if l, err = newLink(ln.life, key.address, &ln.settings); err != nil {
			return nil, err
		}
		l.idle = time.AfterFunc(ln.settings.Idle, func() { ln.closeIdle(key, l) })
		ln.links[key] = l
	}
	l.users++
	return l, nil
}

func (ln *Lane) give(l *link) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	l.users--
	l.idle.Reset(ln.settings.Idle)
}

func (ln *Lane) closeIdle(key linkKey, l *link) {
	ln.mu.Lock()
	defer ln.mu.Unlock()
	if l.users == 0 && ln.links[key] == l {
		delete(ln.links, key)
		l.fail(net.ErrClosed)
	}
}
