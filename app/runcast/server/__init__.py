"""Puts the API, the dashboard and a worker together."""
