package extract_test

import (
	"bytes"
	"encoding/hex"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tinylib/msgp/msgp"

	"github.com/fairway/fairway/pkg/stream"
)

// packedOrder was written by Python's msgpack.
var packedOrder, _ = hex.DecodeString("" +
	"8ba26964f9a66265666f7265c0a5616674657282a46e6f7465a16ea674656e616e74a461636d65a47461677381a47465616da3726564a4" +
	"726f77739281a46e6f7465a16182a46e6f7465a162a674656e616e74a67365636f6e6407a7736576656e7468a3626967cfffffffffffff" +
	"ffffa373756dcb3ff8000000000000a26f6bc3a3726177c401ffa26174d6ff00000001")

func TestMessagePackFieldsAreFoundByTheirPaths(t *testing.T) {
	record := stream.Record{Value: packedOrder}
	for path, want := range inEither {
		assert.Equal(t, want, nameIn(t, field{MessagePack: path}, nil, record), path)
	}
	for path, want := range map[string]string{
		"7": "seventh", "big": "18446744073709551615", "sum": "1.5", "ok": "true", "raw": "\xff",
		"at": "1970-01-01T00:00:01Z", "id.more": "", "tags[0]": "", "tags[team=red].team": "",
	} {
		assert.Equal(t, want, nameIn(t, field{MessagePack: path}, nil, record), path)
	}
	assert.Equal(t, "b", nameIn(t, field{Header: "h", MessagePack: "[1]"}, nil, header("h", "\x92\x01\xa1b")))
	for _, damaged := range []string{"", "\x81\xa1a", "\x81\xa1a\xa4ac", "\xdf\xff\xff\xff\xff", "\x81\xa1a\xcd\x01"} {
		assert.Empty(t, nameIn(t, field{MessagePack: "a"}, nil, value(damaged)), "%q", damaged)
	}
}

// The walk is compared with the library's conversion of the whole record to JSON, wherever that takes the bytes.
func FuzzMessagePack(f *testing.F) {
	f.Add(packedOrder)
	f.Fuzz(func(t *testing.T, data []byte) {
		var text bytes.Buffer
		_, err := msgp.UnmarshalAsJSON(&text, data)
		// JSON has a key of bytes in base64, so only the walk can match that.
		mayHaveBytes := slices.ContainsFunc(data, func(b byte) bool { return b >= 0xc4 && b <= 0xc6 })
		for path := range inEither {
			found := field{MessagePack: path}.Finder(nil)(&stream.Record{Value: data})
			if err == nil && found.IsString() && utf8.Valid(found.Text) && !mayHaveBytes {
				require.Equal(t, nameIn(t, field{JSON: path}, nil, value(text.String())), string(found.Text), path)
			}
		}
	})
}
