package registry

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"strconv"
	"sync"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zlib"

	"github.com/fairway/fairway/pkg/stream"
)

// An ID names a schema in a registry.
type ID struct {
	uuid   uuid.UUID
	number uint64
	kind   idKind
}

type idKind uint8

const (
	shortID idKind = iota + 1 // of 4 bytes
	longID                    // Apicurio's, of 8 bytes
	guid                      // Confluent's
	glueVersion
)

func (id ID) String() string {
	if id.kind == guid || id.kind == glueVersion {
		return id.uuid.String()
	}
	return strconv.FormatUint(id.number, 10)
}

// isPossible is false for a number that is negative in Java, in which the registries count.
func (id ID) isPossible() bool {
	return id.number <= math.MaxInt32 || id.kind == longID && id.number <= math.MaxInt64
}

// A Frame is a key or a value that names its schema.
type Frame struct {
	ID ID

	body       []byte
	compressed bool
	// If the id was in a header, then so is the name or the indexes of a Protobuf record's message.
	inHeader      bool
	name, indexes []byte
}

// Unframe reads the id that comes before a record:
//
//	Confluent  0x00 | id, 4 bytes | the record
//	Apicurio   0x00 | id, 8 bytes | the record
//	Glue       0x03 | 0x00, or 0x05 for zlib | UUID, 16 bytes | the record
//
// Ids count up from 1. So one of 8 bytes starts with five zeros, and one of 4 bytes is never all zeros.
func Unframe(data []byte) (_ Frame, framed bool) {
	switch {
	case len(data) >= 9 && string(data[:6]) == "\x00\x00\x00\x00\x00\x00":
		return Frame{ID: ID{kind: longID, number: binary.BigEndian.Uint64(data[1:])}, body: data[9:]}, true
	case len(data) >= 5 && data[0] == 0:
		return Frame{ID: ID{kind: shortID, number: uint64(binary.BigEndian.Uint32(data[1:]))}, body: data[5:]}, true
	case len(data) >= 18 && data[0] == 3 && (data[1] == 0 || data[1] == 5):
		id := ID{kind: glueVersion, uuid: uuid.UUID(data[2:])}
		return Frame{ID: id, body: data[18:], compressed: data[1] == 5}, true
	default:
		return Frame{}, false
	}
}

// Unframed returns data without its frame, if it has one.
func Unframed(data []byte) ([]byte, error) {
	if frame, framed := Unframe(data); framed {
		return frame.Body()
	}
	return data, nil
}

// A Part is a record's value or its key.
type Part uint8

// The parts.
const (
	Value Part = iota
	Key
)

// partNames are what the serializers call a part's subject, after the topic's name, and its headers.
var partNames = [...]struct{ subject, confluentID, apicurioID, apicurioMessage string }{
	Value: {"-value", "__value_schema_id", "apicurio.value.globalId", "apicurio.protobuf.type"},
	Key:   {"-key", "__key_schema_id", "apicurio.key.globalId", "apicurio.protobuf.type.key"},
}

// Of returns that part of a record.
func (p Part) Of(r *stream.Record) []byte {
	if p == Key {
		return r.Key
	}
	return r.Value
}

// Frame is Unframe for a record, which may have the id in a header. That comes first, as it does for deserializers.
//
//	Confluent  0x01 | GUID, 16 bytes | Protobuf only: the message's indexes
//	Apicurio   id, 8 bytes
func (p Part) Frame(r *stream.Record) (_ Frame, framed bool) {
	data, names := p.Of(r), &partNames[p]
	if data == nil || len(r.Headers) == 0 {
		return Unframe(data)
	}
	if h := r.Header(names.confluentID); len(h) >= 17 && h[0] == 1 {
		return Frame{ID: ID{kind: guid, uuid: uuid.UUID(h[1:])}, body: data, inHeader: true, indexes: h[17:]}, true
	}
	if h := r.Header(names.apicurioID); len(h) == 8 {
		id := ID{kind: longID, number: binary.BigEndian.Uint64(h)}
		return Frame{ID: id, body: data, inHeader: true, name: r.Header(names.apicurioMessage)}, true
	}
	return Unframe(data)
}

// maxInflated is eight times the largest record that Kafka takes by default.
const maxInflated = 8 << 20

// ErrTooLarge is the error for a compressed record that grows past the limit.
var ErrTooLarge = errors.New("a record in Glue's frame has more than 8 MiB once it is decompressed")

// inflaters are reused, since each has tens of kilobytes of tables.
var inflaters sync.Pool

// Body returns the record behind the frame, decompressed.
func (f *Frame) Body() ([]byte, error) {
	if !f.compressed {
		return f.body, nil
	}
	var err error
	inflater, reused := inflaters.Get().(io.ReadCloser)
	if reused {
		err = inflater.(zlib.Resetter).Reset(bytes.NewReader(f.body), nil)
	} else {
		inflater, err = zlib.NewReader(bytes.NewReader(f.body))
	}
	if err != nil {
		return nil, err
	}
	defer inflaters.Put(inflater)
	body, err := io.ReadAll(io.LimitReader(inflater, maxInflated+1))
	if len(body) > maxInflated {
		return nil, ErrTooLarge
	}
	return body, err
}
