"""The stage that looks after joints before and after the solve."""

from hapticsim._jit import kernel
from hapticsim.physics.base.algebra import STILL, ZERO, Quat
from hapticsim.physics.base.vectors import Vec6, cross
from hapticsim.physics.bodies import momentum
from hapticsim.physics.joints.energy import expect_energy, remove_surplus
from hapticsim.physics.joints.kinematics import bias_acceleration, measure_loop, moved_position, place_link
from hapticsim.physics.joints.laws import add_laws, remember_friction
from hapticsim.physics.joints.reactions import find_reactions
from hapticsim.physics.layout.jobs import FIND_REACTIONS, PLACE_LINKS, PREPARE_JOINTS
from hapticsim.physics.layout.model import BALL, NONE
from hapticsim.physics.layout.world import World


@kernel
def _is_active(world: World, index: int) -> bool:
    joint = world.joints[index]
    return world.nodes[joint.child].active or world.nodes[joint.parent].active


@kernel
def _prepare(world: World) -> None:
    for index in range(len(world.joints)):
        if not _is_active(world, index):
            continue
        joint, work = world.joints[index], world.joint_work[index]
        if index < world.tree_joints:
            node, above = world.nodes[joint.child], world.bodies[joint.parent]
            inherited = world.joint_work[above.joint].bias if above.moves and above.joint != NONE else STILL
            work.bias = bias_acceleration(world, joint, world.joint_states[index], inherited)
            motion = world.motions[joint.child]
            turning = Vec6(ZERO, cross(motion.inertia @ node.spin, node.spin))
            node.push += (turning - momentum(world.bodies[joint.child], motion, work.bias)) * world.dt
            work.given = node.push
        add_laws(world, index)


@kernel
def _place(world: World, everything: bool) -> None:
    for index in range(len(world.joints)):
        if index >= world.tree_joints:
            if everything or _is_active(world, index):
                measure_loop(world, index)
        elif everything or (_is_active(world, index) and not world.nodes[world.joints[index].child].explicit):
            place_link(world, index)


@kernel
def _advance(world: World) -> None:
    for index in range(len(world.joints)):
        if not _is_active(world, index):
            continue
        joint, state, work = world.joints[index], world.joint_states[index], world.joint_work[index]
        if work.friction_row != NONE:
            remember_friction(world, index)
        if world.nodes[joint.child].explicit:
            continue
        speed = world.target_velocity[joint.index]
        if speed != 0.0 and joint.kind != BALL:
            world.target[joint.index] = Quat(world.target[joint.index].w + speed * world.dt, 0.0, 0.0, 0.0)
        if index < world.tree_joints:
            state.position = moved_position(joint, state.position, work.drift * world.dt)
            state.rate, state.change = state.rate + work.change, work.drift - state.rate


@kernel
def _may_sleep(world: World) -> bool:
    for index in range(world.tree_joints):
        motion = world.motions[world.joints[index].child]
        if motion.awake and motion.still > 0:
            return True
    return False


def run_joints(world: World, job: int, flag: int) -> int:
    """PLACE_LINKS places all of them if `flag` is set. Reactions are found if it is, or if they may be the last."""
    if job == PREPARE_JOINTS:
        _prepare(world)
    elif job == FIND_REACTIONS:
        if flag or _may_sleep(world):
            find_reactions(world)
        expect_energy(world)
    else:
        if job != PLACE_LINKS:
            _advance(world)
        _place(world, job == PLACE_LINKS and flag != 0)
        if job != PLACE_LINKS:
            remove_surplus(world)
    return 0
