"""The same scenes in hapticsim and in other engines. `benchmarks/engines.py` is the command."""
