// Package release gives the tests the files of the last release, from the repository's history.
package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Last is the commit that users run. What its docs show must go on working, unless CHANGELOG.md says otherwise.
const Last = "da154de"

// A Tree is the folder of a commit's files.
type Tree struct {
	Dir string
	t   testing.TB
}

// Export writes a commit's files into a temporary folder.
func Export(t testing.TB, commit string) Tree {
	tree := Tree{Dir: t.TempDir(), t: t}
	archive := filepath.Join(tree.Dir, "source.tar")
	tree.run(tree.run("", "git", "rev-parse", "--show-toplevel"), "git", "archive", "--output", archive, commit)
	tree.run(tree.Dir, "tar", "-xf", archive)
	return tree
}

func (tree Tree) run(dir, name string, args ...string) string {
	cmd := exec.CommandContext(tree.t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
	out, err := cmd.CombinedOutput()
	require.NoError(tree.t, err, "%s %s, which needs the repository's history: %s", name, args, out)
	return strings.TrimSpace(string(out))
}

// Build compiles one of the tree's services, and returns the program's path.
func (tree Tree) Build(service string) string {
	binary := tree.Path(service)
	tree.run(tree.Dir, "go", "build", "-buildvcs=false", "-trimpath", "-o", binary, "./services/"+service)
	return binary
}

// Path takes a path from the repository's root.
func (tree Tree) Path(name string) string { return filepath.Join(tree.Dir, name) }

// Read returns a file's text.
func (tree Tree) Read(name string) string {
	text, err := os.ReadFile(tree.Path(name))
	require.NoError(tree.t, err)
	return string(text)
}

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

// YAML returns the YAML examples of a Markdown page, of which there must be some.
func (tree Tree) YAML(page string) (blocks []string) {
	for _, match := range yamlBlock.FindAllStringSubmatch(tree.Read(page), -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(tree.t, blocks, page)
	return blocks
}
