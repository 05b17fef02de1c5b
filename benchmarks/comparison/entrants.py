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
CONTACT_SOLVERS = tuple(
    Entrant("hapticsim", f"hapticsim, {name}", {"contact": name}) for name in ("penalty", "lcp", "iterative")
)

# No one choice suits every case, so a peer may try each case with all of these. hapticsim has only its defaults.
_TUNINGS = {
    ("mujoco", "MuJoCo"): (
        {
            "cone": "elliptic",
            "noslip_iterations": 10,
            "contact": {"solref": (0.01, 1), "solimp": (0.999, 0.9999, 1e-3)},
        },
        {
            "cone": "elliptic",
            "impratio": 10,
            "noslip_iterations": 3,
            "contact": {"solref": (0.002, 1), "solimp": (0.99, 0.999, 1e-3)},
        },
        {"cone": "elliptic", "contact": {"solimp": (0.01, 0.95, 1e-3)}},
        {"integrator": "RK4"},
    ),
    ("pybullet", "PyBullet"): (
        {
            "numSolverIterations": 100,
            "solverResidualThreshold": 0,
            "contactSlop": 1e-6,
            "contact": {"frictionAnchor": 1, "collisionMargin": 1e-4},
        },
        {
            "contactERP": 0.01,
            "allowedCcdPenetration": 0,
            "restitutionVelocityThreshold": 0.01,
            "contact": {"contactProcessingThreshold": 0, "ccdSweptSphereRadius": 0.002},
        },
        {},
    ),
    ("ode", "ODE"): (
        {"iterations": 150, "points": 8, "push_out": 0.05, "layer": 2e-6},
        {"iterations": 100, "points": 8, "push_out": 0.05, "layer": 1e-5, "along_slip": True},
        {"iterations": 50, "points": 8, "push_out": 0.05, "layer": 1e-6, "erp": 0.8, "cfm": 1e-5, "direct_up_to": 2},
        {"iterations": 20, "points": 4},
    ),
}
FOR_ACCURACY = (
    OURS,
    *(
        Entrant(engine, f"{title} {letter}", settings)
        for (engine, title), tunings in _TUNINGS.items()
        for letter, settings in zip("ABCD", tunings, strict=False)
    ),
)
