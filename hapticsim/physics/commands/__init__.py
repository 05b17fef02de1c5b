"""Private. What is done to a world between ticks."""
