"""Kinds of flag value that several subcommands take."""

import argparse
import math


def positive(text: str) -> float:
    """For `type=`. Plain `float` would let nan, inf and negative numbers through."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return value
