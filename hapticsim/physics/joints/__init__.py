"""Private. Trees of joints."""
