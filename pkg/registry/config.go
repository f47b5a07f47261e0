package registry

import (
	"net/url"

	"github.com/fairway/fairway/pkg/config"
)

// Config is the registry section of a config, for a program that reads records.
type Config struct {
	Server
	ContentIDs bool `key:"contentIds" doc:"Apicurio: ids of 8 bytes are content ids, and not global ones."`
	Glue       Glue `key:"glue"`
}

// IsSet reports whether there is a registry to ask.
func (c Config) IsSet() bool { return c.URL != "" || c.Glue.Region != "" }

// Check implements config.Checker. An empty section is valid.
func (c Config) Check(faults *config.Faults) {
	c.Server.Check(faults)
	c.Glue.check(faults)
}

// A Server is a registry with Confluent's API. The files are read for each use, so they can rotate.
type Server struct {
	URL          string        `key:"url" doc:"A schema registry with Confluent's API, as in https://registry:8081."`
	Username     string        `key:"username" doc:"The user or API key, for HTTP basic authentication."`
	Password     config.Secret `key:"password" doc:"Its password or secret."`
	PasswordFile string        `key:"passwordFile" doc:"A file that holds the password."`
	Token        config.Secret `key:"token" doc:"A bearer token, in place of a user."`
	TokenFile    string        `key:"tokenFile" doc:"A file that holds the token."`
	TLS          config.TLS    `key:"tls"`
}

func (c Server) hasToken() bool { return c.Token != "" || c.TokenFile != "" }

// Check implements config.Checker. An empty section is valid.
func (c Server) Check(faults *config.Faults) {
	if c == (Server{}) {
		return
	}
	u, valid := checkURL(faults, "registry.url", c.URL)
	if !valid {
		return
	}
	faults.Require(u.User == nil, "registry.url", "may not hold a login; set registry.username and registry.password")
	faults.Require(u.Scheme == "https" || c.TLS == config.TLS{}, "registry.url",
		"must start with https, since registry.tls is set")
	c.TLS.Check(faults, "registry.tls")
	if c.Username != "" || c.Password != "" || c.PasswordFile != "" {
		faults.Require(c.Username != "", "registry.username", "is needed with a password")
		faults.Require(!c.hasToken(), "registry.token", "set this or a user, not both")
		c.Password.Check(faults, "registry.password", c.PasswordFile)
	} else if c.hasToken() {
		c.Token.Check(faults, "registry.token", c.TokenFile)
	}
}

// checkURL doesn't quote the URL, which may have a password in it.
func checkURL(faults *config.Faults, key, text string) (_ *url.URL, valid bool) {
	u, err := url.Parse(text)
	valid = err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
	faults.Require(valid, key, "must be an http or https URL, as in https://registry:8081")
	return u, valid
}
