package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/fairway/fairway/pkg/runtime/pipeline"
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
)

// backlogPath is a plain GET with plain numbers, which is what autoscalers can read.
const backlogPath = "/backlog"

// A backlog is the work that one group could do now, on all of its topics.
type backlog struct {
	Group   string  `json:"group"`
	Records int64   `json:"records"`
	Seconds float64 `json:"seconds"`
	// ConsumersNeeded would do that work within ClearInSeconds, and keep up with the steady traffic meanwhile.
	ConsumersNeeded int     `json:"consumersNeeded"`
	ClearInSeconds  float64 `json:"clearInSeconds"`
}

func (s *Server) serveBacklog(w http.ResponseWriter, r *http.Request) {
	answer, err := s.backlog(r.Context(), r.URL.Query())
	if err != nil {
		_ = connect.NewErrorWriter().Write(w, r, err) // the caller has gone
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}

// backlog fails rather than leave a partition out, since too low a figure would have consumers taken away.
func (s *Server) backlog(ctx context.Context, query url.Values) (sum backlog, err error) {
	for name := range query {
		if name != "group" && name != "clearIn" {
			return sum, invalid("there is no parameter %.50q, only group and clearIn", name)
		}
	}
	sum.Group = query.Get("group")
	if sum.Group == "" && len(s.Driver.Core.Groups) == 1 {
		sum.Group = s.Driver.Core.Groups[0]
	}
	if !slices.Contains(s.Driver.Core.Groups, sum.Group) {
		return sum, invalid("group must be one of %q", s.Driver.Core.Groups)
	}
	clearIn, err := time.ParseDuration(cmp.Or(query.Get("clearIn"), "5m"))
	if err != nil || clearIn < time.Second {
		return sum, invalid("clearIn must be a time of a second or more, such as 90s or 5m")
	}
	status, err := s.GetStatus(ctx, &relayv1.GetStatusRequest{})
	if err != nil {
		return sum, err
	}
	if len(status.GetPartitions()) == 0 {
		return sum, unknownBacklog("the topics aren't in order yet")
	}

	steadyLoad, reads := 0.0, map[string]bool{}
	for _, topic := range status.GetTopics() {
		reads[topic.GetName()] = slices.Contains(topic.GetGroups(), sum.Group)
	}
	for _, p := range status.GetPartitions() {
		// One topic's cutover mustn't hide the others.
		if !reads[p.GetTopic()] || pipeline.IsBypassed(p.GetState()) && len(reads) > 1 {
			continue
		}
		i := slices.IndexFunc(p.GetRunnable(), func(r *relayv1.Runnable) bool { return r.GetGroup() == sum.Group })
		if i < 0 {
			return sum,
				unknownBacklog(fmt.Sprintf("%s, which is %s, has no figure", s.namer().name(idOf(p)), p.GetState()))
		}
		runnable := p.GetRunnable()[i]
		sum.Records += runnable.GetRecords()
		sum.Seconds += runnable.GetSeconds()
		steadyLoad += runnable.GetSteadyLoad()
	}
	sum.ClearInSeconds = clearIn.Seconds()
	sum.ConsumersNeeded = int(math.Ceil(sum.Seconds/sum.ClearInSeconds + steadyLoad))
	return sum, nil
}

func unknownBacklog(cause string) error {
	return connect.NewError(connect.CodeUnavailable, fmt.Errorf("the backlog isn't known: %s", cause))
}
