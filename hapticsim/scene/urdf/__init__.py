"""Private. Robots from URDF files."""
