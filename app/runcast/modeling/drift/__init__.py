"""Lasting changes in how long a job takes: noticing them, and letting recent runs prevail."""
