from hapticsim.physics.layout.world import World


def collide_shapes(world: World, job: int, _: int) -> int:
    return 0
