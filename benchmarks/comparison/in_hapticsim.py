"""A layout in hapticsim, by way of a scene file as a user would write it."""

import json
import tempfile
from pathlib import Path

import numpy as np

import hapticsim
from comparison.layout import DT, Body, Layout
from hapticsim.scene import Scene
from hapticsim.simulation import Engine, build_model


def toml(value) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | np.ndarray):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value.item() if isinstance(value, np.generic) else value)


def load(tables: dict, meshes: dict | None = None) -> Scene:
    with tempfile.TemporaryDirectory() as folder:
        for name, mesh in (meshes or {}).items():
            mesh.export(Path(folder, name))
        path = Path(folder, "scene.toml")
        path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in tables.items()))
        return hapticsim.load_scene(path)


def body_table(name: str, body: Body) -> dict:
    if body.shape == "mesh":
        shape = {"type": "mesh", "file": f"{name}.obj"}
    elif body.shape == "hull":
        shape = {"type": "convex", "points": body.size}
    elif body.shape == "box":
        shape = {"type": "box", "size": body.size}
    else:
        shape = {"type": body.shape, **dict(zip(("radius", "length"), body.size, strict=False))}
    table = {"name": name, "shape": shape, "position": body.position, "orientation": body.orientation}
    if any((*body.velocity, *body.spin)):
        table |= {"velocity": body.velocity, "angular_velocity": body.spin}
    return table | ({"mass": body.mass} if body.mass else {"fixed": True})


def scene_of(layout: Layout, **world) -> Scene:
    dynamic = layout.friction if layout.dynamic_friction is None else layout.dynamic_friction
    material = {"static_friction": layout.friction, "dynamic_friction": dynamic, "restitution": layout.restitution}
    apart = {"collides_with": []} if layout.hinges else {}
    tables = {
        "world": {"rate": round(1 / DT), "gravity": layout.gravity, "sleep": False, **world},
        "material": {"default": material},
        "body": [body_table(f"b{n}", body) | apart for n, body in enumerate(layout.bodies)],
        "joint": [
            {"type": "hinge", "parent": f"b{n - 1}" if n else "world", "child": f"b{n}", **vars(hinge)}
            for n, hinge in enumerate(layout.hinges)
        ],
    }
    return load(tables, {f"b{n}.obj": body.solid for n, body in enumerate(layout.bodies) if body.shape == "mesh"})


class Hapticsim:
    """It steps the engine as the server's loop does."""

    def __init__(self, source: Layout | Scene, **world) -> None:
        description = (scene_of(source, **world) if isinstance(source, Layout) else source).description
        self.engine = Engine(build_model(description, 1 / DT))
        self.step = self.engine.step
        self._moving = np.flatnonzero([not body.fixed for body in description.bodies])
        self._fixed = {body.name for body in description.bodies if body.fixed}

    def poses(self):
        return self.engine.pose[self._moving]

    def velocities(self):
        return self.engine.velocity[self._moving]

    def step_pushing(self, index, force):
        self.engine.applied[self._moving[index], :3] = force
        self.step()
        self.engine.applied[:] = 0

    def support(self):
        words = np.empty(4 * self.engine.model.frame_words)
        patches = self.engine.model.read_frame(words[: self.engine.write_frame(words)])["contacts"]
        return sum(
            patch["force"][2] * ((patch["bodies"][1] in self._fixed) - (patch["bodies"][0] in self._fixed))
            for patch in patches
        )

    def close(self):
        if self.step(0):
            raise hapticsim.SimulationError(self.engine.fault_message())
        del self.engine, self.step
