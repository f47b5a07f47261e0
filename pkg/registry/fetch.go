package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"
)

// An api is a way to ask a registry. Its errors are those of package sr, or ErrMissing.
type api interface {
	schema(ctx context.Context, id ID, subject string) (document, error)
	// ping makes a request that depends on no record.
	ping(ctx context.Context) error
}

// aboutTheServer are the statuses that say nothing of what was asked for.
var aboutTheServer = []int{
	http.StatusUnauthorized, http.StatusRequestTimeout, http.StatusTooManyRequests,
	http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout,
}

// An error is put down to the id once it has come so many times, each followed by a ping that worked.
const failuresForVerdict = 3

// fetch asks for a schema, and for all that it refers to.
//
// A 403, a 500 or a bare 404 may be the answer to every request, and then it has to be waited out. Or it is the answer
// for this id alone, and then waiting would let one record stop its partition for good. A ping tells the two apart.
func (c *Client) fetch(ctx context.Context, id ID, subject string) (*Parsed, error) {
	var registry api = confluent{c.api}
	if id.kind == longID && c.globalIDs != nil {
		registry = apicurio{c.globalIDs}
	}
	for failures := 1; ; failures++ {
		var parsed *Parsed
		found, err := registry.schema(ctx, id, subject)
		if err == nil {
			parsed, err = found.parse()
		}
		if err == nil || IsVerdict(err) {
			return parsed, err
		}
		status := answerIn(err).StatusCode
		if status == 0 || slices.Contains(aboutTheServer, status) {
			return nil, explain(err)
		}
		if err := registry.ping(ctx); err != nil {
			return nil, explain(err)
		}
		if failures == failuresForVerdict {
			return nil, fmt.Errorf("%w: the registry answers %d: %.300q", ErrUnusable, status, err.Error())
		}
	}
}

// answerIn returns the registry's answer, which is empty if the error is none.
func answerIn(err error) sr.ResponseError {
	if answer, is := errors.AsType[*sr.ResponseError](err); is {
		return *answer
	}
	return sr.ResponseError{}
}
