package core

// Rates are over this many seconds and the part of the next such period that has passed.
const meterPeriod = 2.5

// MeterSpan is the longest time for which a record counts in a rate.
const MeterSpan = 2 * meterPeriod

// A meter counts the records of a producer, a partition or a consumer.
type meter struct {
	period        int64
	current, last counts
}

type counts struct {
	in, out float32
	waited  float32 // the longest
	work    float32 // the consumer's time for those that went out
	peak    float32 // for a producer, the largest backlog that those were part of
}

// at returns the counts to add to.
func (m *meter) at(now float64) *counts {
	if period := int64(now / meterPeriod); period != m.period {
		m.last = m.current
		if period != m.period+1 {
			m.last = counts{}
		}
		m.period, m.current = period, counts{}
	}
	return &m.current
}

func (m *meter) released(now float64, records int, waited, work float64) {
	c := m.at(now)
	c.out += float32(records)
	c.work += float32(work)
	c.waited = max(c.waited, float32(waited))
}

func (m *meter) isQuiet(now float64) bool { return *m.at(now) == counts{} && m.last == counts{} }

// Traffic is the movement of some records in the last few seconds.
type Traffic struct {
	In, Out float64 // records a second
	Wait    float64 // the longest, in seconds
	Load    float64 // the consumers' seconds a second
}

func (m *meter) traffic(now float64) Traffic {
	c := m.at(now)
	seconds := now - float64(m.period-1)*meterPeriod // since the last period began
	return Traffic{
		In: float64(c.in+m.last.in) / seconds, Out: float64(c.out+m.last.out) / seconds,
		Wait: float64(max(c.waited, m.last.waited)), Load: float64(c.work+m.last.work) / seconds,
	}
}
