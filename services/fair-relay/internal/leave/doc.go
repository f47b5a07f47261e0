// Package leave takes the relay out of the path, by giving its consumer groups their offsets on the source.
//
// The relay releases records out of order, so one offset can say what a group has had only if nothing older waits.
// The admin API brings that about, by having each partition drain up to an offset. AtOnce does without, and without
// a running replica, at the price of repeats. Both end in a Move.
package leave
