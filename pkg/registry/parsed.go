package registry

import (
	"fmt"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
)

// A Parsed schema is Avro's or Protobuf's. With neither, it is a JSON schema, which a reader has no need of.
type Parsed struct {
	Avro     *avro.Schema
	Protobuf *Messages
}

// A document is a schema as a registry has it.
type document struct {
	format     sr.SchemaType
	text       string
	references []reference
}

// A reference leads to a schema that another knows by that name.
type reference struct {
	name  string
	fetch func() (document, error)
}

// An imported schema is the text that a reference has led to.
type imported struct{ name, text string }

// parse fetches all that the document refers to.
func (d document) parse() (*Parsed, error) {
	if d.format == sr.TypeJSON {
		return &Parsed{}, nil
	}
	imports, err := d.imports(map[string]bool{})
	if err != nil {
		return nil, err
	}
	var parsed Parsed
	if d.format == sr.TypeProtobuf {
		parsed.Protobuf, err = parseProto(d.text, imports)
	} else {
		parsed.Avro, err = parseAvro(d.text, imports)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %.300q", ErrUnusable, err.Error()) // it quotes the schema, which is anyone's text
	}
	return &parsed, nil
}

// imports returns each schema after those that it refers to itself.
func (d document) imports(seen map[string]bool) (all []imported, _ error) {
	for _, r := range d.references {
		if seen[r.name] {
			continue
		}
		seen[r.name] = true
		found, err := r.fetch()
		if err != nil {
			return nil, fmt.Errorf("its reference %q: %w", r.name, err)
		}
		inner, err := found.imports(seen)
		if err != nil {
			return nil, err
		}
		all = append(append(all, inner...), imported{name: r.name, text: found.text})
	}
	return all, nil
}
