"""hapticsim beside MuJoCo, PyBullet and ODE, on one core at a 1 ms step. Prints the tables of docs/performance.md.

It needs Linux, the `bench` extra, gcc and libode-dev.
"""

import argparse

from comparison import speed
from comparison.entrants import FOR_SPEED
from comparison.scenes import SCENES
from comparison.timing import pin_to_one_core

ENGINES = ("hapticsim", "mujoco", "pybullet", "ode")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=list(SCENES))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--quick", action="store_true", help="run each scene once, not three times")
    options = parser.parse_args()
    pin_to_one_core()
    speed.report(
        options.scenes, [each for each in FOR_SPEED if each.engine in options.engines], 1 if options.quick else 3
    )


if __name__ == "__main__":
    main()
