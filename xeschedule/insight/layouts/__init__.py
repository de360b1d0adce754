"""Try a user's layout conversions: `files` reads them, `kernels` lowers them, `trial` runs them."""
