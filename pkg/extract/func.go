package extract

import (
	"github.com/fairway/fairway/pkg/registry"
	"github.com/fairway/fairway/pkg/stream"
)

// A Func returns a record's name, which is empty if it has none. The name may share the record's memory.
// It is safe to share.
type Func func(r *stream.Record) []byte

// A Finder is a Func that says more of what it has found.
type Finder func(r *stream.Record) Value

// A Value is what a path leads to.
type Value struct {
	Text []byte
	// Unreadable says that the record may well have the field, but can't be read, as when its schema can't be used.
	// Whoever acts on the field must then assume the worst.
	Unreadable bool

	kind kind
}

// A kind is a value's type, as far as its format tells.
type kind uint8

const (
	untyped kind = iota
	aString
	aNumber
)

// IsString reports whether the record's format calls the field a string.
func (v Value) IsString() bool { return v.kind == aString }

// Normal is the text, but with a number in the form of NormalNumber.
func (v Value) Normal() []byte {
	if v.kind == aNumber {
		return NormalNumber(v.Text)
	}
	return v.Text
}

// A reader follows a path into the bytes of a header, a key or a value.
type reader func(data []byte) Value

// Func returns the function that reads a field which has passed its Check. A number is returned as it is written.
// Schemas may be nil unless the field has a Path.
func (f Field) Func(schemas *Schemas) Func {
	find := f.Finder(schemas)
	return func(r *stream.Record) []byte { return find(r).Text }
}

// NormalFunc is like Func, but returns a number in the form of NormalNumber.
func (f Field) NormalFunc(schemas *Schemas) Func {
	find := f.Finder(schemas)
	return func(r *stream.Record) []byte { return find(r).Normal() }
}

// Finder is like Func, but returns the whole Value.
func (f Field) Finder(schemas *Schemas) Finder {
	find := f.pathFinder(schemas)
	for _, change := range f.textChanges() {
		before := find
		find = func(r *stream.Record) Value {
			found := before(r)
			return Value{Text: change(found.Text), Unreadable: found.Unreadable}
		}
	}
	for _, other := range f.Else {
		first, second := find, other.Finder(schemas)
		find = func(r *stream.Record) Value {
			if found := first(r); len(found.Text) > 0 || found.Unreadable {
				return found
			}
			return second(r)
		}
	}
	return find
}

func (f Field) pathFinder(schemas *Schemas) Finder {
	part, header := registry.Value, f.Header
	if f.Key {
		part = registry.Key
	}
	pick := func(r *stream.Record) []byte {
		if header != "" {
			return r.Header(header)
		}
		return part.Of(r)
	}
	_, path := f.Route()
	steps, _ := parsePath(path) // Check has seen to it
	switch {
	case f.JSON != "":
		read := jsonReader(steps)
		return func(r *stream.Record) Value {
			body, err := registry.Unframed(pick(r))
			if err != nil {
				return schemas.fail(err)
			}
			return read(body)
		}
	case f.MessagePack != "":
		return func(r *stream.Record) Value { return followMessagePack(pick(r), steps) }
	case f.DescriptorFile != "":
		return f.describedFinder(schemas, part, steps)
	case f.Path != "":
		return schemas.finder(part, steps)
	default:
		return func(r *stream.Record) Value { return Value{Text: pick(r)} }
	}
}
