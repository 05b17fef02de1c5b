"""Draws the bodies. Nodes are named by number, since a name from a scene could be read as a path."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import viser

from hapticsim_client.viewer.figures import Batch, Figures, Poses
from hapticsim_client.viewer.rotations import Floats, compose, floats, rotate

Colour = tuple[int, int, int]

_SEE_THROUGH = 0.3
_HORIZON = 14.0  # page units from the camera, over which a plane fades out
_NO_FLOOR = (0.85, 0.86, 0.88, 0.0)


def colour_of(shares: Any) -> Colour:
    red, green, blue = (round(255 * share) for share in shares[:3])
    return red, green, blue


def _linear(colours: Floats) -> Any:
    """viser takes a batch's colours as linear light, and all others as sRGB."""
    return np.round(255 * np.where(colours > 0.04045, ((colours + 0.055) / 1.055) ** 2.4, colours / 12.92)).astype("u1")


def place(node: Any, position: Floats, orientation: Floats) -> None:
    node.position, node.wxyz = position, np.nan_to_num(orientation).round(4)


class Bodies:
    def __init__(self, scene: viser.SceneApi, figures: Figures, poses: Poses) -> None:
        self._figures = figures
        self.meshes = [self._add_batch(scene, f"/bodies/{n}", batch, poses) for n, batch in enumerate(figures.batches)]
        shapes = [(number, shape) for number, body in enumerate(figures.scene["bodies"]) for shape in body["shapes"]]
        self._planes = [
            (body, shape, self._add_grid(scene, f"/planes/{number}", shape["colour"]))
            for number, (body, shape) in enumerate(shapes)
            if shape["type"] == "plane"
        ]
        self._grids = [grid for _, _, grid in self._planes]
        if not self._grids:  # lines alone, under everything, to judge motion by
            self._grids = [self._add_grid(scene, "/planes/none", _NO_FLOOR)]
            self._grids[0].position = (0.0, 0.0, float(figures.to_page(figures.extent)[:, 2].min()) - 0.01)
        self.draw(poses)

    def draw(self, poses: Poses, see_through: bool = False) -> None:
        for batch, mesh in zip(self._figures.batches, self.meshes, strict=True):
            mesh.batched_positions, mesh.batched_wxyzs = self._on_page(batch, poses)
            opacity = batch.opacity * (_SEE_THROUGH if see_through else 1.0)
            mesh.opacity = opacity if opacity < 1 else None
        for body, shape, grid in self._planes:
            origin = poses.positions[body] + rotate(poses.orientations[body], shape["position"])
            turn = compose(poses.orientations[body], shape["orientation"])
            normal = rotate(turn, (0, 0, 1))
            nearest = self._figures.centre - normal * (normal @ (self._figures.centre - origin))
            place(grid, self._figures.to_page(nearest) - 0.001 * normal, turn)  # under any patch that lies on it

    def remove(self) -> None:
        for node in (*self.meshes, *self._grids):
            node.remove()

    def _on_page(self, batch: Batch, poses: Poses) -> tuple[Any, Any]:
        positions, orientations = batch.placed(poses)
        return self._figures.to_page(positions).astype(np.float32), orientations.round(4).astype(np.float32)

    def _add_batch(self, scene: viser.SceneApi, name: str, batch: Batch, poses: Poses) -> viser.BatchedMeshHandle:
        positions, orientations = self._on_page(batch, poses)
        return scene.add_batched_meshes_simple(
            name,
            batch.solid.vertices.astype(np.float32),
            batch.solid.faces,
            orientations,
            positions,
            batched_scales=batch.stretches * self._figures.zoom,
            batched_colors=_linear(batch.colours),
            flat_shading=batch.solid.faceted,
            lod="off",
        )

    def _add_grid(self, scene: viser.SceneApi, name: str, rgba: Sequence[float]) -> viser.GridHandle:
        cell = 10.0 ** round(math.log10(0.25 / self._figures.zoom)) * self._figures.zoom
        colour = floats(rgba[:3])
        return scene.add_grid(
            name,
            infinite_grid=True,
            cell_size=cell,
            section_size=10 * cell,
            cell_color=colour_of(0.85 * colour),
            section_color=colour_of(0.78 * colour),
            plane_color=colour_of(0.94 * colour),
            plane_opacity=rgba[3],
            shadow_opacity=0.25 * rgba[3],
            fade_distance=_HORIZON,
        )
