// Package admin is the operators' API and status page.
//
// Changes go to the control topic, which every replica follows. Questions go to every replica that
// has a heartbeat there, and the one that was asked adds up their answers.
package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/fairway/fairway/pkg/kafka"
	"github.com/fairway/fairway/pkg/runtime/pipeline"
	"github.com/fairway/fairway/pkg/service"
	keysurvey "github.com/fairway/fairway/pkg/survey"
	"github.com/fairway/fairway/proto/fairway/relay/v1/relayv1connect"
	"github.com/fairway/fairway/services/fair-relay/internal/control"
	"github.com/fairway/fairway/services/fair-relay/internal/driver"
	"github.com/fairway/fairway/services/fair-relay/internal/figures"
	"github.com/fairway/fairway/services/fair-relay/internal/history"
)

const (
	maxRequestBytes = 256 << 10 // a peer's list of names is the largest, at 172 KiB
)

// A Server implements both of the relay's services.
type Server struct {
	Cluster *kafka.Cluster
	// OwnTopic says whether a topic is one that nothing may be diverted to.
	OwnTopic func(name string) bool
	// SurveyKeys looks at the keys of a source's latest records, if their order is kept between producers.
	SurveyKeys func(context.Context, *kafka.Client, pipeline.Pipeline) (keysurvey.Keys, error)
	Token      service.Token
	Control    *control.Log
	Driver     *driver.Driver
	History    *history.Topic

	lastReading  figures.Recent[*reading]
	rulesVersion rulesVersion

	loopback bool
	peers    *service.Peers
}

// Serve adds the API and the page to a service's HTTP server.
func (s *Server) Serve(env service.Env) {
	host, _, _ := net.SplitHostPort(env.Address)
	s.loopback = isLoopback(host)
	s.peers = service.NewPeers(env, s.Token, s.Control.Self)
	options := connect.WithReadMaxBytes(maxRequestBytes)
	path, handler := relayv1connect.NewAdminServiceHandler(s, options)
	env.Mux.Handle(path, service.Guard(handler, s.admit))
	path, handler = relayv1connect.NewPeerServiceHandler(s, options)
	env.Mux.Handle(path, service.Guard(handler, s.peers.Admitting(s.admit)))
	s.servePurges(env, options)
	env.Mux.Handle("GET "+backlogPath, service.Guard(http.HandlerFunc(s.serveBacklog), s.admit))
	servePage(env.Mux)
}

var reads = []string{
	backlogPath,
	relayv1connect.AdminServiceGetStatusProcedure, relayv1connect.AdminServiceListProducersProcedure,
	relayv1connect.AdminServiceListRulesProcedure, relayv1connect.AdminServiceMatchRulesProcedure,
	relayv1connect.AdminServiceGetHistoryProcedure, relayv1connect.PeerServiceInspectProcedure,
}

// admit goes by the address that we listen on, not the caller's, which is loopback behind any sidecar.
// The Host header must be loopback too, or a web page could read from here under a name of its own.
func (s *Server) admit(r *http.Request) error {
	const noToken = " a token, and the relay has none; set admin.token or admin.tokenFile"
	reading := slices.Contains(reads, r.URL.Path)
	switch {
	case reading && s.loopback && isLoopback((&url.URL{Host: r.Host}).Hostname()):
		return nil
	case s.Token.IsSet():
		return s.Token.Admit(r)
	case reading:
		return connect.NewError(connect.CodePermissionDenied, errors.New("off loopback, reading needs"+noToken))
	default:
		return connect.NewError(connect.CodePermissionDenied, errors.New("changes need"+noToken))
	}
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

func (s *Server) state() (*control.State, error) {
	if state := s.Control.State(); state != nil {
		return state, nil
	}
	return nil, connect.NewError(connect.CodeUnavailable,
		errors.New("the relay has yet to read its control topic; /readyz says why"))
}

// change runs one change at a time among all the replicas, since each reads the state before it writes.
// Errors that have no code of their own are Kafka's.
func (s *Server) change(ctx context.Context, do func(context.Context, *control.State, *kafka.Client) error) error {
	_, err := s.state()
	if err == nil {
		err = s.Control.Exclusively(ctx, func(ctx context.Context, state *control.State) error {
			client := s.Cluster.Client(ctx)
			defer client.Close()
			return do(ctx, state, client)
		})
	}
	if err != nil && connect.CodeOf(err) == connect.CodeUnknown {
		return connect.NewError(connect.CodeUnavailable, err)
	}
	return err
}

// caller names who asks for a change.
func caller(ctx context.Context, by string) string {
	info, _ := connect.CallInfoForHandlerContext(ctx)
	host, _, _ := net.SplitHostPort(info.Peer().Addr)
	return strings.TrimSpace(fmt.Sprintf("%.100s from %s", by, host))
}

func invalid(format string, args ...any) error {
	return connect.NewError(connect.CodeInvalidArgument, fmt.Errorf(format, args...))
}

func premature(format string, args ...any) error {
	return connect.NewError(connect.CodeFailedPrecondition, fmt.Errorf(format, args...))
}
