"""What task traces say of other clusters: the prior mean of `gp`, and the risks of too little memory."""
