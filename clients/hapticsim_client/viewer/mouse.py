"""Turns drags on the page into goals for a mock's hand."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import viser

from hapticsim_client.viewer.bodies import Bodies, place
from hapticsim_client.viewer.feed import Feed, Sight
from hapticsim_client.viewer.figures import Batch, Figures
from hapticsim_client.viewer.pilot import Goal
from hapticsim_client.viewer.pointing import Rail, axis_across, beside, long_axis
from hapticsim_client.viewer.remote import Remote
from hapticsim_client.viewer.rotations import Floats, floats, rotate, unit

_SLACK = 0.08  # page units


@dataclass
class _Drag:
    """Positions are in the scene."""

    tool: str
    rail: Rail
    first: Goal


class Mouse:
    """Its callbacks are coroutines, which viser runs in order, on its own thread."""

    def __init__(self, scene: viser.SceneApi, feed: Feed, remote: Remote) -> None:
        self.tool = ""  # the last to be dragged
        self._feed, self._remote = feed, remote
        self._drag: _Drag | None = None
        self._figures: Figures | None = None
        self._handles = scene.add_transform_controls("/handles", 0.45, depth_test=False, visible=False)
        self._handles.on_update(self._on_handles)
        self._handles_held = False

    def attach(self, figures: Figures, bodies: Bodies) -> None:
        self._figures, self._drag = figures, None
        for batch, mesh in zip(figures.batches, bodies.meshes, strict=True):
            if not figures.fixed[batch.bodies[0]]:
                for modifier in (None, "shift"):
                    mesh.on_drag("left", modifier=modifier)(self._callback(figures, batch))

    def draw(self, sight: Sight, handles: bool) -> None:
        if self.tool not in sight.mock_tools:
            self.tool = next(iter(sight.mock_tools), "")
        self._handles.visible = handles and bool(self.tool)
        if self._handles.visible and self._figures and not self._handles_held:
            grip = sight.state["tools"][self.tool]
            place(self._handles, self._figures.to_page(grip["scene_position"]), floats(grip["scene_orientation"]))

    def _callback(self, figures: Figures, batch: Batch) -> Callable[[Any], Any]:
        async def on_drag(event: viser.SceneNodeDragEvent[Any]) -> None:
            eye, pointer = figures.from_page(event.client.camera.position), figures.from_page(event.end_position)
            sight = self._feed.sight
            if event.phase == "end":
                self._drag = None
                self._remote.with_hand(self._remote.pilot.let_go)
            elif event.phase == "start" and sight and self.tool in sight.mock_tools:
                if list(sight.state["bodies"]) == figures.names and event.instance_index is not None:
                    self._drag = self._start(sight, figures, batch, event.instance_index, eye, pointer)
            elif drag := self._drag:
                moved = drag.rail.displacement(eye, pointer, level=event.modifier == "shift")
                self._follow(drag.tool, Goal(drag.first.position + moved, drag.first.orientation))

        return on_drag

    def _start(
        self, sight: Sight, figures: Figures, batch: Batch, row: int, eye: Floats, point: Floats
    ) -> _Drag | None:
        body, poses = figures.names[batch.bodies[row]], figures.poses(sight.state)
        grips = sight.state["tools"]
        owner = next((tool for tool in sight.mock_tools if body in (sight.body_of(tool), grips[tool]["held"])), None)
        self.tool = owner or self.tool
        own, slack = figures.names.index(sight.body_of(self.tool)), _SLACK / figures.zoom
        jointed = any(own in (joint["parent"], joint["child"]) for joint in figures.scene["joints"])
        if owner or jointed:  # a tool that is part of a mechanism cannot be put beside things, only moved
            goal = Goal(poses.positions[own], poses.orientations[own])
            axis = long_axis(figures.outline(own))
            if axis is None:
                return _Drag(self.tool, Rail(point, axis_across(point - eye), 0.0), goal)
            return _Drag(self.tool, Rail(point, rotate(goal.orientation, axis), slack / 4), goal)
        if body in sight.tool_bodies:
            return None
        goal, normal = beside(figures, poses, own, batch, row, point)
        self._remote.with_hand(functools.partial(self._remote.pilot.pick, tool=self.tool, body=body, beside=goal))
        return _Drag(self.tool, Rail(point, normal, slack), goal)

    async def _on_handles(self, event: viser.TransformControlsEvent) -> None:
        self._handles_held = event.phase != "end"
        if self._figures and self.tool:
            self._follow(self.tool, Goal(self._figures.from_page(self._handles.position), unit(self._handles.wxyz)))

    def _follow(self, tool: str, goal: Goal) -> None:
        def follow(client: Any) -> None:
            self._remote.pilot.follow(tool, goal)
            self._remote.pilot.steer(client)

        self._remote.with_hand(follow)
