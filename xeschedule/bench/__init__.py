"""`xeschedule bench` and `calibrate`: check and time a device, and fit the estimates to it."""
