// Package generated makes the shipped files that follow from the code: the references of settings and metrics, the
// chart's schema and dashboards, and the plot of peers. test/cmd/generate writes them, and this package's test fails
// if one is out of date.
package generated

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"

	"github.com/fairway/fairway/pkg/config"
	"github.com/fairway/fairway/services/fair-relay/relay"
	"github.com/fairway/fairway/services/generator/generator"
	"github.com/fairway/fairway/services/sampler/sampler"
	"github.com/fairway/fairway/test/dashboards"
)

// Files are whole files, by their paths from the repository's root.
type Files map[string][]byte

// A Generator makes some files. It may read others, and the handwritten parts of its own, from the repository.
type Generator func(ctx context.Context, repository fs.FS) (Files, error)

// All are the generators, by name.
var All = map[string]Generator{
	"settings":   settingsReferences,
	"metrics":    metricsReference,
	"schema":     chartSchema,
	"dashboards": chartDashboards,
	"peers":      peersPlot,
}

// settingsReferences ends each service's page with the table of its settings.
func settingsReferences(_ context.Context, repository fs.FS) (Files, error) {
	const marker = "<!-- make generate writes the rest -->\n\n"
	files := Files{}
	for path, defaults := range map[string]config.Checker{
		"docs/configuration.md":       relay.DefaultConfig(),
		"docs/sampler-reference.md":   sampler.DefaultConfig(),
		"docs/generator-reference.md": generator.DefaultConfig(),
	} {
		page, err := fs.ReadFile(repository, path)
		if err != nil {
			return nil, err
		}
		prose, _, found := strings.Cut(string(page), marker)
		if !found {
			return nil, fmt.Errorf("%s lacks the line %q", path, marker)
		}
		files[path] = []byte(prose + marker + config.Reference(defaults))
	}
	return files, nil
}

func chartSchema(_ context.Context, repository fs.FS) (Files, error) {
	values, err := fs.ReadFile(repository, "helm/fairway/values.yaml")
	if err != nil {
		return nil, err
	}
	root, err := schemaOf(values)
	if err != nil {
		return nil, err
	}
	text, err := json.MarshalIndent(root, "", "  ")
	return Files{"helm/fairway/values.schema.json": append(text, '\n')}, err
}

func chartDashboards(context.Context, fs.FS) (Files, error) {
	boards, err := dashboards.Files()
	files := Files{}
	for name, text := range boards {
		files["helm/fairway/dashboards/"+name] = text
	}
	return files, err
}
