"""Private. Springs that pull bodies to poses: the coupling to the grip, grabbing, and servos."""
