package registry_test

import (
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/fairway/fairway/pkg/config"
	"github.com/fairway/fairway/pkg/registry"
	"github.com/fairway/fairway/pkg/stream"
)

var person = registry.Schema{Text: `{"type":"record","name":"Person","fields":[{"name":"name","type":"string"}]}`}

func register(t *testing.T, c registry.Server) ([]byte, error) {
	var faults config.Faults
	c.Check(&faults)
	require.NoError(t, faults.Err())
	client, err := registry.NewClient(c)
	require.NoError(t, err)
	return client.Register(t.Context(), "people-value", person)
}

func TestTLSAndALogin(t *testing.T) {
	fake := srfake.NewRegistry(srfake.WithAuth("Basic " + base64.StdEncoding.EncodeToString([]byte("me:secret"))))
	server := httptest.NewUnstartedServer(fake.Handler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	require.NoError(t, os.WriteFile(ca, certificate, 0o600))

	c := registry.Server{URL: server.URL + "/", Username: "me", Password: "secret"}
	_, err := register(t, c)
	require.ErrorContains(t, err, "registry.tls.caFile")

	c.TLS.CAFile = ca
	frame, err := register(t, c)
	require.NoError(t, err)
	assert.Equal(t, []byte{0, 0, 0, 0, 1}, frame)

	c.Password = "hunter2"
	_, err = register(t, c)
	require.ErrorContains(t, err, "refuses the login")
	require.NotErrorIs(t, err, registry.ErrUnavailable)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestAKnownSchemaNeedsNoWriteAndAnOutageIsMarked(t *testing.T) {
	server := srfake.New(srfake.WithAuth("Bearer token"))
	defer server.Close()
	server.SeedSchema("people-value", 1, 300, sr.Schema{Schema: person.Text})
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/versions") {
			w.WriteHeader(http.StatusForbidden)
			return true
		}
		return false
	})
	c := registry.Server{URL: server.URL(), Token: "token"}
	frame, err := register(t, c)
	require.NoError(t, err)
	assert.Equal(t, []byte{0, 0, 0, 1, 44}, frame)

	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	_, err = register(t, c)
	require.ErrorIs(t, err, registry.ErrUnavailable)
}

// newDecoder knows an Avro schema, 2, and a Protobuf one, 4, that each refer to another, and a JSON one, 33.
func newDecoder(tb testing.TB) *registry.Cache {
	server := srfake.New()
	tb.Cleanup(server.Close)
	server.SeedSchema("person", 1, 1, sr.Schema{Schema: person.Text})
	server.SeedSchema("avro", 1, 2, sr.Schema{
		Schema:     `{"type":"record","name":"Order","fields":[{"name":"by","type":["null","Person"]}]}`,
		References: []sr.SchemaReference{{Name: "Person", Subject: "person", Version: 1}},
	})
	server.SeedSchema("person.proto", 1, 3, sr.Schema{
		Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; message Person { string name = 1; }`,
	})
	server.SeedSchema("protobuf", 1, 4, sr.Schema{
		Type:       sr.TypeProtobuf,
		Schema:     `syntax = "proto3"; import "p.proto"; message A {} message B { message Order { Person by = 1; } }`,
		References: []sr.SchemaReference{{Name: "p.proto", Subject: "person.proto", Version: 1}},
	})
	server.SeedSchema("json", 1, 33, sr.Schema{Type: sr.TypeJSON, Schema: `{}`})
	return registry.NewCache(registry.Config{Server: registry.Server{URL: server.URL()}}, "orders", registry.Value)
}

func valueOf(data string) *stream.Record { return &stream.Record{Value: []byte(data)} }

var names = map[string]string{
	`{"by": {"name": "Al"}}`:                         "Al",
	"\ufeff{\"by\": {\"name\": null}}":               "",
	"\x00\x00\x00\x00\x21{\"by\":{\"name\":7}}":      "7",
	"\x00\x00\x00\x00\x02\x02\x04Al":                 "Al",
	"\x00\x00\x00\x00\x02\x00":                       "",
	"\x00\x00\x00\x00\x04\x04\x02\x00\n\x04\n\x02Al": "Al",
	"\x00\x00\x00\x00\x04\x04\x02\x00":               "",
}

func TestAFieldIsFoundInEachFormat(t *testing.T) {
	decoder := newDecoder(t)
	for data, want := range names {
		record, err := decoder.Decode(t.Context(), valueOf(data))
		require.NoError(t, err, "%q", data)
		name, found := record.Field("by.name")
		assert.True(t, found, "%q", data)
		assert.Equal(t, want, name)
		_, found = record.Field("to.name")
		assert.False(t, found)
	}
	for _, data := range []string{
		"", "{", "\x00\x00\x00\x00\x09", "\x00\x00\x00\x00\x02\x02", "\x00\x00\x00\x00\x04\x02\x08",
	} {
		_, err := decoder.Decode(t.Context(), valueOf(data))
		require.Error(t, err, "%q", data)
	}
	decoder = registry.NewCache(registry.Config{}, "orders", registry.Value)
	_, err := decoder.Decode(t.Context(), valueOf("\x00\x00\x00\x00\x02\x00"))
	require.ErrorIs(t, err, registry.ErrNoRegistry)
}

func FuzzDecode(f *testing.F) {
	decoder := newDecoder(f)
	for data := range names {
		f.Add([]byte(data), "by.name")
	}
	f.Fuzz(func(t *testing.T, data []byte, path string) {
		if record, err := decoder.Decode(t.Context(), &stream.Record{Value: data}); err == nil {
			text, found := record.Field(path)
			require.True(t, found || text == "")
		}
	})
}
