package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/fairway/fairway/pkg/stream"
)

// A Record is a key or a value that has been decoded whole. That is for tools that must refuse a damaged record, and
// tell a null from a missing field. The services read names with package extract, which skips to the one field.
type Record interface {
	// Field returns the field at a path of names between dots, and whether there is one. A null is empty text,
	// a number is in decimal, and a field whose type is a time is in RFC 3339.
	Field(path string) (string, bool)
}

// Decode reads the cache's part of a record: plain JSON, or Avro, Protobuf or JSON in a frame.
// The result is valid for as long as the record is.
func (c *Cache) Decode(ctx context.Context, r *stream.Record) (Record, error) {
	frame, framed := c.part.Frame(r)
	if !framed {
		return decodeJSON(c.part.Of(r))
	}
	schema, err := c.Get(ctx, frame.ID)
	if errors.Is(err, ErrNoRegistry) {
		if record, err := new(Parsed).Decode(&frame); err == nil { // JSON needs none
			return record, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return schema.Decode(&frame)
}

// Decode takes a frame with this schema's id.
func (p *Parsed) Decode(frame *Frame) (Record, error) {
	body, err := frame.Body()
	switch {
	case err != nil:
		return nil, err
	case p.Avro != nil:
		var record avroRecord
		_, err := p.Avro.Decode(body, &record.root)
		return record, err
	case p.Protobuf != nil:
		descriptor, body := p.Protobuf.Cut(frame, body)
		if descriptor == nil {
			return nil, errors.New("it is none of its schema's messages")
		}
		message := dynamicpb.NewMessage(descriptor)
		return protobufRecord{message}, proto.Unmarshal(body, message)
	default:
		return decodeJSON(body)
	}
}

// AsJSON is Decode for finding out which fields there are.
func (p *Parsed) AsJSON(frame *Frame) ([]byte, error) {
	record, err := p.Decode(frame)
	if err != nil {
		return nil, err
	}
	switch r := record.(type) {
	case avroRecord:
		return json.Marshal(r.root)
	case protobufRecord:
		return protojson.MarshalOptions{UseProtoNames: true}.Marshal(r.root.Interface())
	default:
		return frame.Body()
	}
}

// JSON is a Record that is a JSON object.
type JSON []byte

func decodeJSON(data []byte) (Record, error) {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	if !bytes.HasPrefix(data, []byte("{")) || !gjson.ValidBytes(data) {
		return nil, errors.New("it is no JSON object")
	}
	return JSON(data), nil
}

// Field implements Record.
func (j JSON) Field(path string) (string, bool) {
	field := gjson.GetBytes(j, path)
	return field.String(), field.Exists()
}
