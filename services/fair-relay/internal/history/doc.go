// Package history keeps a day of who waited, how long and why.
//
// Each replica looks at its producers every few seconds, and sums up ten seconds of that in one record of the history
// topic. So the history outlives any replica, and whichever is asked reads the answer from there.
//
// A record has room for about a hundred names. It also has the longest wait of those that it leaves out, so "was this
// one slow?" always has a true answer: its wait, or a bound on that.
//
//	figures.Waits --> Recorder --> Keeper --> Topic --> Answer
//
// Only the Keeper and the Topic do I/O or read a clock.
package history

import "time"

const (
	// Format is the newest version of the records.
	Format = 1
	// Interval is the time that one record is about.
	Interval = 10 * time.Second
	// Noteworthy is the least wait, in seconds, for which a name is kept. With 5 s commits, shorter ones are usual.
	Noteworthy = 2
	// A day of all replicas' records fits in so many bytes.
	dayBytes = 64 << 20
	day      = 24 * time.Hour
)
