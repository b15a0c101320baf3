"""Dimensions, data sets and model kinds. NumPy in, NumPy out: no HTTP, no SQL, no clock."""
