package rules

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/fairway/fairway/pkg/extract"
	relayv1 "github.com/fairway/fairway/proto/fairway/relay/v1"
)

// Selector is the same for two rules if they select their producers in the same way.
func Selector(r *relayv1.Rule) string {
	if r.GetTopic() != "" {
		return "topic/" + r.GetTopic() + "/" + whom(r)
	}
	return whom(r)
}

// SelectorOf returns a rule without its settings.
func SelectorOf(r *relayv1.Rule) *relayv1.Rule {
	return &relayv1.Rule{Selector: r.GetSelector(), Topic: r.GetTopic()}
}

func whom(r *relayv1.Rule) string {
	switch {
	case r.GetPattern() != "":
		return "pattern/" + r.GetPattern()
	case r.GetOfTenant() != "":
		return "tenant/" + extract.ToText(tenantName(r))
	default:
		return "producer/" + extract.ToText(QueueName(r))
	}
}

// Key is the same for two rules of which one replaces the other. A selector has one standing rule. Beside it, it may
// have several temporary ones, such as a limit for an hour and a pause for a minute, which differ in their settings.
func Key(r *relayv1.Rule) string {
	if !IsTemporary(r) {
		return Selector(r)
	}
	hash, settings := sha256.New(), settingsOf(r)
	fields := settings.Descriptor().Fields()
	for i := range fields.Len() { // by hand, since Protobuf's encoding may differ from one build to the next
		if field := fields.Get(i); settings.Has(field) {
			fmt.Fprintf(hash, "%d=%q,", field.Number(), settings.Get(field).String())
		}
	}
	return fmt.Sprintf("temporary/%x/%s", hash.Sum(nil)[:8], Selector(r))
}

// settingsOf returns a rule without the fields that say whom it is for, why, and for how long.
func settingsOf(r *relayv1.Rule) protoreflect.Message {
	settings := &relayv1.Rule{}
	proto.Merge(settings, r)
	settings.Selector, settings.Topic, settings.Note, settings.ExpiresAt = nil, "", nil, nil
	return settings.ProtoReflect()
}

// QueueName is the name of the queue of the one producer that a rule selects.
func QueueName(r *relayv1.Rule) string {
	return string(extract.Shorten([]byte(extract.FromText(r.GetProducer()))))
}

func tenantName(r *relayv1.Rule) string { return extract.FromText(r.GetOfTenant()) }

// Describe names the producers that a rule selects.
func Describe(r *relayv1.Rule) string {
	if r.GetTopic() != "" {
		return fmt.Sprintf("%s on topic %q", Describe(&relayv1.Rule{Selector: r.GetSelector()}), r.GetTopic())
	}
	switch {
	case r.GetPattern() != "":
		return fmt.Sprintf("pattern %q", r.GetPattern())
	case r.GetOfTenant() != "":
		return fmt.Sprintf("tenant %q", tenantName(r))
	default:
		return fmt.Sprintf("producer %q", QueueName(r))
	}
}

// Summarize lists a rule's settings by their names in the API, as in "weight=2, paused=true".
func Summarize(r *relayv1.Rule) string {
	var parts []string
	settings := settingsOf(r)
	for fields, i := settings.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		if field := fields.Get(i); settings.Has(field) {
			parts = append(parts, fmt.Sprint(field.JSONName(), "=", settings.Get(field)))
		}
	}
	return strings.Join(parts, ", ")
}

// IsEmpty reports whether a rule sets nothing.
func IsEmpty(r *relayv1.Rule) bool { return proto.Size(settingsOf(r).Interface()) == 0 }

// IsTemporary reports whether a rule expires.
func IsTemporary(r *relayv1.Rule) bool { return r.GetExpiresAt() != nil }

// HasExpired reports whether a rule has ended.
func HasExpired(r *relayv1.Rule, now time.Time) bool {
	return IsTemporary(r) && !now.Before(r.GetExpiresAt().AsTime())
}

// Overlap reports whether two rules have a setting in common, whatever its values.
func Overlap(a, b *relayv1.Rule) (overlap bool) {
	overlap = setsStaleTo(a) && setsStaleTo(b)
	for scope := range Scopes { // records and bytes count as one setting
		overlap = overlap || setsLimit(a, scope) && setsLimit(b, scope)
	}
	settingsOf(a).Range(func(field protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		overlap = overlap || b.ProtoReflect().Has(field)
		return !overlap
	})
	return overlap
}
