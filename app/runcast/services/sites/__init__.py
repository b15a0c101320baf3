"""Sites: a scheduler's whole stream of jobs, and the limits estimated from it."""
