"""`runcast measure`: runs a command over configurations and reports each run to the service."""
