"""`runcast demo`: a service of its own, loaded with example workloads."""
