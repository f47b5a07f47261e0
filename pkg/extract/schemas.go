package extract

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/fairway/fairway/pkg/config"
	"github.com/fairway/fairway/pkg/registry"
	"github.com/fairway/fairway/pkg/service"
	"github.com/fairway/fairway/pkg/stream"
)

// Schemas are those of a topic's framed records that have been read. A Func never waits for the network, so Load or
// Await must have seen a record first. It is safe to share.
type Schemas struct {
	Troubles

	hasRegistry bool
	caches      [2]*registry.Cache // by part
	wanted      [2]atomic.Bool     // whether some Func needs that part's schemas
}

// NewSchemas makes no request yet. The config may be empty.
func NewSchemas(config registry.Config, topic string) *Schemas {
	return &Schemas{hasRegistry: config.IsSet(), caches: [...]*registry.Cache{
		registry.Value: registry.NewCache(config, topic, registry.Value),
		registry.Key:   registry.NewCache(config, topic, registry.Key),
	}}
}

// Of returns the schemas of the values or of the keys.
func (s *Schemas) Of(part registry.Part) *registry.Cache { return s.caches[part] }

// Check reports a registry that is missing, though a Func that has been made with these Schemas needs one.
func (s *Schemas) Check(faults *config.Faults) {
	faults.Require(s.hasRegistry || !s.wanted[registry.Key].Load() && !s.wanted[registry.Value].Load(), "registry.url",
		"is needed to read a field, unless there is registry.glue or a descriptorFile; "+
			"for JSON, use json in place of field")
}

// Load fetches the schemas that are new among some records. One that the registry doesn't have, or that can't be
// used, is no error: one record mustn't stop everyone's.
func (s *Schemas) Load(ctx context.Context, records []stream.Record) error {
	return s.load(ctx, records, func(round func() error) error { return round() })
}

// Await is Load for a service: it waits for as long as the registry is down or refuses, and says so.
// Going on would leave sound records unread. It returns early only if ctx ends.
func (s *Schemas) Await(ctx context.Context, env service.Env, records []stream.Record) {
	_ = s.load(ctx, records, func(round func() error) error { // it fails only when ctx ends
		if round() == nil {
			return nil
		}
		loop := service.Loop{Env: env, Subject: "schema registry", Recovered: "the schema registry answers again"}
		defer env.Health.Set(loop.Subject, nil)
		defer s.waitingFor.Store(nil)
		return loop.Until(ctx, func() error {
			err := round()
			if err != nil {
				err = fmt.Errorf("intake waits for %w", err)
				s.waitingFor.Store(new(err.Error()))
			}
			return err
		})
	})
}

func (s *Schemas) load(ctx context.Context, records []stream.Record, run func(round func() error) error) error {
	for part, cache := range s.caches {
		if !s.wanted[part].Load() {
			continue
		}
		if err := cache.Load(ctx, records, run); err != nil {
			return err
		}
	}
	return nil
}

// A bodyReader is a reader for what is behind a frame.
type bodyReader func(frame registry.Frame, body []byte) Value

// finder follows the path by the schema that each record was written with, so it holds across versions.
func (s *Schemas) finder(part registry.Part, steps []step) Finder {
	s.wanted[part].Store(true)
	plain, byID := jsonReader(steps), xsync.NewMap[registry.ID, bodyReader]()
	return func(r *stream.Record) Value {
		frame, framed := part.Frame(r)
		if !framed {
			return plain(part.Of(r))
		}
		read, found := byID.Load(frame.ID)
		if !found {
			schema, err := s.caches[part].Known(frame.ID)
			if err != nil {
				return s.fail(err)
			}
			read = schemaReader(schema, steps)
			byID.Store(frame.ID, read)
		}
		body, err := frame.Body()
		if err != nil {
			return s.fail(err)
		}
		return read(frame, body)
	}
}

// fail returns what a field is in a record that has that error. The Schemas may be nil.
func (s *Schemas) fail(err error) Value {
	unreadable := errors.Is(err, registry.ErrUnusable) || errors.Is(err, registry.ErrTooLarge)
	if s != nil {
		s.note(err, unreadable)
	}
	return Value{Unreadable: unreadable}
}

func schemaReader(schema *registry.Parsed, steps []step) bodyReader {
	if schema.Protobuf == nil {
		read := jsonReader(steps)
		if schema.Avro != nil {
			read = avroReader(schema.Avro, steps)
		}
		return func(_ registry.Frame, body []byte) Value { return read(body) }
	}
	byMessage := xsync.NewMap[protoreflect.FullName, reader]()
	return func(frame registry.Frame, body []byte) Value {
		message, body := schema.Protobuf.Cut(&frame, body)
		if message == nil {
			return Value{}
		}
		read, _ := byMessage.LoadOrCompute(message.FullName(), func() (_ reader, cancel bool) {
			if read, err := protobufReader(message, steps); err == nil {
				return read, false
			}
			return func([]byte) Value { return Value{} }, false // this version lacks the field
		})
		return read(body)
	}
}
