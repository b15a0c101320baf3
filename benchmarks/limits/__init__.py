"""What the benchmark of sites needs: real job histories, peers, and the training of the shipped weights."""
