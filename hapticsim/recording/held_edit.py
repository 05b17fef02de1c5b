"""An edit that holds over a whole log, whose scenes need not all have what it names."""

from collections.abc import Iterator

from hapticsim.recording.sources import Source
from hapticsim.scene import Scene
from hapticsim_client.log_format import CHANGES, SCENE
from hapticsim_client.wire import Message

Names = set[tuple[str, str]]  # each with its kind, such as ("body", "floor")


def names_in(scene: Scene) -> Names:
    found = scene.description
    names = {("material", material.name) for material in found.materials}
    names |= {("body", body.name) for body in found.bodies} | {("joint", joint.name) for joint in found.joints}
    names |= {("tool", tool.name) for tool in found.tools}
    return names | {("region", region.name) for region in scene.spec.region if region.name}


def names_from_edits(source: Source) -> Names:
    names: Names = set()
    for *_, batch in source.messages([CHANGES]):
        for change in batch["changes"]:
            if change["op"] == "edit":
                names |= {("material", name) for name in change.get("material", ())}
                for kind, tables in change.get("add", {}).items():
                    names |= {(kind, table["name"]) for table in tables if table.get("name")}
    return names


def logged_scenes(source: Source) -> Iterator[Scene]:
    """The first, and each other that was loaded."""
    return map(Scene.unpack, dict.fromkeys(stored["packed"] for *_, stored in source.messages([SCENE])))


def part_for(edit: Message, scene: Scene) -> Message:
    names = names_in(scene)
    return {
        kind: {name: keys for name, keys in table.items() if kind == "world" or (kind, name) in names}
        for kind, table in edit.items()
    }
