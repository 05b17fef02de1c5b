"""Private. Finding where shapes touch."""
