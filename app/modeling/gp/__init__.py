"""The `gp` kind."""
