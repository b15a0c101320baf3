"""Speed and accuracy, each against a peer or baseline in the same run. `python -m benchmarks` runs them all."""
