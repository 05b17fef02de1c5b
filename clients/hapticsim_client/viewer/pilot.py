"""Steers a mock's hand so that its tool follows the mouse.

The hand has only a few centimetres of room. When it runs out, it does what a person does: holds the clutch, goes back
to the centre, and carries on.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hapticsim_client.client import Client, ServerError
from hapticsim_client.viewer.feed import Feed, Sight
from hapticsim_client.viewer.rotations import (
    UNTURNED,
    Floats,
    compose,
    floats,
    from_rotation_vector,
    inverse,
    length,
    shortened,
    to_rotation_vector,
)
from hapticsim_client.wire import Message

_ROOM = 0.2  # of the shortest string
_TURNING_ROOM = 0.2  # rad
_SPEED, _SPIN = 0.12, 1.5  # m/s and rad/s, at the grip
_BLOCKED = 3.0  # N; a hand that feels more does not go back for another stroke
_STROKE_END = 0.15  # s at the edge of its room, after which the hand has got as far as it will
_RETURN_SECONDS = 0.2
_PATIENCE = 5.0  # s on the clock, for what should take a fraction of one in the world


@dataclass(frozen=True)
class Goal:
    """For a grip, in the scene."""

    position: Floats
    orientation: Floats


@dataclass
class _Steering:
    tool: str
    edition: tuple[str, str]
    aim: Floats  # of the hand, from the rig's centre
    turn: Floats
    time: float
    goal: Goal | None = None
    at_edge: float = 0.0


class Pilot:
    def __init__(self, feed: Feed, tell: Callable[[str], None]) -> None:
        self._feed, self._tell = feed, tell
        self._steering: _Steering | None = None
        self._holding: str | None = None  # the tool that grabs only for as long as the mouse's button is down

    def follow(self, tool: str, goal: Goal) -> None:
        sight = self._sight(tool)
        if self._steering is None or self._steering.tool != tool:
            grip = sight.state["tools"][tool]
            turn = to_rotation_vector(floats(grip["orientation"]))
            self._steering = _Steering(tool, _scene_of(sight), floats(grip["position"]), turn, sight.state["time"])
        self._steering.goal = goal

    def steer(self, client: Client) -> None:
        """Takes the hand one step towards its goal."""
        steering, sight = self._steering, self._feed.sight
        self._steering = None  # and so it stays if the server has gone, or refuses
        if not steering or not sight or _scene_of(sight) != steering.edition or steering.tool not in sight.mock_tools:
            return
        elapsed, steering.time = min(sight.state["time"] - steering.time, 0.1), sight.state["time"]
        if steering.goal and elapsed > 0 and _is_on(sight.state["tools"][steering.tool]):
            self._advance(client, steering, steering.goal, sight, elapsed)
        self._steering = steering

    def pick(self, client: Client, tool: str, body: str, beside: Goal) -> None:
        """Puts the tool beside a body, and grabs that."""
        sight = self._sight(tool)
        if sight.state["paused"] or not _is_on(sight.state["tools"][tool]):
            raise ServerError("The tool cannot move while the world is paused or the forces are off.")
        self._steering, self._holding = None, tool
        client.grab(False, tool)
        self._recentre(client, tool, lambda: self._place(client, tool, **vars(beside)))
        client.grab(True, tool)
        soon = client.status()["tick"] + 5
        held = self._wait(tool, lambda state: state["tick"] >= soon)["tools"][tool]["held"]
        if held != body:
            client.grab(False, tool)
            self._tell(f"The tool could not get hold of {body} there. Try another part of it.")
        self.follow(tool, beside)

    def let_go(self, client: Client) -> None:
        """At the end of a drag. What was picked is dropped, and the hand stops pulling."""
        if (tool := self._holding) is None:
            return

        def drop() -> None:
            self._place(client, tool)  # which slackens its spring: under tension it would fly into whatever is there
            client.grab(False, tool)

        self._steering = self._holding = None
        self._recentre(client, tool, drop)

    def toggle_grab(self, client: Client, tool: str) -> None:
        client.grab(not self._sight(tool).state["tools"][tool]["grab"], tool)

    def sweep(self, client: Client) -> None:
        self._steering = None
        for tool in self._feed.sight.mock_tools if self._feed.sight else []:
            client.move_hand(None, tool=tool)

    def rest(self, client: Client) -> None:
        """Every mock's hand lets go, and comes to the centre."""
        self._steering = self._holding = None
        for tool in self._feed.sight.mock_tools if self._feed.sight else []:
            client.grab(False, tool)
            self._recentre(client, tool)

    def _advance(self, client: Client, steering: _Steering, goal: Goal, sight: Sight, elapsed: float) -> None:
        grip, number = sight.state["tools"][steering.tool], list(sight.state["tools"]).index(steering.tool)
        scale, rig = sight.description["scene"]["tools"][number]["scale"], sight.description["devices"][number]["rig"]
        room = _ROOM * min(length(floats(string["anchor"]) - string["knot"]) for string in rig["strings"])
        aim = grip["position"] + (goal.position - grip["scene_position"]) / scale
        missing = compose(goal.orientation, inverse(grip["scene_orientation"]))
        turn = to_rotation_vector(compose(missing, grip["orientation"])) * (rig["dof"] == 6)
        share = 1 / max(1.0, length(aim) / room + length(turn) / _TURNING_ROOM)
        step = shortened(aim * share - steering.aim, _SPEED * elapsed)
        twist = shortened(turn * share - steering.turn, _SPIN * elapsed)
        if length(step) > 1e-5 or length(twist) > 1e-4:
            steering.aim, steering.turn = steering.aim + step, steering.turn + twist
            client.move_hand(steering.aim, from_rotation_vector(steering.turn), tool=steering.tool)
        arrived = length(aim * share - steering.aim) < 0.1 * room and length(turn * share - steering.turn) < 0.02
        pushing = length(grip["wanted_force"]) > _BLOCKED or length(grip["wanted_torque"]) > _BLOCKED * room / 2
        steering.at_edge = steering.at_edge + elapsed if share < 1 and arrived and not pushing else 0.0
        if steering.at_edge > _STROKE_END:
            self._recentre(client, steering.tool)
            steering.aim, steering.turn, steering.at_edge = np.zeros(3), np.zeros(3), 0.0

    def _place(self, client: Client, tool: str, **pose: Floats) -> None:
        body = self._sight(tool).body_of(tool)
        client.set_body(body, **pose, velocity=np.zeros(3), angular_velocity=np.zeros(3))

    def _recentre(self, client: Client, tool: str, meanwhile: Callable[[], object] = lambda: None) -> None:
        def is_back(state: Message) -> bool:
            grip = state["tools"][tool]
            still = length(grip["position"]) < 2e-4 and length(grip["velocity"]) < 2e-3
            return bool(state["tick"] >= start and still) or state["time"] > start / rate + 3 * _RETURN_SECONDS

        rate = self._sight(tool).description["rate"]
        start = client.request("clutch", on=True, tool=tool)["tick"]
        try:
            client.move_hand(np.zeros(3), UNTURNED, duration=_RETURN_SECONDS, tool=tool)
            meanwhile()
            self._wait(tool, is_back)
        finally:
            client.clutch(False, tool)

    def _wait(self, tool: str, condition: Callable[[Message], bool]) -> Message:
        deadline = time.monotonic() + _PATIENCE
        while not condition(state := self._sight(tool).state) and not state["paused"] and time.monotonic() < deadline:
            time.sleep(0.005)
        return state

    def _sight(self, tool: str) -> Sight:
        sight = self._feed.sight
        if sight is None or tool not in sight.mock_tools:
            raise ServerError("The mock has gone.")
        return sight


def _scene_of(sight: Sight) -> tuple[str, str]:
    return sight.state["session"], sight.description["scene"]["source"]


def _is_on(grip: Message) -> bool:
    return grip["device"]["state"] in ("on", "ramping")
