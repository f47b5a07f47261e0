package driver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fairway/fairway/pkg/kafka"
)

func TestAGroupsSpeedOnTheSourceIsTakenFromWholeIntervals(t *testing.T) {
	var watch sourceWatch
	start := time.Unix(1e9, 0)
	for second := range 30 {
		commits := int64(second+3) / 5 // the first was there before the watch began
		news := watch.note(start.Add(time.Duration(second)*time.Second), map[int32]kafka.Commit{
			0: {Offset: 1e6 + 5000*commits}, 1: {Offset: 7},
		})
		assert.Equal(t, second >= 7 && second%5 == 2, news, "after %d s", second)
	}
	assert.Equal(t, 5*time.Second, watch.speed.Interval)
	assert.Equal(t, map[int32]float64{0: 1000}, watch.speed.Rates)
}
