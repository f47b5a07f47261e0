package admin

import (
	"context"
	"time"

	"connectrpc.com/connect"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
)

const usualSpan, longestSpan = time.Hour, 48 * time.Hour

// GetHistory says who waited at some time, how long and why.
func (s *Server) GetHistory(ctx context.Context, req *relayv1.GetHistoryRequest) (*relayv1.GetHistoryResponse, error) {
	to := time.Now()
	if req.GetTo() != nil {
		to = req.GetTo().AsTime()
	}
	from := to.Add(-usualSpan)
	if req.GetFrom() != nil {
		from = req.GetFrom().AsTime()
	}
	switch {
	case from.After(time.Now()):
		return nil, invalid("that time is yet to come; the relay has %s", time.Now().UTC().Format(time.RFC3339))
	case !from.Before(to):
		return nil, invalid("the time must end after it begins")
	case to.Sub(from) > longestSpan || from.Unix() < 0:
		return nil, invalid("the history keeps a day, so ask for %.0f hours at most", longestSpan.Hours())
	}
	resp, err := s.History.Ask(ctx, from, to, req.Name)
	if err != nil {
		return nil, connect.NewError(connect.CodeUnavailable, err)
	}
	return resp, nil
}
