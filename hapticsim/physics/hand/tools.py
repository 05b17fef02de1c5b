"""The stage for tools and servos."""

from hapticsim._jit import kernel
from hapticsim.physics.hand.coupling import couple, feel, steady
from hapticsim.physics.hand.grip import follow_grip
from hapticsim.physics.hand.holding import drive_servo, hold
from hapticsim.physics.hand.leading import lead, look_ahead
from hapticsim.physics.hand.local import capture, step_local
from hapticsim.physics.layout.jobs import CAPTURE, COUPLE, FEEL, FOLLOW_GRIPS
from hapticsim.physics.layout.world import ATTACHED, SLOWED, World, world_at


@kernel
def _is_slowed(world: World, index: int) -> bool:
    return world.buttons[index] >= SLOWED and world.buttons[index] & ATTACHED != 0


def run_tools(world: World, job: int, address: int) -> int:
    """For CAPTURE and STEP_LOCAL, `world` is a local model's own small block, and `address` the real one."""
    for index in range(len(world.buttons) if job == COUPLE else 0):  # first, because rows start from velocities
        if _is_slowed(world, index):
            lead(world, index)
    for index in range(len(world.buttons)):
        if job == FOLLOW_GRIPS:
            follow_grip(world, index)
            if _is_slowed(world, index):
                look_ahead(world, index)
        elif job == COUPLE:
            couple(world, index, _is_slowed(world, index))
            hold(world, index)
            if not _is_slowed(world, index):
                steady(world, index)
        elif job == FEEL:
            feel(world, index)
        elif job == CAPTURE:
            capture(world, world_at(address), index)
        else:
            step_local(world, index)
    for index in range(len(world.servos) if job == COUPLE else 0):
        drive_servo(world, index)
    return 0
