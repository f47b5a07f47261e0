// Package steer is the commands that watch and steer a running relay, through its API.
package steer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/fairway/fairway/pkg/config"
	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/proto/fairway/relay/v1/relayv1connect"
	"github.com/fairway/fairway/proto/fairway/sampler/v1/samplerv1connect"
)

// The exit codes, beside 0 and 1.
const (
	ExitTrouble     = 3 // the command worked, and found something wrong
	ExitUnreachable = 4
	ExitDenied      = 5
)

// Commands returns all of them.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		orSampler(statusCommand(), samplerStatus), orSampler(topCommand(), samplerTop),
		producersCommand(), historyCommand(), rulesCommand(), pauseCommand(), resumeCommand(), divertCommand(),
		leaveCommand(), resetCommand(), purgeCommand(),
	}
}

// Output is the flag --output.
type Output struct{ JSON bool }

// AddFlag gives a command the flag.
func (o *Output) AddFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(o, "output", "o", "text or json")
	completeWith(cmd, "output", "text", "json")
}

// Set implements pflag.Value.
func (o *Output) Set(format string) error {
	o.JSON = strings.EqualFold(format, "json")
	if !o.JSON && !strings.EqualFold(format, "text") {
		return errors.New("it must be text or json")
	}
	return nil
}

// Type implements pflag.Value.
func (*Output) Type() string   { return "format" }
func (*Output) String() string { return "text" }

func completeWith(cmd *cobra.Command, flag string, values ...string) {
	completions := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc(flag, completions) // the flag exists
}

// A session is one command's way to the relay and to the user.
type session struct {
	relayv1connect.AdminServiceClient
	purges           relayv1connect.PurgeServiceClient
	sampler          samplerv1connect.StatusServiceClient
	server           string // "sampler", if that and not a relay is what it talks to
	cmd              *cobra.Command
	relay, tokenFile string
	hasToken         bool
	output           Output
}

// attach gives a command the common flags, and runs it with a client.
func attach(cmd *cobra.Command, run func(ctx context.Context, s *session, args []string) error) *session {
	s := &session{cmd: cmd}
	cmd.Flags().StringVar(&s.relay, "relay", cmp.Or(os.Getenv("FAIRWAY_RELAY"), "127.0.0.1:9101"),
		"`address` of any replica; or set FAIRWAY_RELAY")
	cmd.Flags().StringVar(&s.tokenFile, "token-file", os.Getenv("FAIRWAY_ADMIN_TOKENFILE"),
		"`file` with the admin token; or set FAIRWAY_ADMIN_TOKEN")
	service.AddClientFlags(cmd)
	s.output.AddFlag(cmd)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := s.connect(); err != nil {
			return err
		}
		return s.explain(run(cmd.Context(), s, args))
	}
	return s
}

func (s *session) connect() error {
	token, err := config.Secret(os.Getenv("FAIRWAY_ADMIN_TOKEN")).Or(s.tokenFile)
	if err != nil {
		return fmt.Errorf("--token-file: %w", err)
	}
	client, err := service.NewClient(s.cmd, 30*time.Second)
	if err != nil {
		return err
	}
	s.relay = client.URL(s.relay)
	s.hasToken = token != ""
	withToken := connect.WithInterceptors(
		connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
			return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
				req.Header().Set("Authorization", "Bearer "+token)
				return next(ctx, req)
			}
		}))
	s.AdminServiceClient = relayv1connect.NewAdminServiceClient(client, s.relay, withToken)
	s.purges = relayv1connect.NewPurgeServiceClient(client, s.relay, withToken)
	s.sampler = samplerv1connect.NewStatusServiceClient(client, s.relay, withToken)
	return nil
}

// explain turns the API's errors into sentences and exit codes.
func (s *session) explain(err error) error {
	refusal, is := errors.AsType[*connect.Error](err)
	if !is {
		return err
	}
	message := errors.New(plain(refusal.Message()))
	switch code := refusal.Code(); {
	case code == connect.CodeUnauthenticated:
		text := "this needs the admin token; set FAIRWAY_ADMIN_TOKEN or --token-file"
		if s.hasToken {
			text = "the admin token is wrong; it comes from FAIRWAY_ADMIN_TOKEN or --token-file"
		}
		return service.ExitError{Code: ExitDenied, Err: errors.New(text)}
	case code == connect.CodePermissionDenied:
		return service.ExitError{Code: ExitDenied, Err: message}
	case !connect.IsWireError(err) && code != connect.CodeCanceled:
		server := cmp.Or(s.server, "relay")
		message = fmt.Errorf("no %s answers at --%s: %w", server, server, message)
		return service.ExitError{Code: ExitUnreachable, Err: message}
	case code == connect.CodeUnavailable:
		return service.ExitError{Code: ExitUnreachable, Err: message}
	default:
		return message
	}
}

// print writes an answer as a line of JSON, or else has show write it as text.
func (s *session) print(answer proto.Message, show func(io.Writer)) error {
	out := bufio.NewWriter(s.cmd.OutOrStdout())
	if s.output.JSON {
		text, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(answer)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s\n", text)
	} else {
		show(out)
	}
	return out.Flush()
}

// confirm asks on the terminal, unless the user has said yes in advance.
func (s *session) confirm(yes bool, what string) error {
	if yes {
		return nil
	}
	fmt.Fprintf(s.cmd.ErrOrStderr(), "%s\nType yes to go on: ", what)
	answer := make(chan string, 1)
	go func() { // a read can't be interrupted
		line, _ := bufio.NewReader(s.cmd.InOrStdin()).ReadString('\n')
		answer <- line
	}()
	select {
	case line := <-answer:
		if strings.EqualFold(strings.TrimSpace(line), "yes") {
			return nil
		}
	case <-s.cmd.Context().Done():
	}
	return errors.New("nothing was changed; in a script, confirm with --yes")
}

// whoAmI is for the relay's log.
func whoAmI() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return ""
}
