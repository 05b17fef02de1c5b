"""Private. The implicit solve of contacts, joints and springs together."""
