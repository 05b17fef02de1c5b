"""A scene as a viewer or a client wants it: maps, lists, numbers and bytes."""

import math
from dataclasses import asdict
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from hapticsim.scene.appearance import Appearance, Look, Rgba
from hapticsim.scene.assets import Assets
from hapticsim.scene.description import Body, Description, Joint, Piece
from hapticsim.scene.geometry.mass import fan_triangles
from hapticsim.scene.schema import SceneSpec


def describe(
    spec: SceneSpec, description: Description, appearances: list[Appearance], assets: Assets
) -> dict[str, Any]:
    shapes = _Shapes(assets)
    pairs = zip(description.bodies, appearances, strict=True)
    bodies = [_body(body, appearance, shapes) for body, appearance in pairs]
    return {
        "source": description.source,
        "title": spec.world.title,
        "world": asdict(description.settings) | {"gravity": list(description.settings.gravity)},
        "materials": [asdict(material) for material in description.materials],
        "bodies": bodies,
        "meshes": shapes.meshes,
        "joints": [_joint(joint) for joint in description.joints],
        "tools": [asdict(tool) | {"offset": list(tool.offset)} for tool in description.tools],
        "regions": msgspec.msgpack.decode(msgspec.msgpack.encode(spec.region)),
    }


def _body(body: Body, appearance: Appearance, shapes: "_Shapes") -> dict[str, Any]:
    drawn = [shape for look in appearance.looks for shape in shapes.of_look(look, appearance.colour)]
    return {
        "name": body.name,
        "fixed": body.fixed,
        "position": list(body.position),
        "orientation": list(body.orientation),
        "material": body.material,
        "mass": body.mass,
        "centre": list(body.centre),
        "robot": body.robot,
        "colour": list(appearance.colour),
        "shapes": drawn or [shapes.of_piece(piece, appearance.colour) for piece in body.pieces],
    }


def _joint(joint: Joint) -> dict[str, Any]:
    return {
        "name": joint.name,
        "type": joint.type,
        "parent": joint.parent,
        "child": joint.child,
        "anchor": list(joint.anchor),
        "axis": list(joint.axis),
        "limits": [limit if math.isfinite(limit) else None for limit in joint.limits],
        "closes_loop": joint.closes_loop,
    }


class _Shapes:
    """Each mesh is listed once, however many bodies show it."""

    def __init__(self, assets: Assets) -> None:
        self.meshes: list[dict[str, bytes]] = []
        self._numbers: dict[object, int] = {}
        self._assets = assets

    def of_look(self, look: Look, colour: Rgba) -> list[dict[str, Any]]:
        if look.piece is not None:
            return [self.of_piece(look.piece, look.colour or colour)]
        place = {"type": "mesh", "position": list(look.pose.position), "orientation": list(look.pose.orientation)}
        shapes = []
        for number, part in enumerate(self._assets.picture_parts(look.picture)):
            mesh = self._number((look.picture, number), part.vertices, part.faces)
            shapes.append(place | {"colour": list(look.colour or part.colour or colour), "mesh": mesh})
        return shapes

    def of_piece(self, piece: Piece, colour: Rgba) -> dict[str, Any]:
        place = {"position": list(piece.position), "orientation": list(piece.orientation), "colour": list(colour)}
        return {"type": piece.kind} | place | self._sizes(piece)

    def _sizes(self, piece: Piece) -> dict[str, Any]:
        if solid := piece.hull or piece.triangles:
            if solid not in self._numbers:
                faces = fan_triangles(piece.hull) if piece.hull else np.asarray(solid.faces)
                self._number(solid, _packed(solid.vertices, "<f4"), _packed(faces, "<u4"))
            return {"type": "mesh", "mesh": self._numbers[solid]}
        match piece.kind:
            case "box":
                return {"size": list(piece.size)}
            case "sphere":
                return {"radius": piece.radius}
            case "capsule" | "cylinder":
                return {"radius": piece.radius, "length": piece.length}
            case "tube":
                return {"inner_radius": piece.inner_radius, "outer_radius": piece.radius, "length": piece.length}
        return {}

    def _number(self, key: object, vertices: bytes, faces: bytes) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.meshes)
            self.meshes.append({"vertices": vertices, "faces": faces})
        return self._numbers[key]


def _packed(values: NDArray[Any], kind: str) -> bytes:
    return values.astype(kind).tobytes()
