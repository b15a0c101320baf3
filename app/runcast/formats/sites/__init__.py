"""A scheduler's or a workflow engine's history, as the jobs of a site."""
