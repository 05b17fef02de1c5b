"""The installed version."""

from importlib import metadata


def version() -> str:
    try:
        return metadata.version("hapticsim")
    except metadata.PackageNotFoundError:  # run from a checkout that is only on the path
        return "unknown"
