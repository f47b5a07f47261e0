package category

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/services/sampler/internal/otlp"
	"github.com/fairway/fairway/services/sampler/internal/place"
)

// A Unit is what is kept or dropped whole, such as a trace.
type Unit struct {
	place.Place
	Rate     *Rate          `key:"rate" doc:"Records a second to aim at, for the whole category. 100 if neither this nor ratio is set."`
	Ratio    *float64       `key:"ratio" doc:"In place of a rate: the share of the units to keep, above 0 and up to 1."`
	TypeRate *Rate          `key:"typeRate" doc:"In place of either, with a wait: records a second to aim at for each type. A unit is kept if any of its types keeps it."`
	Wait     *time.Duration `key:"wait" doc:"Hold each record this long for the rest of its unit, so that alwaysKeep [keeps the whole unit](sampler.md#tail-decisions). Whole seconds, from 1s to 10m."`
}

func (u Unit) isSet() bool {
	return u.IsSet() || u.Rate != nil || u.Ratio != nil || u.TypeRate != nil || u.Wait != nil
}

func (u Unit) reader(schemas *extract.Schemas) func(*otlp.Event) []byte {
	find := u.Finder(schemas)
	return func(e *otlp.Event) []byte {
		if unit := find(e).Normal(); !isPlaceholder(unit) {
			return unit
		}
		return nil
	}
}

// placeholders are what programs write for an id that they don't have, beside zeros. The last two are the zeros of a
// trace id and of a span id in base64.
var placeholders = []string{
	"null", "nil", "<nil>", "none", "undefined", "unknown", "n/a", "AAAAAAAAAAAAAAAAAAAAAA==", "AAAAAAAAAAA=",
}

// isPlaceholder reports whether an id only says that there is none, as a log line's trace id does outside any span.
// Such records have nothing to do with each other. As one unit, they would all be dropped or all be kept.
func isPlaceholder(id []byte) bool {
	return len(bytes.TrimLeft(bytes.TrimPrefix(id, []byte("0x")), "0- \x00")) == 0 ||
		slices.ContainsFunc(placeholders, func(text string) bool {
			return len(text) == len(id) && strings.EqualFold(text, string(id))
		})
}
