"""Runs trainings, starts automatic ones, and takes over those of dead workers."""
