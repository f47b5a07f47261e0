package registry

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/sr"
)

// apicurio is version 2 of Apicurio's own API, which its releases 2 and 3 both have. The serializers that write 8 bytes
// write a global id. Its imitation of Confluent's API would take that for a content id, and give another schema.
type apicurio struct{ *sr.Client }

// apicurioURL returns the address of that API, if the registry's address is one of Apicurio's.
func apicurioURL(registry string) (_ string, isApicurio bool) {
	for _, path := range []string{"/apis/ccompat/", "/apis/registry/"} {
		if server, _, found := strings.Cut(registry, path); found {
			return server + "/apis/registry/v2", true
		}
	}
	return "", false
}

func (a apicurio) ping(ctx context.Context) error {
	return a.Do(sr.WithParams(ctx, sr.Limit(1)), http.MethodGet, "/search/artifacts", nil, nil)
}

func (a apicurio) schema(ctx context.Context, id ID, _ string) (document, error) {
	found, err := a.document(ctx, "/ids/globalIds/"+id.String())
	if answer := answerIn(err); answer.StatusCode == http.StatusNotFound && found.text == "" {
		return found, cmp.Or(a.ping(ctx), ErrMissing) // a wrong URL gets a 404 too
	}
	return found, err
}

func (a apicurio) document(ctx context.Context, path string) (document, error) {
	var text []byte
	if err := a.Do(ctx, http.MethodGet, path, nil, &text); err != nil {
		return document{}, err
	}
	var references []struct{ GroupID, ArtifactID, Version, Name string }
	err := a.Do(ctx, http.MethodGet, path+"/references", nil, &references)
	d := document{format: formatOf(text), text: string(text)}
	for _, r := range references {
		path := fmt.Sprintf("/groups/%s/artifacts/%s/versions/%s",
			url.PathEscape(cmp.Or(r.GroupID, "default")), url.PathEscape(r.ArtifactID), url.PathEscape(r.Version))
		fetch := func() (document, error) { return a.document(ctx, path) }
		d.references = append(d.references, reference{name: r.Name, fetch: fetch})
	}
	return d, err
}

// formatOf goes by a schema's text, which is all that Apicurio gives for an id.
func formatOf(text []byte) sr.SchemaType {
	schema := gjson.ParseBytes(text)
	switch {
	case !gjson.ValidBytes(text):
		return sr.TypeProtobuf
	case schema.Get("$schema").Exists(), schema.Get("properties").Exists(), schema.Get("type").Str == "object":
		return sr.TypeJSON
	default:
		return sr.TypeAvro
	}
}
