"""Runs become model versions: when to train, the job, its data set, and which version is live."""
