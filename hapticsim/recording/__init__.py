"""Private. Writing logs, and simulating them again."""
