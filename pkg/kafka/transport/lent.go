package transport

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// franz-go allocates each answer anew. In a backlog that is hundreds of megabytes a second, and the garbage collector
// would take a sixth of the CPU. So the socket can read an answer into memory that the caller lends. franz-go then gets
// a stand-in with the answer's correlation id, and decodes the real one through a lentResponse.

const correlationIDBytes = 4

// standIn returns an answer's size, correlation id and number of tagged fields, as if it had nothing else.
func standIn(answer []byte) []byte {
	return slices.Concat([]byte{0, 0, 0, correlationIDBytes + 1}, answer[:correlationIDBytes], []byte{0})
}

type lentResponse struct {
	kmsg.Response
	gate *gate
}

func (r lentResponse) ReadFrom(body []byte) error {
	if r.gate.memory == nil {
		return r.Response.ReadFrom(body)
	}
	rest := kbin.Reader{Src: r.gate.memory[correlationIDBytes:]}
	if r.IsFlexible() {
		kmsg.SkipTags(&rest)
	}
	return r.Response.ReadFrom(rest.Src)
}

// Throttle lets franz-go go on waiting out quotas.
func (r lentResponse) Throttle() (ms int32, afterAnswer bool) {
	if throttled, is := r.Response.(kmsg.ThrottleResponse); is {
		return throttled.Throttle()
	}
	return 0, false
}

// ResponseKind is what franz-go decodes the answer with.
func (c *call) ResponseKind() kmsg.Response {
	if c.gate == nil {
		return c.Request.ResponseKind()
	}
	return lentResponse{Response: c.Request.ResponseKind(), gate: c.gate}
}
