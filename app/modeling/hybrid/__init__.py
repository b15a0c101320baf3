"""The `hybrid` kind."""
