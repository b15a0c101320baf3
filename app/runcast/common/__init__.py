"""What every layer shares: errors, the types of requests, and the types of arrays."""
