"""The cost of a tick against the number of stacked blocks, as a chart."""

import functools
from pathlib import Path

from matplotlib.figure import Figure

from comparison.entrants import CONTACT_SOLVERS, OURS
from comparison.markdown import figure, print_table
from comparison.scenes import tower
from comparison.timing import race

COUNTS = (1, 2, 4, 8, 16, 32, 64)
TICKS = 200


def measure(entrants, repeats: int) -> dict[str, list[float]]:
    builders = {(each.title, count): functools.partial(each, tower(count)) for each in entrants for count in COUNTS}
    runs = race(builders, TICKS, repeats)
    return {each.title: [runs[each.title, count].statistic("mean") for count in COUNTS] for each in entrants}


def draw(costs: dict[str, list[float]], path: Path) -> None:
    chart = Figure(figsize=(8, 4.6), layout="constrained")
    axes = chart.subplots()
    for (title, values), marker in zip(costs.items(), "os^vDPX", strict=False):
        ours = title.startswith(OURS.title)
        axes.loglog(
            COUNTS,
            values,
            "-" if ours else "--",
            marker=marker,
            markersize=5,
            linewidth=2 if ours else 1.2,
            label=title,
        )
    axes.axhline(1000, color="0.3", linewidth=0.8)
    axes.annotate("a whole tick at 1 kHz", (1, 1000), (0, 3), textcoords="offset points", color="0.3")
    axes.set_xticks(COUNTS, map(str, COUNTS))
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel="Cubes in the tower", ylabel="Mean cost of a tick, µs")
    axes.grid(color="0.92")
    axes.spines[["top", "right"]].set_visible(False)
    chart.legend(loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    chart.savefig(path, dpi=110)


def report(entrants, repeats: int, path: Path) -> None:
    ours = [*CONTACT_SOLVERS] if OURS in entrants else []
    costs = measure(ours + [each for each in entrants if each != OURS], repeats)
    print_table(
        ("Cubes", *map(str, COUNTS)), ((f"{title}, µs", *map(figure, values)) for title, values in costs.items())
    )
    draw(costs, path)
    print(f"The chart is in {path}.\n")
