"""Where the tools are when a table begins.

A device's tool glides to the grip, to spare the hand a kick. A table has no hand, and its forces should be right from
its first row, so its tool is put there at once: or, if something is in the way, against that thing.
"""

import numpy as np

from hapticsim.data.motion import Floats, compose
from hapticsim.recording.plan import Built
from hapticsim.simulation import Engine
from hapticsim_client.wire import Message

_NORMAL, _LOAD = slice(3, 6), 6  # in the engine's `touch`
_LIGHTEST = 1e-3  # N
_ROOM_TO_TURN = 0.05  # m at the grip
_HALVINGS = 30


def starting_changes(built: Built, grips: Floats) -> list[Message]:
    """`grips` is (tools, 13), at the first tick."""
    description, changes = built.scene.description, []
    linked = {joint.child for joint in description.joints if not joint.closes_loop}
    for index, (tool, grip) in enumerate(zip(description.tools, grips, strict=True)):
        body, turns = description.bodies[tool.body], built.grips[index].dof == 6
        home = np.array([*body.position, *body.orientation])
        wanted = home + np.pad(tool.offset + grip[:3] * tool.scale, (0, 4))
        wanted[3:] = compose(grip[3:7], home[3:]) if turns else home[3:]
        if tool.body in linked or (np.array_equal(wanted, home) and not grip[7:].any()):
            continue
        pose = _Probe(built, index).nearest_free(wanted, home)
        change = {"op": "set_body", "body": body.name, "position": pose[:3].tolist(), "orientation": pose[3:].tolist()}
        if pose is wanted:
            change |= {"velocity": (grip[7:10] * tool.scale).tolist(), "angular_velocity": (grip[10:] * turns).tolist()}
        changes.append(change)
    return changes


class _Probe:
    """Tries poses of one tool in a world of its own."""

    def __init__(self, built: Built, index: int) -> None:
        self._engine, self._index, self._tool = Engine(built.model), index, built.scene.description.tools[index]

    def nearest_free(self, wanted: Floats, home: Floats) -> Floats:
        if self._is_free(wanted):
            return wanted
        # Straight out of the surface leaves no friction behind. The scene as written says which side is outside.
        normal = np.pad(self._engine.touch[self._index, _NORMAL], (0, 4))
        height = float((home - wanted) @ normal)
        outside = [wanted + normal * (height + more) for more in (0, _ROOM_TO_TURN * self._tool.scale) if height >= 0]
        free, blocked = next(filter(self._is_free, outside), home), wanted
        for _ in range(_HALVINGS):
            middle = _halfway(free, blocked)
            free, blocked = (middle, blocked) if self._is_free(middle) else (free, middle)
        return free

    def _is_free(self, pose: Floats) -> bool:
        self._engine.reset()
        self._engine.set_body(self._tool.body, pose, np.zeros(6))
        return not self._engine.step() and bool(self._engine.touch[self._index, _LOAD] < _LIGHTEST)


def _halfway(a: Floats, b: Floats) -> Floats:
    turn = a[3:] + b[3:] * np.copysign(1, a[3:] @ b[3:])
    return np.concatenate([(a[:3] + b[:3]) / 2, turn / np.linalg.norm(turn)])
