package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/fairway/fairway/pkg/awsauth"
	"github.com/fairway/fairway/pkg/config"
)

// Glue is the registry.glue section of a config.
type Glue struct {
	Region   string `key:"region" doc:"The region of an AWS Glue Schema Registry."`
	Endpoint string `key:"endpoint" doc:"Its URL, if that isn't https://glue.REGION.amazonaws.com."`
	awsauth.Identity
}

func (g Glue) check(faults *config.Faults) {
	if g == (Glue{}) {
		return
	}
	awsauth.CheckRegion(faults, "registry.glue.region", g.Region)
	if g.Endpoint != "" {
		checkURL(faults, "registry.glue.endpoint", g.Endpoint)
	}
	g.Check(faults, "registry.glue")
}

type glueClient struct {
	Glue
	key func() (aws.Credentials, error)
}

func newGlueClient(settings Glue) *glueClient {
	return &glueClient{Glue: settings, key: settings.SigningKeys()}
}

// A glueAnswer is to GetSchemaVersion: a schema, or an error.
type glueAnswer struct {
	SchemaDefinition string
	DataFormat       sr.SchemaType
	Error            string `json:"__type"`
	Message          string
}

func (g *glueClient) fetch(ctx context.Context, id ID) (*Parsed, error) {
	status, answer, err := g.getSchemaVersion(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if status == http.StatusOK {
		return document{format: answer.DataFormat, text: answer.SchemaDefinition}.parse()
	}
	// An error's name may come after a namespace. A key that is wrong or has expired has errors of its own.
	switch name := answer.Error[strings.LastIndex(answer.Error, "#")+1:]; name {
	case "EntityNotFoundException", "InvalidInputException":
		return nil, ErrMissing
	case "AccessDeniedException":
		return nil, fmt.Errorf("%w: Glue denies glue:GetSchemaVersion for it: %.300q", ErrUnusable, answer.Message)
	default:
		return nil, fmt.Errorf("%w: Glue answers %d: %.300q", ErrUnavailable, status, name+": "+answer.Message)
	}
}

// getSchemaVersion makes the one request that we need of Glue, which isn't worth its SDK's size.
func (g *glueClient) getSchemaVersion(ctx context.Context, id ID) (status int, answer glueAnswer, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body := fmt.Sprintf(`{"SchemaVersionId":"%v"}`, id)
	endpoint := cmp.Or(g.Endpoint, "https://glue."+g.Region+".amazonaws.com")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(body))
	if err != nil {
		return 0, answer, err
	}
	req.Header.Set("Content-Type", "application/x-amz-json-1.1")
	req.Header.Set("X-Amz-Target", "AWSGlue.GetSchemaVersion")
	key, err := g.key()
	if err != nil {
		return 0, answer, fmt.Errorf("registry.glue: %w", err)
	}
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	if err := signer.NewSigner().SignHTTP(ctx, key, req, hash, "glue", g.Region, time.Now()); err != nil {
		return 0, answer, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, answer, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil {
		return 0, answer, fmt.Errorf("the answer of Glue (%d) can't be read: %w", resp.StatusCode, err)
	}
	return resp.StatusCode, answer, nil
}
