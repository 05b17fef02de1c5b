"""Where compiled code and other slow results are kept."""

import contextlib
import functools
import os
import sys
import tempfile
from pathlib import Path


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
