"""A rigid-body simulation that people touch.

The names in `__all__` are the public interface. Every submodule is private and may change in any release.
"""
