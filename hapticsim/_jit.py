"""Compiling with numba, and a cache that can be trusted.

numba does not notice when a callee in another file changes. Each entry point is therefore cached in a folder named
by a hash of its module and of every hapticsim module that it imports, directly or not. The imports are found in the
text, so modules that hold kernels use absolute `from hapticsim.x import name` lines.

`fastmath` stays off: it makes `isfinite(nan)` true, and results would differ between processors.
"""

import contextlib
import functools
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

JIT_ENABLED: bool = not numba.config.DISABLE_JIT
_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from hapticsim\.([\w.]+) import", re.MULTILINE)
_listeners: list[Callable[[], None]] = []


def kernel(function: Function) -> Function:
    """A function that compiled code may call. Called from Python, it runs as Python."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def entry(function: Function) -> Function:
    """A compiled, cached function for Python to call. It compiles at its first call."""
    if not JIT_ENABLED:
        return function
    dispatcher = numba.njit(error_model="numpy", nogil=True)(function)
    use_cache(dispatcher, function)
    return cast(Function, dispatcher)


def when_compiling(listener: Callable[[], None]) -> None:
    """Call `listener` once, just before this process first has to compile something."""
    _listeners.append(listener)


def announce_compiling() -> None:
    while _listeners:
        _listeners.pop()()


def use_cache(compiled: Any, function: Callable[..., Any]) -> None:
    """Give a numba dispatcher or C callback the cache that belongs to the present sources of `function`."""
    folder = cache_folder(function)
    if folder is None:
        announce_compiling()
        return
    configured, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        compiled._cache = _ForgivingCache(function)
    except RuntimeError:  # numba could not write there after all
        announce_compiling()
    finally:
        numba.config.CACHE_DIR = configured


def cache_folder(function: Callable[..., Any]) -> Path | None:
    root = cache_root()
    return None if root is None else root / "kernels" / _source_hash(function.__module__.partition(".")[2])


@functools.cache
def cache_root() -> Path | None:
    """The first usable of: the configured folder, the user's cache folder, a private temporary folder."""
    configured = os.environ.get("HAPTICSIM_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR")
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    user = os.getuid() if hasattr(os, "getuid") else None
    candidates = [Path(configured)] if configured else []
    candidates.append(Path(base or os.path.expanduser("~/.cache")) / "hapticsim")
    shared = Path(tempfile.gettempdir()) / f"hapticsim-cache-{user}"
    for folder in [*candidates, shared]:
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The cache holds code, so a folder that someone else put in the shared temporary place will not do.
            if folder is shared and user is not None and folder.lstat().st_uid != user:
                continue
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


@functools.cache
def _source(module: str) -> bytes:
    path = _PACKAGE.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""


@functools.cache
def _source_hash(module: str) -> str:
    modules, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in modules:
            modules.add(name)
            waiting += [found.decode() for found in _IMPORT.findall(_source(name))]
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK} {numba.config.NRT_STATS}".encode())
    for name in sorted(modules):
        digest.update(_source(name))
    return digest.hexdigest()[:16]


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A damaged or unwritable cache costs a compilation, never an error."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            found = None
            with contextlib.suppress(OSError):
                self.flush()
        if found is None:
            announce_compiling()
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, result)
