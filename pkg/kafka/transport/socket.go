package transport

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A large request or answer gets longer, as if the network carried a MiB a second.
const timePerByte = time.Second / (1 << 20)

// A socket lies between franz-go and the network. It sees the size of each answer before franz-go allocates that much,
// and so can wait for memory first. And it sets the deadlines, since franz-go's allow for neither size nor quotas.
type socket struct {
	net.Conn
	link *link
	gate atomic.Pointer[gate] // of the answer that comes next

	left    int  // bytes of the answer that is being read
	greeted bool // whether there has been one

	mu      sync.Mutex
	excused time.Time // the broker's silence counts towards the timeout only from then on
}

// A gate holds an answer back until there is memory for it.
type gate struct {
	reserve func(bytes int) ([]byte, error)
	size    chan int
	open    chan struct{}
	memory  []byte // for the answer, if the caller has lent some
}

// keep runs on the caller's goroutine, so that nothing is reserved once the caller has given up.
func (g *gate) keep(ctx context.Context, failed <-chan struct{}) (err error) {
	select {
	case size := <-g.size:
		if g.memory, err = g.reserve(size); err != nil {
			return err
		}
		close(g.open)
		return nil
	case <-failed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (*socket) SetReadDeadline(time.Time) error  { return nil }
func (*socket) SetWriteDeadline(time.Time) error { return nil }

// allow sets a deadline for something that is expected to take a while. One that can't be set is of a closed
// connection, which the next read or write reports.
func (s *socket) allow(expected time.Duration, setDeadline func(time.Time) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if until := time.Now().Add(expected); until.After(s.excused) {
		s.excused = until
	}
	_ = setDeadline(s.excused.Add(s.link.Timeout))
}

// pause allows for a broker that has throttled an answer, and so reads nothing more for that long.
func (s *socket) pause(throttle time.Duration) {
	if throttle > 0 {
		s.allow(throttle, s.SetDeadline)
	}
}

func (s *socket) Write(data []byte) (int, error) {
	s.allow(time.Duration(len(data))*timePerByte, s.Conn.SetWriteDeadline)
	n, err := s.Conn.Write(data)
	return n, s.link.check(err)
}

// Read returns an answer's size by itself, and then the answer.
func (s *socket) Read(into []byte) (int, error) {
	if s.left > 0 {
		n, err := s.Conn.Read(into[:min(len(into), s.left)])
		s.left -= n
		return n, s.link.check(err)
	}
	size := into[:4] // franz-go reads through a buffer, so there is room
	s.allow(0, s.Conn.SetReadDeadline)
	if _, err := io.ReadFull(s.Conn, size); err != nil {
		return 0, s.link.check(err)
	}
	s.left = int(binary.BigEndian.Uint32(size))
	switch limit := s.link.MaxAnswer; {
	case s.left > limit && !s.greeted: // as a TLS alert looks, or HTTP
		return 0, s.link.check(errors.New("it doesn't answer as Kafka does; " + mismatch))
	case s.left > limit:
		return 0, s.link.check(fmt.Errorf("its answer has %d MiB, and the limit is %d", s.left>>20, limit>>20))
	}
	s.greeted = true
	var memory []byte
	if g := s.gate.Swap(nil); g != nil {
		g.size <- s.left
		select {
		case <-g.open:
			memory = g.memory
		case <-s.link.life.Done():
			return 0, net.ErrClosed
		}
	}
	s.allow(time.Duration(s.left)*timePerByte, s.Conn.SetReadDeadline)
	if memory == nil {
		return len(size), nil
	}
	if _, err := io.ReadFull(s.Conn, memory); err != nil {
		return 0, s.link.check(err)
	}
	s.left = 0
	return copy(into, standIn(memory)), nil
}
