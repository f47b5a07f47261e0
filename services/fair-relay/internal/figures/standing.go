package figures

import (
	"math"

	"github.com/fairway/fairway/services/fair-relay/internal/core"
)

// A standing tells whether a producer's wait is of its own making.
//
// Its present backlog can't tell: the last records of a dump are few, and have waited for hours. So this goes by the
// largest backlog since it last had none. That may be one turn, a few seconds' worth of its share, and what it has
// sent within its share during the wait. The last part keeps a steady producer counted however badly it is served.
// It is left out for one that is served at about its share, since that one's backlog is what it has sent beyond it.
type standing struct {
	excess float64 // records, beyond the first two parts; infinite if a rule holds the producer
	steady float64 // records a second, for the last part
}

func standingOf(p *core.Producer, o *outlook, f forecast) standing {
	if o.Paused || o.Diverted {
		return standing{excess: math.Inf(1)}
	}
	fair, steady := o.fairRate, 2*o.Traffic.In // a rate of a few seconds may be half of the mean
	// Else nothing is being released, so there are no shares.
	if fair > 0 && o.Traffic.Out >= fair/2 {
		steady = 0
	} else if fair > 0 {
		steady = min(steady, fair)
	}
	return standing{excess: p.Peak(f.now) - float64(f.Turn) - fair*core.MeterSpan, steady: steady}
}

func (s standing) isUnderShare(wait float64) bool { return s.excess <= s.steady*wait }
