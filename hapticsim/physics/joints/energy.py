"""Keeping a tree from gaining energy under the semi-implicit step.

Centrifugal and Coriolis forces do no work, but stepped explicitly they do a little, and near a singular pose a lot.
That work is summed for each tree, and whenever the sum is positive the tree is slowed by just that much. The
correction is of the order of the step's own error, and nil where the mass matrix is constant.
"""

import math

from hapticsim._jit import inlined, kernel
from hapticsim.physics.base.algebra import ZERO, larger, power
from hapticsim.physics.base.vectors import Vec6, cross, dot
from hapticsim.physics.bodies import momentum
from hapticsim.physics.layout.model import NONE
from hapticsim.physics.layout.world import World

MEMORY = 5.0  # s for which a loss may be made up again
ROUNDING = 1e-14


@inlined
def _is_stepped(world: World, index: int) -> bool:
    return world.bodies[index].jointed and not world.nodes[index].explicit


@kernel
def expect_energy(world: World) -> None:
    """Before the bodies move: each tree's kinetic energy after the solve, less the work of those forces."""
    for number in range(world.awake_count):
        index = world.awake[number]
        body, motion, solved = world.bodies[index], world.motions[index], world.nodes[index].solved
        if body.jointed:
            spin, mean = motion.twist.angular, (motion.twist + solved) * (0.5 * world.dt)
            work = dot(cross(motion.inertia @ spin, spin), mean.angular)
            if body.joint != NONE:
                work -= power(world.joint_work[body.joint].bias, momentum(body, motion, mean))
            world.motions[body.root].surplus -= 0.5 * power(solved, momentum(body, motion, solved)) - work
            tally = world.nodes[index].tally
            tally.energy, tally.mass, tally.momentum = 0.0, 0.0, ZERO


@kernel
def remove_surplus(world: World) -> None:
    """After they have moved. A floating tree keeps the velocity of its centre of mass."""
    for number in range(world.awake_count):
        index = world.awake[number]
        if _is_stepped(world, index):
            body, motion = world.bodies[index], world.motions[index]
            tally, moving = world.nodes[body.root].tally, momentum(body, motion, motion.twist)
            tally.energy += 0.5 * power(motion.twist, moving)
            tally.momentum += moving.linear
            tally.mass += body.mass
    slowed = False
    for number in range(world.awake_count):
        index = world.awake[number]
        if world.bodies[index].jointed and world.bodies[index].root == index:
            slowed |= _settle_account(world, index)
    for number in range(world.awake_count if slowed else 0):
        index = world.awake[number]
        body, motion = world.bodies[index], world.motions[index]
        if body.jointed and world.nodes[body.root].tally.factor < 1.0:
            tally = world.nodes[body.root].tally
            motion.twist = motion.twist * tally.factor + Vec6(
                tally.momentum * ((1.0 - tally.factor) / tally.mass), ZERO
            )
            if body.joint != NONE:
                world.joint_states[body.joint].rate *= tally.factor


@kernel
def _settle_account(world: World, root: int) -> bool:
    motion, tally = world.motions[root], world.nodes[root].tally
    motion.surplus = (motion.surplus + tally.energy) * (1.0 - world.dt / MEMORY) if _is_stepped(world, root) else 0.0
    tally.factor = 1.0
    if not motion.surplus > ROUNDING * tally.energy or tally.mass == 0.0:
        return False
    if world.bodies[root].joint != NONE:
        tally.momentum = ZERO
    inner = tally.energy - 0.5 * dot(tally.momentum, tally.momentum) / tally.mass
    tally.factor, motion.surplus = math.sqrt(larger(1.0 - motion.surplus / larger(inner, 1e-300), 0.0)), 0.0
    return True
