"""A rigid-body simulation that people touch.

The names in `__all__` are the public interface. Every submodule is private and may change in any release.
"""

import importlib
from typing import TYPE_CHECKING, Any

from hapticsim._errors import SceneError, SimulationError

if TYPE_CHECKING:
    from hapticsim.scene import load_scene, parse_scene
    from hapticsim.simulation import Simulation

__all__ = ["SceneError", "Simulation", "SimulationError", "load_scene", "parse_scene"]

# These import numpy or numba, which `hapticsim --help` should not wait for.
_HOMES = {"Simulation": "simulation", "load_scene": "scene", "parse_scene": "scene"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
