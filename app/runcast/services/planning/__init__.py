"""Searches over a served model, with what the store knows of past runs and prices."""
