"""The pages at /."""
