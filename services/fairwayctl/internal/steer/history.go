package steer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
)

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "history [NAME]", Short: "Show who waited in the last day, how long and why",
		Args: cobra.MaximumNArgs(1),
		Long: "Shows waits of two seconds or more with their causes, and the floods, rule changes and takeovers.\n" +
			"NAME is a producer's or a tenant's. Times are this machine's.",
		Example: "  fairwayctl history acme --at 08:46\n  fairwayctl history --span 24h",
	}
	at := cmd.Flags().String("at", "", "look around this `time`, such as 08:46 or '2027-01-04 08:46'")
	span := cmd.Flags().Duration("span", 0, "how much `time` to look at: an hour if unset, or 5m with --at")
	attach(cmd, func(ctx context.Context, s *session, args []string) error {
		req, err := historyRequest(time.Now(), *at, *span)
		if err != nil {
			return err
		}
		if len(args) > 0 {
			name, _ := parseName(args[0])
			req.Name = &name
		}
		resp, err := s.GetHistory(ctx, req)
		if err != nil {
			return err
		}
		return s.print(resp, func(out io.Writer) { showHistory(out, resp, req.Name != nil) })
	})
	return cmd
}

func historyRequest(now time.Time, at string, span time.Duration) (*relayv1.GetHistoryRequest, error) {
	switch {
	case span < 0:
		return nil, errors.New("--span can't be negative")
	case at == "" && span == 0:
		return &relayv1.GetHistoryRequest{}, nil
	case at == "":
		return &relayv1.GetHistoryRequest{From: timestamppb.New(now.Add(-span)), To: timestamppb.New(now)}, nil
	case span == 0:
		span = 5 * time.Minute
	}
	middle, err := parseTime(now, at)
	from := middle.Add(-span / 2)
	return &relayv1.GetHistoryRequest{From: timestamppb.New(from), To: timestamppb.New(from.Add(span))}, err
}

// parseTime takes a time of day for the last one that has begun, and a minute for its middle.
func parseTime(now time.Time, text string) (time.Time, error) {
	for _, layout := range []string{
		"15:04", time.TimeOnly, "2006-01-02 15:04", time.DateTime, "2006-01-02T15:04", "2006-01-02T15:04:05",
		time.RFC3339,
	} {
		t, err := time.ParseInLocation(layout, strings.ToUpper(strings.TrimSpace(text)), now.Location())
		if err != nil {
			continue
		}
		if year, month, day := now.Date(); t.Year() == 0 {
			if t = time.Date(year, month, day, t.Hour(), t.Minute(), t.Second(), 0, now.Location()); t.After(now) {
				t = t.AddDate(0, 0, -1)
			}
		}
		if !strings.Contains(layout, "05") {
			t = t.Add(time.Minute / 2)
		}
		return t, nil
	}
	return time.Time{}, fmt.Errorf("--at: %q isn't a time such as 08:46, '2027-01-04 08:46' or 2027-01-04T08:46:00Z",
		text)
}

func showHistory(out io.Writer, h *relayv1.GetHistoryResponse, isNamed bool) {
	from, to, layout := h.GetFrom().AsTime().Local(), h.GetTo().AsTime().Local(), time.TimeOnly
	if from.YearDay() != to.YearDay() {
		layout = "Mon " + layout
	}
	clock := func(t *timestamppb.Timestamp) string { return t.AsTime().Local().Format(layout) }
	fmt.Fprintf(out, "%s to %s\n%s\n", from.Format(time.DateTime), to.Format(layout+" MST"), plain(h.GetVerdict()))

	var spells, events [][]string
	for _, s := range h.GetSpells() {
		who := name(s.GetName())
		if s.GetIsTenant() {
			who = "tenant " + who
		}
		spells = append(spells, []string{
			clock(s.GetFrom()), clock(s.GetTo()), who, duration(s.GetWaitSeconds()), humanize.Comma(s.GetBacklog()),
			percent(s.GetTimeShare()), s.GetReason(),
		})
	}
	for _, e := range h.GetEvents() {
		kind := strings.ToLower(strings.TrimPrefix(e.GetKind().String(), "EVENT_KIND_"))
		events = append(events, []string{clock(e.GetAt()), kind, e.GetText()})
	}
	if isNamed && !h.GetFound() && spells != nil {
		fmt.Fprintln(out, "These did wait:")
	}
	section := func(heading string, rows [][]string, more int64, what string) {
		if rows != nil {
			fmt.Fprintln(out)
			table(out, heading, rows)
		}
		if more > 0 {
			fmt.Fprintf(out, "and %s %s\n", humanize.Comma(more), what)
		}
	}
	section("FROM\tTO\tWHO\tWAIT\tBACKLOG\tTIME\tWHY", spells, h.GetMoreSpells(), "shorter waits")
	section("AT\tEVENT\tWHAT", events, h.GetMoreEvents(), "more events")
}
