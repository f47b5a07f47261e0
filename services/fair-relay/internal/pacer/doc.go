// Package pacer decides how much may be released to one consumer, over all the partitions that it reads.
//
// The aim is a short standing queue in the target: long enough that the consumer is never idle, and short
// enough that a record released now is soon reached. The queue is counted in seconds of the consumer's time,
// so the pacer has to know what each record costs. All that it can see is the consumer's committed offsets.
// But it knows whose record each offset is (log.go), so a commit says one of two things (learn.go):
//
//  1. Records have been waiting, so the consumer was busy. The time that has passed is then the sum of the
//     costs of what it committed. That is one equation, and a Kalman filter solves many of them (equation.go).
//  2. Nothing is waiting, so the consumer kept up. The costs are then at most the time that has passed.
//
// A commit can include jobs that have only been taken, so a limit counts those once the next confirms them (hand.go).
//
// A consumer can't give back what it has been given, so a cost that is guessed too low can fill the target for
// minutes, while one that is too high wastes only one commit interval. Records therefore pass two gates:
//
//   - The consumer's: the predicted queue must be under the aim (room.go).
//   - The producer's: a window of uncommitted records, which only its own commits open (window.go).
//     So no guess about one producer's jobs can hold the others up for long.
//
// Some consumers need a longer queue to be busy, and trials find those (probe.go).
//
// Where several replicas feed one consumer, each has a Pacer for it. They tell each other what they release, so all
// of them solve the same equations, and each keeps to its part of the consumer's time (contention.go).
//
// A share group takes its records in another way, and has another gate in place of the first (lease.go).
//
// The package does no I/O and has no clock. All its times and durations are seconds.
package pacer
