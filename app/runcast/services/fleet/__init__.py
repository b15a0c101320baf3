"""All workloads side by side: what each costs, what it could save, and which have got slower."""
