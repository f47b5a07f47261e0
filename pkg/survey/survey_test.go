package survey_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/registry"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/pkg/survey"
)

// sample has three tenants, and an id for each record. TENANT and ID stand for them in the texts.
func sample(key, value, header string) (records []stream.Record) {
	for i := range 300 {
		fill := strings.NewReplacer("TENANT", []string{"big", "big", "acme", "tiny"}[i%4], "ID", fmt.Sprint(i)).Replace
		r := stream.Record{Key: []byte(fill(key)), Value: []byte(fill(value))}
		if name, text, found := strings.Cut(fill(header), ": "); found {
			r.Headers = []*stream.Header{{Key: []byte(name), Value: []byte(text)}}
		}
		records = append(records, r)
	}
	return records
}

func noRegistry() *extract.Schemas { return extract.NewSchemas(registry.Config{}, "orders") }

func TestTheLikeliestPlaceIsTheTenants(t *testing.T) {
	deletes, longs := sample("ID", `{"before":null,"after":{"tenant":"TENANT","id":ID}}`, ""), sample("", "x", "")
	deletes[0].Value = []byte(`{"before":{"tenant":"big"},"after":null}`)
	for i := range longs {
		longs[i].Key = binary.BigEndian.AppendUint64(nil, uint64(i%5))
	}
	for want, records := range map[string][]stream.Record{
		`{header: "x-tenant"}`:              sample("ID", `{"kind":"order"}`, "x-tenant: TENANT"),
		`{header: "who", encoding: "json"}`: sample("ID", "text ID", `who: "TENANT"`),
		`{key: true, separator: ":"}`:       sample("TENANT:ID", "x", ""),
		`{key: true, json: "tenant"}`:       sample(`{"tenant":"TENANT","id":ID}`, "x", ""),
		`{key: true, encoding: "integer"}`:  longs,
		`{json: "meta.org\\.name"}`: sample("ID",
			"\x00\x00\x00\x00\x21"+`{"id":ID,"meta":{"org.name":"TENANT"}}`, ""),
		`{json: "a[0].attrs[key=tenant].value"}`: sample("",
			`{"a":[{"attrs":[{"key":"n","value":ID},{"key":"tenant","value":"TENANT"}]}]}`, ""),

		`{json: "after.tenant", else: {json: "before.tenant"}}`: deletes,
		`{header: "baggage", regexp: "(?:^|[,;&] ?)tenant\\.id=([^,;&]+)"}`: sample("", "x",
			"baggage: request.id=ID,tenant.id=TENANT"),
	} {
		found, err := survey.Of(t.Context(), noRegistry(), records)
		require.NoError(t, err)
		assert.Equal(t, want, survey.Setting(found.Candidates[0].Field))
		assert.True(t, found.Candidates[0].Works(), want)
	}
}

func TestAdviceStartsWithTheNearMiss(t *testing.T) {
	records := sample("TENANT:ID", `{"customer":"TENANT"}`, "Region: TENANT")
	for want, tried := range map[string]extract.Field{
		`{header: "Region"}`: {Header: "region"}, `{key: true, separator: ":"}`: {Key: true},
		`{json: "customer"}`: {JSON: "x.custmer"},
	} {
		lines := strings.Split(survey.Advise(t.Context(), noRegistry(), records, tried), "\n")
		assert.Equal(t, `The keys are text; values are JSON; the headers are ["Region"].`, lines[0])
		assert.Equal(t, "This would work: "+want+` (300 of 300 records named, 3 names, 50% of them "big")`, lines[1])
	}
	assert.True(t, survey.Try(extract.Field{Key: true}, nil, records).NeverRepeats())
	framed := sample("", "\x00\x00\x00\x00\x01\x06TENANT", "")
	assert.Contains(t, survey.Advise(t.Context(), noRegistry(), framed, extract.Field{JSON: "tenant"}),
		"Set registry.url")
}
