"""How the live models do on new runs, and how the installation stands."""
