"""Runs come in, posted or imported, and go out again."""
