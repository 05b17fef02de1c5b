"""Whether a command may write to the file that a flag names."""

import os
import stat
from collections.abc import Iterable
from pathlib import Path

from hapticsim._errors import InputError

Inputs = Iterable[str | Path]

_SINKS = (os.devnull, "/dev/full")


def check_destination(flag: str, path: Path, overwrite: bool, inputs: Inputs = (), pipes: bool = False) -> None:
    """Raises InputError. `inputs` are never replaced. `pipes` admits a pipe, and the devices that keep nothing."""
    try:
        cause = _why_not(path, overwrite, inputs, pipes)
    except OSError as error:
        cause = str(error.strerror)
    if cause:
        raise InputError(f"{flag} {path}: {cause}")


def _why_not(path: Path, overwrite: bool, inputs: Inputs, pipes: bool) -> str:
    try:
        mode = os.stat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        if not os.path.isdir(path.parent):
            return f"the folder {path.parent} does not exist"
        if not os.access(path.parent, os.W_OK):
            return f"the folder {path.parent} cannot be written to"
    else:
        if stat.S_ISDIR(mode):
            return "this is a folder"
        if not stat.S_ISREG(mode):
            # A motor board would take a file's bytes for commands, at any drive, and keep the last.
            is_safe = stat.S_ISFIFO(mode) or os.path.realpath(path) in map(os.path.realpath, _SINKS)
            return "" if pipes and is_safe else "this is a port, device or pipe, not an ordinary file"
        if any(os.path.isfile(source) and path.samefile(source) for source in inputs):
            return "this is a file that is being read"
    if os.path.lexists(path) and not overwrite:
        return "the file exists. Choose another name, or pass --overwrite."
    return ""
