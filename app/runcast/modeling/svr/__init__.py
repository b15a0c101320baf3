"""The `svr` kind: support vector regression on measured runs alone. `hybrid` shares its learner."""
