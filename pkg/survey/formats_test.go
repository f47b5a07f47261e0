package survey_test

import (
	"cmp"
	"fmt"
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
	"github.com/fairway/fairway/pkg/survey"
)

// In the records, the tenant's name is 4 bytes long and stands in place of %s.
const (
	avroBuyer  = `{"type":"record","name":"Buyer","fields":[{"name":"tenant","type":"string"}]}`
	avroOrder  = `{"type":"record","name":"Order","fields":[{"name":"buyer","type":` + avroBuyer + `}]}`
	avroRecord = "\x08%s"

	// Order fits the record no better than Basket, so only the frame can tell that it is one.
	protoOrder = `syntax = "proto3"; package shop;
		message Basket { Order.Buyer owner = 1; }
		message Order { message Buyer { string tenant = 1; } Buyer buyer = 1; }
		message Address { int32 zip = 1; }`
	protoRecord = "\n\x06\n\x04%s"

	jsonRecord = `{"buyer":{"tenant":"%s"}}`
)

func TestEachFormatIsFound(t *testing.T) {
	server := srfake.New()
	defer server.Close()
	server.SeedSchema("avro", 1, 1, sr.Schema{Schema: avroOrder})
	server.SeedSchema("protobuf", 1, 2, sr.Schema{Type: sr.TypeProtobuf, Schema: protoOrder})
	server.SeedSchema("one", 1, 3, sr.Schema{Type: sr.TypeProtobuf, Schema: `syntax = "proto3";
		message Buyer { string tenant = 1; } message Order { Buyer buyer = 1; }`})
	client, err := sr.NewClient(sr.URLs(server.URL()))
	require.NoError(t, err)
	guidHeader := func(subject, indexes string) []string {
		registered, err := client.SchemaByVersion(t.Context(), subject, 1)
		require.NoError(t, err)
		guid := uuid.MustParse(registered.GUID)
		return []string{"__value_schema_id", "\x01" + string(guid[:]) + indexes}
	}
	confluent := registry.Config{Server: registry.Server{URL: server.URL()}}

	// The global ids are the content ids the other way round.
	var apicurio registry.Config
	apicurio.URL = registrytest.Apicurio(t, map[string]string{
		"/ids/globalIds/1":            protoOrder,
		"/ids/globalIds/2":            `{"type":"record","name":"Order","fields":[{"name":"buyer","type":"Buyer"}]}`,
		"/ids/globalIds/2/references": `[{"groupId":null,"artifactId":"buyer","version":"1","name":"Buyer"}]`,

		"/groups/default/artifacts/buyer/versions/1": avroBuyer,
	}, server.Handler())
	byContent := registry.Config{Server: apicurio.Server, ContentIDs: true}
	const one, two = "\x00\x00\x00\x00\x00\x00\x00\x01", "\x00\x00\x00\x00\x00\x00\x00\x02"

	avroID, protoID := uuid.New(), uuid.New()
	glue := registry.Config{Glue: registrytest.Glue(t, map[uuid.UUID]registrytest.GlueSchema{
		avroID:  {DataFormat: "AVRO", SchemaDefinition: avroOrder},
		protoID: {DataFormat: "PROTOBUF", SchemaDefinition: protoOrder},
	})}

	const bySchema = `{field: "buyer.tenant"}`
	for name, c := range map[string]struct {
		config  registry.Config
		value   string
		glue    uuid.UUID
		headers []string
		want    string
	}{
		"a GUID, Avro":     {config: confluent, value: avroRecord, headers: guidHeader("avro", "")},
		"a GUID, Protobuf": {config: confluent, value: protoRecord, headers: guidHeader("protobuf", "\x02\x02")},
		"no indexes":       {config: confluent, value: "\x00\x00\x00\x00\x03" + protoRecord},

		"8 bytes, Confluent's API": {config: confluent, value: "\x00" + one + avroRecord},
		"8 bytes, content id":      {config: byContent, value: "\x00" + one + avroRecord},
		"8 bytes, Avro":            {config: apicurio, value: "\x00" + two + avroRecord},
		"8 bytes, Protobuf":        {config: apicurio, value: "\x00" + one + "\x07\n\x05Order" + protoRecord},
		"8 bytes, JSON":            {value: "\x00" + one + jsonRecord, want: `{json: "buyer.tenant"}`},
		"4 bytes, Apicurio":        {config: apicurio, value: "\x00\x00\x00\x00\x02\x07\n\x05Order" + protoRecord},
		"Apicurio's headers": {config: apicurio, value: protoRecord,
			headers: []string{"apicurio.value.globalId", one, "apicurio.protobuf.type", "Order"}},

		"Glue, Avro":     {config: glue, glue: avroID, value: avroRecord},
		"Glue, Protobuf": {config: glue, glue: protoID, value: "\x02" + protoRecord},
		"Glue, JSON":     {glue: avroID, value: jsonRecord, want: `{json: "buyer.tenant"}`},

		"MessagePack":       {value: "\x81\xa5buyer\x81\xa6tenant\xa4%s", want: `{msgpack: "buyer.tenant"}`},
		"MessagePack array": {value: "\x92\x07\xa4%s", want: `{msgpack: "[1]"}`},
	} {
		var records []stream.Record
		for i := range 60 {
			r := stream.Record{Value: fmt.Appendf(nil, c.value, []string{"bigg", "bigg", "acme"}[i%3])}
			if c.glue != uuid.Nil {
				r.Value = registrytest.GlueFrame(c.glue, i%2 == 0, r.Value)
			}
			for h := 0; h < len(c.headers); h += 2 {
				r.Headers = append(r.Headers, &stream.Header{Key: []byte(c.headers[h]), Value: []byte(c.headers[h+1])})
			}
			records = append(records, r)
		}
		found, err := survey.Of(t.Context(), extract.NewSchemas(c.config, "orders"), records)
		require.NoError(t, err, name)
		require.NotEmpty(t, found.Candidates, "%s: %v", name, found)
		assert.Equal(t, cmp.Or(c.want, bySchema), survey.Setting(found.Candidates[0].Field), name)
		assert.Equal(t, `60 of 60 records named, 2 names, 66% of them "bigg"`, found.Candidates[0].Summary(), name)
	}
}

func TestASurveySaysWhyRecordsAreUnreadable(t *testing.T) {
	server := srfake.New()
	defer server.Close()
	server.SeedSchema("orders-value", 1, 1, sr.Schema{Type: sr.TypeProtobuf, Schema: `message A { optional B b = 1; }`})
	schemas := extract.NewSchemas(registry.Config{Server: registry.Server{URL: server.URL()}}, "orders")
	found, err := survey.Of(t.Context(), schemas, sample("", "\x00\x00\x00\x00\x01\x00", ""))
	require.NoError(t, err)
	assert.Contains(t, found.Shape, "values are unreadable")
	assert.Regexp(t, `schema 1 can't be used: .*A\.b`, found.Notes[0])
}

func FuzzSurvey(f *testing.F) {
	f.Add([]byte("\x81\xa5buyer\x92\x07\xa4acme"))
	f.Add(registrytest.GlueFrame(uuid.UUID{1}, true, []byte(jsonRecord)))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, err := survey.Of(t.Context(), noRegistry(), []stream.Record{{Key: data, Value: data}})
		require.NoError(t, err)
	})
}
