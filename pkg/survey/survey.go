// Package survey looks at a sample of records, and finds the places that could name their producers.
//
// It guesses settings from what the records hold, and then tries each with the extractor that the services use.
// So what it reports is what they would find.
package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/stream"
)

const (
	// Places are guessed from this many records, and this many of them are tried.
	guessFrom, maxPlaces = 200, 300
	// Fewer named records than this say nothing about whether names repeat.
	enoughNames = 100
)

// A Candidate is a place, and the names that it gives the sample.
type Candidate struct {
	Field extract.Field
	// Of the Records, so many are Named, with so many different Names.
	Records, Named, Names int
	// Largest is the most frequent name, and LargestCount how many records have it.
	Largest      string
	LargestCount int
}

// Try reads a field of each record. The Schemas must have loaded them since a Func for the field was first made.
func Try(field extract.Field, schemas *extract.Schemas, records []stream.Record) Candidate {
	c, counts, nameOf := Candidate{Field: field, Records: len(records)}, map[string]int{}, field.Func(schemas)
	for i := range records {
		name := string(extract.Shorten(nameOf(&records[i])))
		if name == "" {
			continue
		}
		c.Named++
		counts[name]++
		if counts[name] > c.LargestCount {
			c.Largest, c.LargestCount = name, counts[name]
		}
	}
	c.Names = len(counts)
	return c
}

// NeverRepeats reports whether nearly each record is a producer of its own.
// That makes the relay first come, first served.
func (c Candidate) NeverRepeats() bool { return c.Named >= enoughNames && c.Names*100 >= c.Named*99 }

// LooksEncoded reports whether the names are in quotes or binary, and so would escape a rule that names them plainly.
func (c Candidate) LooksEncoded() bool {
	return strings.HasPrefix(c.Largest, `"`) || !isText([]byte(c.Largest))
}

// Works reports whether the place names nearly all the records, and tells producers apart. One name is
// enough where the place says what it is, since the latest records may all be of one dump.
func (c Candidate) Works() bool {
	return c.Named*10 >= c.Records*9 && !c.NeverRepeats() && (c.Names > 1 && c.Names < c.Named || c.soundsRight())
}

var usualWords = regexp.MustCompile(`(?i)tenant|producer|customer|account|org|workspace|client|team|source|service`)

func (c Candidate) soundsRight() bool { return usualWords.MatchString(c.label()) }

// label is the last name in the place.
func (c Candidate) label() string {
	f := c.Field
	_, path := f.Route()
	if _, selected, selects := strings.Cut(path[max(strings.LastIndex(path, "["), 0):], "="); selects {
		path, _, _ = strings.Cut(selected, "]")
	} else {
		path = path[strings.LastIndex(path, ".")+1:]
	}
	return cmp.Or(f.Regexp, path, f.Header, "key")
}

// Summary gives the figures in words.
func (c Candidate) Summary() string {
	return fmt.Sprintf("%d of %d records named, %d names, %d%% of them %.40q",
		c.Named, c.Records, c.Names, 100*c.LargestCount/max(c.Named, 1), c.Largest)
}

// A Survey is what a sample of records holds.
type Survey struct {
	// Shape says in words what the keys, the values and the headers are.
	Shape string
	// Candidates are the places that name some record, the likeliest first.
	Candidates []Candidate
	// NeedsRegistry says that some records can only be read with a schema registry, and there is none.
	NeedsRegistry bool
	// Notes say why some framed records couldn't be read.
	Notes []string
}

// Of surveys some records. Its errors are the schema registry's.
func Of(ctx context.Context, schemas *extract.Schemas, records []stream.Record) (Survey, error) {
	g := guesses{
		schemas: schemas, fields: map[string]extract.Field{}, counts: map[string]int{},
		keys: map[string]int{}, values: map[string]int{}, headers: map[string]int{},
	}
	for i := 0; i < len(records); i += max(len(records)/guessFrom, 1) {
		if err := g.look(ctx, &records[i]); err != nil {
			return Survey{}, err
		}
	}
	places := mostFrequent(g.counts, maxPlaces)
	for _, place := range places {
		g.fields[place].Func(schemas) // which tells the schemas whether the keys' and the values' are wanted
	}
	if err := schemas.Load(ctx, records); err != nil {
		return Survey{}, err
	}

	s := Survey{NeedsRegistry: g.needsRegistry, Shape: fmt.Sprintf("keys are %s; values are %s; the headers are %.40q",
		strings.Join(mostFrequent(g.keys, 3), " or "), strings.Join(mostFrequent(g.values, 3), " or "),
		mostFrequent(g.headers, 10))}
	for _, err := range []error{g.unusable, g.missing} {
		if err != nil {
			s.Notes = append(s.Notes, fmt.Sprintf("Some records look framed, but can't be read: %v.", err))
		}
	}
	for _, place := range places {
		if c := Try(g.fields[place], schemas, records); c.Named > 0 {
			s.Candidates = append(s.Candidates, c)
		}
	}
	slices.SortStableFunc(s.Candidates, func(a, b Candidate) int {
		return cmp.Or(firstIf(a.Works(), b.Works()), firstIf(a.soundsRight(), b.soundsRight()), b.Named-a.Named,
			firstIf(a.Names*2 <= a.Named, b.Names*2 <= b.Named), b.Names-a.Names)
	})
	return s, nil
}

func firstIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

func mostFrequent(counts map[string]int, n int) []string {
	sorted := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b))
	})
	return sorted[:min(n, len(sorted))]
}

// Advise says what the records look like, and which settings would work in place of one that doesn't.
// Those come first that are most like it, as after a typing error or with the wrong letter case.
func Advise(ctx context.Context, schemas *extract.Schemas, records []stream.Record, tried extract.Field) string {
	s, err := Of(ctx, schemas, records)
	if err != nil {
		return "The records can't be described: " + err.Error()
	}
	working := slices.DeleteFunc(slices.Clone(s.Candidates), func(c Candidate) bool { return !c.Works() })
	wanted := strings.ToLower(Candidate{Field: tried}.label())
	isNear := func(c Candidate) bool {
		label := strings.ToLower(c.label())
		return tried.Key && c.Field.Key || tried.Header != "" && tried.Header == c.Field.Header ||
			strings.Contains(label, wanted) || levenshtein.ComputeDistance(label, wanted) <= len(wanted)/3
	}
	slices.SortStableFunc(working, func(a, b Candidate) int { return firstIf(isNear(a), isNear(b)) })

	lines := []string{"The " + s.Shape + "."}
	for _, c := range working[:min(len(working), 3)] {
		lines = append(lines, fmt.Sprintf("This would work: %s (%s)", Setting(c.Field), c.Summary()))
	}
	lines = append(lines, s.Notes...)
	if s.NeedsRegistry {
		lines = append(lines, "Set registry.url, or registry.glue, to read the fields of the framed records.")
	}
	return strings.Join(lines, "\n")
}

// Setting is a candidate's field as YAML. Go's quoting is safe there, and on a terminal.
func Setting(f extract.Field) string {
	var settings []string
	if f.Key {
		settings = append(settings, "key: true")
	}
	for _, s := range [][2]string{
		{"header", f.Header}, {"json", f.JSON}, {"msgpack", f.MessagePack}, {"field", f.Path},
		{"encoding", f.Encoding}, {"separator", f.Separator}, {"regexp", f.Regexp},
	} {
		if s[1] != "" {
			settings = append(settings, fmt.Sprintf("%s: %q", s[0], s[1]))
		}
	}
	for _, other := range f.Else {
		settings = append(settings, "else: "+Setting(other))
	}
	return "{" + strings.Join(settings, ", ") + "}"
}

// Choose returns the candidate with some number, counted from 1; or with 0 the likeliest, if that works.
func (s Survey) Choose(number int) (none extract.Field, _ error) {
	switch works := len(s.Candidates) > 0 && s.Candidates[0].Works(); {
	case number < 0 || number > len(s.Candidates):
		return none, fmt.Errorf("--pick must be one of the %d candidates", len(s.Candidates))
	case number == 0 && !works && s.NeedsRegistry:
		return none, errors.New("the records are framed for a schema registry; give its address with --registry, " +
			"or its region with --glue")
	case number == 0 && !works:
		return none, errors.New("no place names nearly all of the latest records with names that repeat; " +
			"choose one of the candidates that fairwayctl init lists with --pick, or see docs/records.md")
	}
	return s.Candidates[max(number, 1)-1].Field, nil
}
