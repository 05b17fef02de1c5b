"""Private. The real-time process, and the parent that watches it and owns the sockets, the log and the terminal."""
