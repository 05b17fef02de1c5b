"""Private. The life of a contact: its material, its force and its events."""
