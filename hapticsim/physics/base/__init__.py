"""Private. Vectors, memory and stages: what the kernels are written with."""
