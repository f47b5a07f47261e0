// Package scheduler decides whose record is released next.
//
// It is deficit round robin (Shreedhar and Varghese, "Efficient Fair Queuing using Deficit Round
// Robin", 1995), with two departures:
//
//   - A flow is served while its deficit is positive, and may overdraw it by one record. That way
//     a record may cost more than a turn.
//   - There is a quick lane, like the list of new flows in FQ-CoDel (RFC 8290). With 10,000 backlogged
//     flows a round can take a minute, so a flow with at most a turn's worth of records waiting goes
//     first while it has credit. Credit accrues at the fair share, one turn a round, up to two turns.
//     While others are backlogged, the lane gets at most half of the service, plus a burst of eight turns.
//
// Over any stretch in which two flows are both in the round, their service, divided by weight,
// differs by at most two turns plus two records. Every call takes constant time, amortized over what is served.
//
// The same rule applies twice: among the tenants of a class, and among a tenant's members. Classes are in
// strict order, but each that waits behind a higher one earns a minimum share of the releases. With a memory
// of use, a flow's weight is scaled by the least decayed use in its round over its own, down to a tenth.
//
// What is shared depends on the costs that Charge is given: records, bytes or a consumer's time.
// For time, SetTurn says how long a turn is.
//
// The package has no clock: its time is counted in rounds, and Age is told what has passed.
package scheduler
