package steer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATimeIsReadAsPeopleMeanIt(t *testing.T) {
	now := time.Date(2027, 1, 4, 9, 0, 10, 0, time.FixedZone("CET", 3600))
	for typed, meant := range map[string]string{
		"08:46": "2027-01-04T07:46:30Z", " 8:46 ": "2027-01-04T07:46:30Z", "08:46:05": "2027-01-04T07:46:05Z",
		"09:00": "2027-01-04T08:00:30Z", "23:15": "2027-01-03T22:15:30Z", "2027-01-03 23:15": "2027-01-03T22:15:30Z",
		"2027-01-04t08:46:00z": "2027-01-04T08:46:00Z",
	} {
		at, err := parseTime(now, typed)
		require.NoError(t, err)
		assert.Equal(t, meant, at.UTC().Format(time.RFC3339), typed)
	}
	_, err := parseTime(now, "8.46")
	assert.ErrorContains(t, err, `"8.46" isn't a time such as 08:46`)
}
