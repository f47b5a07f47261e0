// Package awsauth has the settings for an AWS identity, which S3, MSK and Glue share.
package awsauth

import (
	"errors"
	"net/http"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/fairway/fairway/pkg/config"
)

// An Identity is a key, or else the pod's own role. There is no default chain of credentials:
// a cloud's metadata address is called only if PodIdentity asks for that.
type Identity struct {
	AccessKey        string        `key:"accessKey" doc:"The id of a static or temporary key."`
	AccessKeyFile    string        `key:"accessKeyFile" doc:"A file that holds the id. This and the next files are read for each use, so they can rotate."`
	SecretKey        config.Secret `key:"secretKey" doc:"The key's secret."`
	SecretKeyFile    string        `key:"secretKeyFile" doc:"A file that holds the secret."`
	SessionToken     config.Secret `key:"sessionToken" doc:"The session token of a temporary key."`
	SessionTokenFile string        `key:"sessionTokenFile" doc:"A file that holds the session token."`
	PodIdentity      bool          `key:"podIdentity" doc:"In place of a key, use the pod's or the machine's AWS identity: a web identity token, the container's credentials or the instance's."`
}

// Check reports settings, found in that section of the config, that can't work.
func (id Identity) Check(faults *config.Faults, section string) {
	if id.PodIdentity {
		faults.Require(id == Identity{PodIdentity: true}, section+".podIdentity", "set this or a key, not both")
		return
	}
	faults.Require(id.AccessKey+id.AccessKeyFile != "", section+".accessKey",
		"is needed, unless "+section+".podIdentity is true")
	config.Secret(id.AccessKey).Check(faults, section+".accessKey", id.AccessKeyFile)
	id.SecretKey.Check(faults, section+".secretKey", id.SecretKeyFile)
	if id.SessionToken != "" || id.SessionTokenFile != "" {
		id.SessionToken.Check(faults, section+".sessionToken", id.SessionTokenFile)
	}
}

// Credentials returns the source of keys for a checked Identity. It calls nothing until a key is asked for.
func (id Identity) Credentials() *credentials.Credentials {
	if !id.PodIdentity {
		return credentials.New(keyProvider{id: id})
	}
	provider := &credentials.IAM{Client: &http.Client{Timeout: 5 * time.Second}}
	// By default each session gets a new name, and MSK refuses a renewed login under another name.
	provider.EKSIdentity.RoleSessionName = "fairway"
	return credentials.New(provider)
}

// SigningKeys is Credentials for AWS's own signer.
func (id Identity) SigningKeys() func() (aws.Credentials, error) {
	source := id.Credentials()
	return func() (aws.Credentials, error) {
		key, err := source.GetWithContext(nil)
		return aws.Credentials{
			AccessKeyID: key.AccessKeyID, SecretAccessKey: key.SecretAccessKey, SessionToken: key.SessionToken,
		}, err
	}
}

var regionName = regexp.MustCompile(`^[a-z0-9-]+$`)

// CheckRegion reports a setting that can't be the name of a region.
func CheckRegion(faults *config.Faults, key, region string) {
	faults.Require(regionName.MatchString(region), key, "must be a region, such as eu-west-1")
}

// A keyProvider is always expired, so that the files are read each time.
type keyProvider struct{ id Identity }

func (keyProvider) IsExpired() bool { return true }

func (p keyProvider) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return p.Retrieve()
}

func (p keyProvider) Retrieve() (credentials.Value, error) {
	key, keyErr := config.Secret(p.id.AccessKey).Or(p.id.AccessKeyFile)
	secret, secretErr := p.id.SecretKey.Or(p.id.SecretKeyFile)
	token, tokenErr := p.id.SessionToken.Or(p.id.SessionTokenFile)
	return credentials.Value{
		AccessKeyID: key, SecretAccessKey: secret, SessionToken: token, SignerType: credentials.SignatureV4,
	}, errors.Join(keyErr, secretErr, tokenErr)
}
