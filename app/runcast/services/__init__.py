"""Use cases, one transaction each. The API, the dashboard and the worker all go through these."""
