package registry

import (
	"context"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
)

// confluent is the API that Redpanda, Karapace and Apicurio have too.
type confluent struct{ *sr.Client }

func (c confluent) ping(ctx context.Context) error {
	_, err := c.Subjects(sr.WithParams(ctx, sr.Limit(1)))
	return err
}

func (c confluent) schema(ctx context.Context, id ID, subject string) (document, error) {
	var found sr.SubjectSchema
	var err error
	if id.kind == guid {
		found, err = c.byGUID(ctx, id)
	} else {
		found, err = c.byNumber(ctx, id, subject)
	}
	if answerIn(err).ErrorCode/100 == http.StatusNotFound { // the registry's own code, which a wrong URL doesn't get
		return document{}, ErrMissing
	}
	return c.document(ctx, found), err
}

// byNumber names the subject, since each context counts its own ids and the registry looks for the one that has the
// subject. Serializers can be told to name their subjects otherwise, so it then asks without.
func (c confluent) byNumber(ctx context.Context, id ID, subject string) (found sr.SubjectSchema, err error) {
	path := "/schemas/ids/" + id.String()
	err = c.Do(sr.WithParams(ctx, sr.Subject(subject)), http.MethodGet, path, nil, &found)
	if status := answerIn(err).StatusCode; status == http.StatusNotFound || status == http.StatusForbidden {
		err = c.Do(ctx, http.MethodGet, path, nil, &found)
	}
	return found, err
}

// byGUID also finds a context that has the schema, since its references are to subjects there.
func (c confluent) byGUID(ctx context.Context, id ID) (sr.SubjectSchema, error) {
	found, err := c.SchemaByGUID(ctx, id.String())
	if err != nil || len(found.References) == 0 {
		return found, err
	}
	places, err := c.SchemaIDsByGUID(ctx, id.String())
	if len(places) > 0 && places[0].Context != "." {
		found.Subject = ":" + places[0].Context + ":"
	}
	return found, err
}

func (c confluent) document(ctx context.Context, schema sr.SubjectSchema) document {
	d := document{format: schema.Type, text: schema.Schema.Schema}
	for _, r := range schema.References {
		if contextOf(r.Subject) == "" {
			r.Subject = contextOf(schema.Subject) + r.Subject
		}
		d.references = append(d.references, reference{name: r.Name, fetch: func() (document, error) {
			// Records outlive their schemas' subjects, which are then only marked as deleted.
			found, err := c.SchemaByVersion(sr.WithParams(ctx, sr.ShowDeleted), r.Subject, r.Version)
			return c.document(ctx, found), err
		}})
	}
	return d
}

// contextOf returns the :.shop: of a subject like :.shop:orders-value, and nothing for one without a context.
func contextOf(subject string) string {
	if rest, qualified := strings.CutPrefix(subject, ":."); qualified {
		name, _, _ := strings.Cut(rest, ":")
		return ":." + name + ":"
	}
	return ""
}
