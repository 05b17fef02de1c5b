"""Private. Hulls, surfaces and their mass properties, as plain arrays."""
