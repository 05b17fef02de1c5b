"""Every contact case in every engine."""

import contextlib

import numpy as np

from comparison.cases import CASES
from comparison.layout import CannotExpress
from comparison.markdown import print_settings, print_table


def attempt(entrant, case, *arguments) -> tuple[str, float]:
    with contextlib.ExitStack() as worlds:
        reading, error = case(lambda layout: worlds.enter_context(contextlib.closing(entrant(layout))), *arguments)
    return reading, np.inf if np.isnan(error) else error


def best(tunings, case) -> str:
    """The first of an engine's settings to pass, or else the nearest."""
    failures = []
    for entrant in tunings:
        try:
            reading, error = attempt(entrant, *case)
        except CannotExpress:
            return "cannot express"
        reading += f" ({entrant.title.split()[-1]})" if len(tunings) > 1 else ""
        if error < 1:
            return f"✓ {reading}"
        failures.append((error, reading))
    return f"✗ {min(failures, key=lambda failure: failure[0])[1]}"


def rows(engines):
    passed = np.zeros(len(engines), int)
    for title, case in CASES.items():
        cells = [best(tunings, case) for tunings in engines]
        passed += [cell.startswith("✓") for cell in cells]
        yield title, *cells
    yield f"**Passed, of {len(CASES)}**", *map(str, passed)


def report(entrants) -> None:
    engines = {}
    for entrant in entrants:
        engines.setdefault(entrant.title.split()[0], []).append(entrant)
    print_table(("Case and right result", *engines), rows(engines.values()))
    print_settings("Tuning", entrants)
