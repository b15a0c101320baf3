"""Public measurements of 29 workloads, cut into what a model is shown and what it is asked."""
