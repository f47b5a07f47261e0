package registry

import (
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// TimestampMessage is Protobuf's own type for a time. Its field 1 has the seconds, and field 2 the nanoseconds.
const TimestampMessage protoreflect.FullName = "google.protobuf.Timestamp"

type protobufRecord struct{ root protoreflect.Message }

func (r protobufRecord) Field(path string) (string, bool) {
	message, null := r.root, false
	var field protoreflect.FieldDescriptor
	var value protoreflect.Value
	for name := range strings.SplitSeq(path, ".") {
		if message == nil {
			return "", false
		}
		field = message.Descriptor().Fields().ByTextName(name)
		if field == nil || field.IsList() || field.IsMap() {
			return "", false
		}
		null = null || field.HasPresence() && !message.Has(field)
		value, message = message.Get(field), nil
		if field.Message() != nil {
			message = value.Message()
		}
	}
	switch {
	case null:
		return "", true
	case message != nil && message.Descriptor().FullName() == TimestampMessage:
		fields := message.Descriptor().Fields()
		at := time.Unix(message.Get(fields.ByNumber(1)).Int(), message.Get(fields.ByNumber(2)).Int())
		return at.UTC().Format(time.RFC3339Nano), true
	case message != nil:
		return "", false
	default:
		return ProtobufText(field, value), true
	}
}

// ProtobufText is the value of a field that is no message, as Record.Field gives it.
func ProtobufText(field protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch field.Kind() {
	case protoreflect.BytesKind:
		return string(value.Bytes())
	case protoreflect.FloatKind:
		return strconv.FormatFloat(value.Float(), 'f', -1, 32)
	case protoreflect.DoubleKind:
		return strconv.FormatFloat(value.Float(), 'f', -1, 64)
	case protoreflect.EnumKind:
		if symbol := field.Enum().Values().ByNumber(value.Enum()); symbol != nil {
			return string(symbol.Name())
		}
	}
	return value.String()
}
