"""The errors that reach a user as a message instead of a traceback."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cause; the command line exits with 2."""


class SceneError(InputError):
    """A scene, or a file that it names, cannot be used."""


class SimulationError(RuntimeError):
    """A tick could not be completed: a value is not finite, or a buffer is full."""


def import_extra(module: str, extra: str, purpose: str, error: type[InputError] = InputError) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise error(
            f"{purpose} needs the package {module.partition('.')[0]}. "
            f'In the hapticsim checkout, run: pip install ".[{extra}]"'
        ) from None
