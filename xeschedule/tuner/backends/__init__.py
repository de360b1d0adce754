"""Where a candidate's time comes from: a device, the model or a recorded table."""
