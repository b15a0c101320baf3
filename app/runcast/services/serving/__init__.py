"""Live models answer from memory."""
