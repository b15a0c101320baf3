"""Files that users have: bytes in, runs out."""
