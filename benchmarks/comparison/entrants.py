"""Each engine with its settings. A peer is imported when it is first used."""

import importlib
from dataclasses import dataclass, field

from comparison.layout import Layout, World


@dataclass(frozen=True)
class Entrant:
    engine: str
    title: str
    settings: dict = field(default_factory=dict)

    def __call__(self, layout: Layout) -> World:
        module = importlib.import_module(f"comparison.in_{self.engine}")
        return getattr(module, self.engine.capitalize())(layout, **self.settings)


OURS = Entrant("hapticsim", "hapticsim")
FOR_SPEED = (
    OURS,
    Entrant("mujoco", "MuJoCo Newton", {"solver": "Newton"}),
    Entrant("mujoco", "MuJoCo CG", {"solver": "CG"}),
    Entrant("pybullet", "PyBullet"),
    Entrant("ode", "ODE", {"iterations": 20, "points": 4}),
)
