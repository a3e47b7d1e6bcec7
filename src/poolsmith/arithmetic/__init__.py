"""Number formats, rounding and reducers, each written once, as IR."""
