"""Recommendations and what to measure next. NumPy in, NumPy out, seeds passed in."""
