"""Slurm's accounting, as sacct prints it: from text or JSON to records, from records to jobs, from jobs to runs."""
