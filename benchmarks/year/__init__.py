"""A year in production, lived quickly: the parts of the soak."""
