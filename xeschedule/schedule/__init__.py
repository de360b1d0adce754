"""The table of stages, and the transform ops and rewrites that the kinds of kernel share."""
