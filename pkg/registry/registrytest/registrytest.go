// Package registrytest has mocks of the schema registries that franz-go's srfake doesn't imitate.
package registrytest

import (
	"bytes"
	"compress/zlib"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/fairway/fairway/pkg/awsauth"
	"github.com/fairway/fairway/pkg/registry"
)

// A GlueSchema is one version. If it has an Error, Glue answers with that in its place.
type GlueSchema struct {
	SchemaDefinition, DataFormat string
	Error                        string `json:"__type,omitempty"`
}

// Glue starts a mock of GetSchemaVersion, and returns the settings for it, with a static key.
func Glue(tb testing.TB, schemas map[uuid.UUID]GlueSchema) registry.Glue {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ SchemaVersionID uuid.UUID }
		err := json.NewDecoder(r.Body).Decode(&request)
		answer, found := schemas[request.SchemaVersionID]
		switch signature := r.Header.Get("Authorization"); {
		case err != nil || r.Header.Get("X-Amz-Target") != "AWSGlue.GetSchemaVersion":
			answer = GlueSchema{Error: "UnknownOperationException"}
		case !strings.HasPrefix(signature, "AWS4-HMAC-SHA256 Credential=test-key/"),
			!strings.Contains(signature, "/eu-west-1/glue/aws4_request"):
			answer = GlueSchema{Error: "UnrecognizedClientException"}
		case !found:
			answer = GlueSchema{Error: "EntityNotFoundException"}
		}
		if answer.Error != "" {
			w.WriteHeader(http.StatusBadRequest)
		}
		_ = json.NewEncoder(w).Encode(answer) // the client notices
	}))
	tb.Cleanup(server.Close)
	return registry.Glue{
		Region: "eu-west-1", Endpoint: server.URL,
		Identity: awsauth.Identity{AccessKey: "test-key", SecretKey: "test-secret"},
	}
}

// GlueFrame returns a record as Glue's serializers write it.
func GlueFrame(version uuid.UUID, compressed bool, body []byte) []byte {
	if !compressed {
		return slices.Concat([]byte{3, 0}, version[:], body)
	}
	framed := bytes.NewBuffer(slices.Concat([]byte{3, 5}, version[:]))
	writer := zlib.NewWriter(framed)
	_, _ = writer.Write(body) // to memory
	_ = writer.Close()
	return framed.Bytes()
}

// Apicurio starts a server that has the answers for some paths below /apis/registry/v2, and no references but those
// among them. It returns the address of its imitation of Confluent's API, for which there is a handler.
func Apicurio(tb testing.TB, answers map[string]string, confluent http.Handler) string {
	mux := http.NewServeMux()
	mux.Handle("/apis/ccompat/v7/", http.StripPrefix("/apis/ccompat/v7", confluent))
	mux.HandleFunc("/apis/registry/v2/{path...}", func(w http.ResponseWriter, r *http.Request) {
		answer, found := answers["/"+r.PathValue("path")]
		switch {
		case found:
		case strings.HasSuffix(r.URL.Path, "/references"):
			answer = "[]"
		case r.PathValue("path") == "search/artifacts":
			answer = `{"artifacts":[],"count":0}`
		default:
			w.WriteHeader(http.StatusNotFound)
			answer = `{"error_code":404,"name":"ArtifactNotFoundException"}`
		}
		_, _ = io.WriteString(w, answer) // the client notices
	})
	server := httptest.NewServer(mux)
	tb.Cleanup(server.Close)
	return server.URL + "/apis/ccompat/v7"
}
