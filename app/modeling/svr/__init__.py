"""The `svr` kind."""
