package extract_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/registry"
	"github.com/fairway/fairway/pkg/registry/registrytest"
	"github.com/fairway/fairway/pkg/stream"
)

func newRegistry(t *testing.T) (*srfake.Registry, *extract.Schemas) {
	server := srfake.New()
	t.Cleanup(server.Close)
	return server, extract.NewSchemas(registryAt(server.URL()), "orders")
}

func TestProtobufThatOnlyARegistryWouldTake(t *testing.T) {
	for _, c := range []struct{ schema, record, path, want string }{
		{`import "google/type/date.proto"; message Order { google.type.Date day = 1; }`,
			"\n\x03\x08\xeb\x0f", "day.year", "2027"},
		{`import "google/type/dayofweek.proto"; message Order { google.type.DayOfWeek day = 1; }`,
			"\x08\x02", "day", "TUESDAY"},
		{`import "google/protobuf/wrappers.proto"; import "google/type/color.proto";
			message Order { google.protobuf.StringValue by = 1; google.type.Color c = 2; }`,
			"\n\x03\n\x01a", "by.value", "a"},
		{`import "confluent/meta.proto"; import "confluent/type/decimal.proto";
			option (confluent.file_meta).doc = "Orders";
			message Order {
				confluent.type.Decimal sum = 1 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}];
			}`, "\n\x02\x18\x02", "sum.scale", "2"},
		{`import "confluent/types/decimal.proto"; message Order { confluent.type.Decimal sum = 1; }`,
			"\n\x02\x18\x02", "sum.scale", "2"},
		{`import "buf/validate/validate.proto";
			message Order { string tenant_id = 1 [json_name = "who", (buf.validate.field).string.min_len = 1]; }`,
			"\n\x01a", "who", "a"},
		{`message Order {
				repeated TagsEntry tags = 1;
				message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
			}`, "\n\x06\n\x01k\x12\x01v", "tags.k", "v"},
		{`enum Tier { option allow_alias = true; FREE = 0; TRIAL = 0; }
			message Order { optional string tenant_id = 1; Tier tier = 2; }`, "\n\x01a", "tenantId", "a"},
	} {
		server, schemas := newRegistry(t)
		server.SeedSchema("orders-value", 1, 1,
			sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; ` + c.schema})
		assert.Equal(t, c.want, nameIn(t, field{Path: c.path}, schemas, withID(1, "\x00"+c.record)),
			"%s: %s", c.schema, schemas.Unreadable())
	}
}

func TestAvroThatOnlyARegistryWouldTake(t *testing.T) {
	for _, first := range []string{
		`{"name":"order-id","type":"string"}`,
		`{"name":"1st","type":{"type":"enum","name":"a-b","namespace":"my-db.x","symbols":["in stock"],"default":"?"}}`,
		`{"name":"note","type":"string","default":null}`,
		`{"name":"note","type":["null","string"],"default":7}`,
		`{"name":"note","type":"string","aliases":["tenant"],"order":"up"}`,
		`{"name":"sum","type":{"type":"bytes","logicalType":"decimal","precision":2,"scale":5}}`,
		`{"name":"sum","type":{"type":"bytes","logicalType":"decimal"}}`,
	} {
		server, schemas := newRegistry(t)
		server.SeedSchema("orders-value", 1, 1, sr.Schema{Schema: `{"type":"record","name":"Order","fields":[` + first +
			`,{"name":"tenant","type":"string"},
			{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}}]}`})
		record := withID(1, "\x00\x08acme\x02")
		assert.Equal(t, "acme", nameIn(t, field{Path: "tenant"}, schemas, record),
			"%s: %s", first, schemas.Unreadable())
		assert.Equal(t, "1970-01-01T00:00:00.001Z", nameIn(t, field{Path: "at"}, schemas, record))
	}
}

// seedBuyer registers an order, 2, that refers to a buyer, 1, whose tenant is the field with that number.
func seedBuyer(server *srfake.Registry, context, subject string, number int) {
	server.SeedSchema(context+"buyer", 1, 1, sr.Schema{
		Type: sr.TypeProtobuf, Schema: fmt.Sprintf(`syntax = "proto3"; message Buyer { string tenant = %d; }`, number),
	})
	server.SeedSchema(context+subject, 1, 2, sr.Schema{
		Type:       sr.TypeProtobuf,
		Schema:     fmt.Sprintf(`syntax = "proto3"; import "b.proto"; message Order%d { Buyer buyer = 1; }`, number),
		References: []sr.SchemaReference{{Name: "b.proto", Subject: "buyer", Version: 1}},
	})
}

const ofTwoTenants = "\n\x0c\n\x03one\x12\x03two\x18\x01"

var buyer = field{Path: "buyer.tenant"}

func TestASchemaAndItsReferencesAreTakenFromTheTopicsContext(t *testing.T) {
	server, schemas := newRegistry(t)
	seedBuyer(server, "", "other-value", 1)
	seedBuyer(server, ":.shop:", "orders-value", 2)
	record := withID(2, "\x00"+ofTwoTenants)
	assert.Equal(t, "two", nameIn(t, buyer, schemas, record))

	for url, want := range map[string]string{server.URL(): "one", server.URL() + "/contexts/.shop": "two"} {
		ofNoSubject := extract.NewSchemas(registryAt(url), "renamed")
		assert.Equal(t, want, nameIn(t, buyer, ofNoSubject, record), url)
	}

	client, err := sr.NewClient(sr.URLs(server.URL()))
	require.NoError(t, err)
	registered, err := client.SchemaByVersion(t.Context(), ":.shop:orders-value", 1)
	require.NoError(t, err)
	id, err := new(sr.ConfluentHeader).AppendEncodeGUID(nil, registered.GUID, []int{0})
	require.NoError(t, err)
	assert.Equal(t, "two", nameIn(t, buyer, schemas, stream.Record{
		Value: []byte(ofTwoTenants), Headers: []*stream.Header{{Key: []byte("__value_schema_id"), Value: id}},
	}))
}

func TestSoftDeletedSchemasAreRead(t *testing.T) {
	server, schemas := newRegistry(t)
	seedBuyer(server, "", "orders-value", 1)
	client, err := sr.NewClient(sr.URLs(server.URL()))
	require.NoError(t, err)
	for _, subject := range []string{"orders-value", "buyer"} {
		_, err := client.DeleteSubject(t.Context(), subject, sr.SoftDelete)
		require.NoError(t, err)
	}
	assert.Equal(t, "one", nameIn(t, buyer, schemas, withID(2, "\x00"+ofTwoTenants)))
}

func TestWithoutIndexesTheMessageIsTheOneThatFits(t *testing.T) {
	server, schemas := newRegistry(t)
	server.SeedSchema("orders-value", 1, 1, sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3";
		message Buyer { string tenant = 1; string town = 2; }
		message Order { string id = 1; Buyer buyer = 2; }
		message Refund { int64 id = 1; Buyer buyer = 3; }`})
	for record, want := range map[string]string{
		"\n\x017\x12\x03\n\x01a": "a", "\x08\x07\x1a\x03\n\x01b": "b", "\x12\x03\n\x01c": "c", "\x20\x01": "",
	} {
		assert.Equal(t, want, nameIn(t, buyer, schemas, withID(1, record)), "%q", record)
	}
}

func FuzzASchemaIsUsableOrSaysWhyNot(f *testing.F) {
	f.Add(avroOrder, true)
	f.Add(protoOrder, false)
	f.Add(`import "(the schema)"; import "confluent/types/decimal.proto"; message A { group B = 1 {} }`, false)
	var answer atomic.Pointer[[]byte]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(*answer.Load())
	}))
	f.Cleanup(server.Close)
	f.Fuzz(func(t *testing.T, text string, isAvro bool) {
		format := "PROTOBUF"
		if isAvro {
			format = "AVRO"
		}
		body, _ := json.Marshal(map[string]string{"SchemaDefinition": text, "DataFormat": format})
		answer.Store(&body)
		glue := registry.Glue{Region: "eu-west-1", Endpoint: server.URL}
		glue.AccessKey, glue.SecretKey = "test-key", "test-secret"
		schemas := extract.NewSchemas(registry.Config{Glue: glue}, "orders")
		record := stream.Record{Value: registrytest.GlueFrame(uuid.UUID{1}, false, []byte("\x00\x1a\x03\x12\x01a"))}
		require.Equal(t, find(t, tenant, schemas, record)[0].Unreadable, schemas.Unreadable() != "")
	})
}
