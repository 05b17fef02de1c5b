"""Private. Scene files, robots and meshes, read and checked into a description for the physics."""

from hapticsim.scene.loading import Scene, bundled_scenes, load_scene, parse_scene

__all__ = ["Scene", "bundled_scenes", "load_scene", "parse_scene"]
