package extract_test

import (
	"encoding/binary"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/registry"
	"github.com/fairway/fairway/pkg/registry/registrytest"
	"github.com/fairway/fairway/pkg/stream"
)

func withID(id uint32, body string) stream.Record {
	return stream.Record{Value: append(binary.BigEndian.AppendUint32([]byte{0}, id), body...)}
}

// find loads a batch, which must work, and reads a field of each record.
func find(tb testing.TB, f field, schemas *extract.Schemas, records ...stream.Record) (found []extract.Value) {
	finder := f.Finder(schemas)
	require.NoError(tb, schemas.Load(tb.Context(), records))
	for i := range records {
		found = append(found, finder(&records[i]))
	}
	return found
}

var tenant = field{Path: "after.tenant"}

func TestAnAnswerForOneIDAloneStopsNothing(t *testing.T) {
	for _, status := range []int{400, 403, 404, 422, 500} {
		o := newOrders(t)
		o.server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			isOdd := strings.HasPrefix(r.URL.Path, "/schemas/ids/") && r.URL.Path != "/schemas/ids/1"
			if isOdd {
				w.WriteHeader(status)
			}
			return isOdd
		})
		schemas := o.schemas()
		found := find(t, tenant, schemas, withID(1<<31, "junk"), withID(77, "x"), stream.Record{Value: o.avro})
		assert.Equal(t, []extract.Value{{}, {Unreadable: true}}, found[:2], status)
		assert.Equal(t, "acme", string(found[2].Text))
		assert.Contains(t, schemas.Unreadable(), "schema 77 can't be used: the registry answers")
	}
}

func TestAPassingErrorIsNoVerdict(t *testing.T) {
	o := newOrders(t)
	var requests atomic.Int32
	o.server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		fails := strings.HasPrefix(r.URL.Path, "/schemas/") && requests.Add(1) <= 2
		if fails {
			w.WriteHeader(http.StatusInternalServerError)
		}
		return fails
	})
	assert.Equal(t, "acme", string(find(t, tenant, o.schemas(), stream.Record{Value: o.avro})[0].Text))
}

func TestJunkIDsCostABatchFewRequestsAndHideNoSchema(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, junk := range map[string]func(i int) uint32{
		"random": func(int) uint32 { return random.Uint32() }, "counting": func(i int) uint32 { return uint32(i) + 3 },
	} {
		o := newOrders(t)
		o.server.SeedSchema("far", 1, 2e9, sr.Schema{Schema: avroOrder})
		var requests atomic.Int32
		o.server.Intercept(func(http.ResponseWriter, *http.Request) bool { requests.Add(1); return false })
		var records []stream.Record
		for i := range 5000 {
			records = append(records, withID(junk(i), "junk"))
		}
		far := withID(2e9, string(o.avro[5:]))
		records = append(records, stream.Record{Value: o.protobuf}, far, far)

		found := find(t, tenant, o.schemas(), records...)
		assert.Less(t, requests.Load(), int32(100), name)
		for _, sound := range found[5000:] {
			assert.Equal(t, "acme", string(sound.Text), name)
		}
	}
}

// A schema that junk does hide is never taken for one that doesn't exist, and is found once the junk is over.
func TestAnIDThatWasNotAskedForIsUnreadable(t *testing.T) {
	o := newOrders(t)
	o.server.SeedSchema("far", 1, 9000, sr.Schema{Schema: avroOrder})
	records, schemas := []stream.Record{withID(9000, string(o.avro[5:]))}, o.schemas()
	for id := range uint32(100) {
		records = append(records, withID(100+id, "junk"))
	}
	assert.True(t, find(t, tenant, schemas, records...)[0].Unreadable)
	assert.Equal(t, "acme", string(find(t, tenant, schemas, records[0])[0].Text))
}

func TestManySchemasInOneBatchAreAllFound(t *testing.T) {
	o := newOrders(t)
	var records []stream.Record
	for id := 10; id < 110; id++ {
		o.server.SeedSchema("many", id, id, sr.Schema{Schema: avroOrder})
		records = append(records, withID(uint32(id), string(o.avro[5:])))
	}
	for _, found := range find(t, tenant, o.schemas(), records...) {
		require.Equal(t, "acme", string(found.Text))
	}
}

func TestWhatCannotBeUsedIsUnreadableAndSaysWhy(t *testing.T) {
	o := newOrders(t)
	o.server.SeedSchema("lacks", 1, 3, sr.Schema{
		Type: sr.TypeProtobuf, Schema: `syntax = "proto3"; import "gone.proto"; message Order { Gone after = 1; }`,
	})
	sound, denied := uuid.New(), uuid.New()
	glue := registry.Config{Glue: registrytest.Glue(t, map[uuid.UUID]registrytest.GlueSchema{
		sound: {DataFormat: "AVRO", SchemaDefinition: avroOrder}, denied: {Error: "AccessDeniedException"},
	})}
	framed := func(id uuid.UUID, padding int) stream.Record {
		return stream.Record{Value: registrytest.GlueFrame(id, true, slices.Concat(o.avro[5:], make([]byte, padding)))}
	}
	for want, c := range map[string]struct {
		config registry.Config
		record stream.Record
	}{
		"Gone":                         {registryAt(o.server.URL()), withID(3, "\x00")},
		"see registry.glue":            {registryAt(o.server.URL()), framed(sound, 0)},
		"none is set":                  {glue, stream.Record{Value: o.avro}},
		"denies glue:GetSchemaVersion": {glue, framed(denied, 0)},
		"more than 8 MiB":              {glue, framed(sound, 8<<20)},
	} {
		// Another place may have another name, which no rule is for.
		place := field{Path: "after.tenant", Separator: ":", Else: []field{{Key: true}}}
		c.record.Key = []byte("other")
		schemas := extract.NewSchemas(c.config, "orders")
		assert.Equal(t, []extract.Value{{Unreadable: true}}, find(t, place, schemas, c.record), want)
		assert.Contains(t, schemas.Unreadable(), want)
	}

	schemas, cut := extract.NewSchemas(glue, "orders"), stream.Record{Value: framed(sound, 0).Value[:30]}
	assert.Equal(t, []extract.Value{{}, {}}, find(t, tenant, schemas, framed(uuid.New(), 0), cut))
	assert.Empty(t, schemas.Unreadable())

	glue.Glue.AccessKey = "wrong"
	schemas = extract.NewSchemas(glue, "orders")
	tenant.Func(schemas)
	assert.ErrorContains(t, schemas.Load(t.Context(), []stream.Record{framed(sound, 0)}), "UnrecognizedClient")
}

// Whatever a key, a value and the headers with ids hold, a registry that is up lets the batch through.
func FuzzNoRecordStopsALoad(f *testing.F) {
	o, version := newOrders(f), uuid.UUID{1}
	byGlobalID := map[string]string{"/ids/globalIds/2": protoOrder}
	config := registryAt(registrytest.Apicurio(f, byGlobalID, o.server.Handler()))
	config.Glue = registrytest.Glue(f, map[uuid.UUID]registrytest.GlueSchema{
		version: {DataFormat: "PROTOBUF", SchemaDefinition: protoOrder},
	})
	for _, data := range [][]byte{
		o.avro, o.protobuf, withID(2, string(o.protobuf[6:])).Value, withID(1<<31, "").Value,
		withID(0, "\x00\x00\x00\x02\x07\n\x05Order"+string(o.protobuf[6:])).Value,
		registrytest.GlueFrame(version, false, o.protobuf[5:]), registrytest.GlueFrame(version, true, o.protobuf[5:]),
	} {
		f.Add(data, []byte(nil))
	}
	f.Add(o.protobuf[6:], []byte("\x010123456789abcdef\x00"))
	f.Add(o.protobuf[6:], []byte("\x00\x00\x00\x00\x00\x00\x00\x02"))
	schemas := extract.NewSchemas(config, "orders")
	finders := []extract.Finder{tenant.Finder(schemas), field{JSON: "a"}.Finder(schemas)}
	f.Fuzz(func(t *testing.T, data, id []byte) {
		records := []stream.Record{{Value: data, Headers: []*stream.Header{
			{Key: []byte("__value_schema_id"), Value: id}, {Key: []byte("apicurio.value.globalId"), Value: id},
		}}}
		require.NoError(t, schemas.Load(t.Context(), records))
		for _, finder := range finders {
			found := finder(&records[0])
			require.False(t, found.Unreadable && len(found.Text) > 0)
		}
	})
}
