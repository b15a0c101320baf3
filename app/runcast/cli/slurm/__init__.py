"""Working beside Slurm: submitting jobs with tighter limits, and following its accounting."""
