// Package place reads a field of an event, which is a whole record, or a span or a log line within one.
package place

import (
	"slices"
	"strings"

	"github.com/fairway/fairway/pkg/config"
	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/services/sampler/internal/otlp"
)

// A Format is the setting source.format, which says what the events are.
type Format string

// IsOTLP reports whether each span or log line is an event.
func (f Format) IsOTLP() bool { return strings.EqualFold(string(f), "otlp") }

// Check implements config.Checker.
func (f Format) Check(faults *config.Faults) {
	faults.Require(f == "" || f.IsOTLP() || strings.EqualFold(string(f), "records"), "source.format",
		"must be otlp, for Protobuf and JSON alike, or records, or unset")
}

// A Place says where in an event a field is.
type Place struct {
	extract.Field
	OTLP []string `key:"otlp" once:"true" doc:"With source.format: otlp, the name is this [field or attribute](sampler.md#opentelemetry) of the span or log line. Of a list, the first that has one wins. A path leads on into it."`
}

// IsSet reports whether an optional Place has any setting.
func (p Place) IsSet() bool { return len(p.OTLP) > 0 || p.Field.IsSet() }

// Check reports what is wrong with a Place that is found at key in the config.
func (p Place) Check(faults *config.Faults, key string, format Format) {
	if len(p.OTLP) == 0 {
		inValue := func(f extract.Field) bool { return f.Header == "" && !f.Key }
		if format.IsOTLP() && (inValue(p.Field) || slices.ContainsFunc(p.Else, inValue)) {
			faults.Add(key, "needs otlp, header or key, as in {otlp: service.name}: with source.format: otlp, "+
				"a record's value is a whole batch")
			return
		}
		p.Field.Check(faults, key)
		return
	}
	faults.Require(format.IsOTLP(), key+".otlp", "needs source.format: otlp")
	faults.Require(p.Header == "" && !p.Key && p.Path == "", key,
		"may not have header, key or field beside otlp; else takes further places")
	for _, name := range p.OTLP {
		if err := otlp.CheckName(name); err != nil {
			faults.Add(key+".otlp", err.Error())
		}
	}
	// The other settings apply to what otlp names, as they would to a key.
	within := p.Field
	within.Key, within.Header = true, ""
	within.Check(faults, key)
}

// A Finder reads a field. What it finds may share the event's memory. It is safe to share.
type Finder func(*otlp.Event) extract.Value

// Finder needs a Place that has passed its Check.
func (p Place) Finder(schemas *extract.Schemas) Finder {
	inRecord := p.Field.Finder(schemas)
	if len(p.OTLP) == 0 {
		return func(e *otlp.Event) extract.Value { return inRecord(&e.Record) }
	}
	var readers []func(*otlp.Item) extract.Value
	for _, name := range p.OTLP {
		readers = append(readers, otlp.Reader(name))
	}
	leadsOn := p.Field.IsSet()
	return func(e *otlp.Event) (found extract.Value) {
		for i := 0; i < len(readers) && len(found.Text) == 0 && e.Item.IsSet(); i++ {
			found = readers[i](&e.Item)
		}
		if leadsOn {
			return inRecord(&stream.Record{Key: e.Key, Headers: e.Headers, Value: found.Text})
		}
		return found
	}
}

// Values returns all that the place can have, if it is one of OTLP's fields that have only a few.
func (p Place) Values() []string {
	if len(p.OTLP) != 1 || p.Field.IsSet() {
		return nil
	}
	return otlp.Values(p.OTLP[0])
}

func (p Place) String() string {
	if len(p.OTLP) == 0 {
		return p.Field.String()
	}
	return "OTLP's " + strings.Join(p.OTLP, " or ")
}
