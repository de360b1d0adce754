"""`xeschedule layouts`: try conversions between the layouts of a matmul's tiles."""
