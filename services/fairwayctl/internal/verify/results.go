package verify

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/fairway/fairway/pkg/config"
	"github.com/fairway/fairway/pkg/event"
	"github.com/fairway/fairway/pkg/extract"
	"github.com/fairway/fairway/pkg/registry"
	"github.com/fairway/fairway/pkg/stream"
	"github.com/fairway/fairway/services/fairwayctl/internal/truth"
)

// A job may give a result many times as it grows, and the last one counts. results holds that one for each window
// and each of the job's groups, which may be finer than the groups that are compared. A join's results add up instead.
type results struct {
	*options
	last       map[truth.Window]result
	read       int64
	foundGroup bool
}

type result struct {
	truth.Count
	partition           int32
	timestamp, position int64
}

// precedes goes by the offsets within a partition. Between partitions there are only the timestamps.
func (r result) precedes(other result) bool {
	if r.partition == other.partition {
		return r.position < other.position
	}
	return r.timestamp <= other.timestamp
}

func (o *options) readResults(ctx context.Context, c *truth.Connection, in io.Reader, expected int) (*results, error) {
	r := &results{options: o, last: make(map[truth.Window]result, expected)}
	var err error
	if o.resultsFile != "" {
		err = r.readFile(in)
	} else {
		_, err = c.ReadTopic(o.resultsTopic, func(partition int32, record *stream.Record) error {
			return r.addRecord(ctx, c, partition, record)
		})
	}
	if err == nil && len(r.last) > 0 && o.groupField != "" && !r.foundGroup {
		err = fmt.Errorf("no result has the field %q; name it with --group-field", o.groupField)
	}
	return r, err
}

func (r *results) addRecord(ctx context.Context, c *truth.Connection, partition int32, record *stream.Record) error {
	origin := result{partition: partition, timestamp: record.Timestamp}
	if record.Value == nil {
		return nil
	}
	if r.resultsFormat == windowedFormat {
		return r.addWindowed(record, origin)
	}
	if r.isJoin() && r.groupField == keyField && r.sumField+r.partnerField == "" { // any value will do
		return r.add(keyedRecord{key: record.Key}, "", origin)
	}
	value, err := c.Decode(ctx, r.resultsTopic, registry.Value, record)
	if err != nil && len(record.Value) == 8 {
		return fmt.Errorf("%w; for Kafka Streams' own keys and counts, use --results-format windowed", err)
	} else if err != nil {
		return err
	}
	fields := keyedRecord{value: value, key: record.Key}
	if strings.Contains(strings.Join(r.fields(), " "), keyField+".") {
		if fields.keyFields, err = c.Decode(ctx, r.resultsTopic, registry.Key, record); err != nil {
			return fmt.Errorf("its key: %w", err)
		}
	}
	return r.add(fields, string(record.Key), origin)
}

// addWindowed reads what Kafka Streams' serializers write. The key is followed by the window's start, and in a session
// by its end and then its start. The value is the count.
func (r *results) addWindowed(record *stream.Record, origin result) error {
	const long = 8
	group := len(record.Key) - long
	if r.sessionGap > 0 {
		group -= long
	}
	if group < 0 || len(record.Value) != long {
		return errors.New("it isn't a windowed key of Kafka Streams with a Long value")
	}
	r.foundGroup, origin.Records = true, int64(binary.BigEndian.Uint64(record.Value))
	start := int64(binary.BigEndian.Uint64(record.Key[len(record.Key)-long:]))
	return r.keep(truth.Window{Start: start, Group: string(record.Key[:group])}, origin)
}

const keyField = truth.KeyField

// A keyedRecord has the fields of a Kafka record's value, and under keyField, those of its key.
type keyedRecord struct {
	value, keyFields extract.Record
	key              []byte
}

func (k keyedRecord) Field(path string) (string, bool) {
	if path == keyField {
		return string(k.key), true
	}
	if inner, inKey := strings.CutPrefix(path, keyField+"."); inKey {
		return k.keyFields.Field(inner)
	}
	return k.value.Field(path)
}

// add takes the job's group from the record's key, unless a field is named for it.
func (r *results) add(record extract.Record, key string, origin result) (err error) {
	window := truth.Window{Group: key}
	if r.groupField != "" {
		var found bool
		window.Group, found = record.Field(r.groupField)
		r.foundGroup = r.foundGroup || found
	}
	if origin.Sum, err = number(record, r.sumField, "--sum-field"); err != nil {
		return err
	}
	if r.isJoin() {
		if r.partnerField != "" {
			partner, _ := record.Field(r.partnerField)
			window.Unmatched = partner == ""
		}
		before := r.last[window]
		r.last[window] = result{Count: truth.Count{Records: before.Records + 1, Sum: before.Sum + origin.Sum}}
		return nil
	}
	if window.Start, err = r.windowStart(record); err != nil {
		return err
	}
	count, err := number(record, r.countField, "--count-field")
	if err != nil {
		return err
	}
	if count != math.Trunc(count) || math.Abs(count) > 1<<53 {
		return fmt.Errorf("its %s, %v, is no whole number", r.countField, count)
	}
	origin.Records = int64(count)
	return r.keep(window, origin)
}

func (r *results) keep(window truth.Window, latest result) error {
	if r.hasFixedWindows() && window.Start%int64(r.slide) != 0 {
		return fmt.Errorf("its window starts at %s, which is no multiple of %s; is --window the job's? For other "+
			"kinds of window, use --slide, --sliding or --session-gap", moment(window.Start), r.slide)
	}
	r.read++
	latest.position = r.read
	if old, seen := r.last[window]; !seen || old.precedes(latest) {
		r.last[window] = latest
	}
	return nil
}

func field(record extract.Record, name, flag string) (string, error) {
	text, found := record.Field(name)
	if !found {
		return "", fmt.Errorf("it has no field %q; name the right one with %s", name, flag)
	}
	return text, nil
}

// number is 0 for a field that isn't wanted.
func number(record extract.Record, name, flag string) (float64, error) {
	if name == "" {
		return 0, nil
	}
	text, err := field(record, name, flag)
	if err != nil {
		return 0, err
	}
	return truth.ParseNumber(name, text)
}

func (r *results) windowStart(record extract.Record) (int64, error) {
	name, flag, length := r.startField, "--start-field or --end-field", int64(0)
	if r.endField != "" {
		name, flag, length = r.endField, "--end-field", int64(cmp.Or(r.sliding, r.Window))
	}
	text, err := field(record, name, flag)
	if err != nil {
		return 0, err
	}
	ms, err := parseTime(text)
	if err != nil {
		return 0, fmt.Errorf("its %s: %w, or one in Unix seconds, milliseconds, microseconds or nanoseconds", name, err)
	}
	return ms - length, nil
}

// parseTime returns Unix milliseconds. A number's size tells its unit, since only one gives a time that
// events can have.
func parseTime(text string) (int64, error) {
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		for _, msPerUnit := range []float64{1000, 1, 1e-3, 1e-6} {
			if ms := math.Round(n * msPerUnit); ms >= event.MinTime && ms <= event.MaxTime {
				return int64(ms), nil
			}
		}
	}
	at, err := config.ParseTime(text)
	return at.UnixMilli(), err
}
