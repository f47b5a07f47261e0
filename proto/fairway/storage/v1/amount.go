package storagev1

// IsAmount reports whether a number from a heartbeat can be one. One that can't would spoil all that has been learned.
func IsAmount(amount float32) bool { return amount >= 0 && amount <= 1e15 }
