"""Private. What the block of memory holds: the model, the state and the scratch of a tick."""
