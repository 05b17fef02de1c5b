"""Resetting the world, and moving bodies and joints by hand."""

from hapticsim._jit import kernel
from hapticsim.physics.base.algebra import HUGE, IDENTITY, NOTHING, ONES, STILL, ZERO, Quat, X, scaled, twist_at
from hapticsim.physics.base.vectors import Vec6
from hapticsim.physics.bodies import frame_position, move_to, place, publish, publish_joints, turn_to, wake
from hapticsim.physics.collision.broad import renew_ground
from hapticsim.physics.forces import list_bodies
from hapticsim.physics.layout.jobs import PLACE_LINKS
from hapticsim.physics.layout.model import NONE
from hapticsim.physics.layout.world import COLLIDE, JOINTS, Feel, Placement, World, plain, run, spatial, vector


@kernel
def publish_all(world: World) -> None:
    for index in range(len(world.pose)):
        publish(world, index)
    publish_joints(world)
    for index in range(len(world.tools)):
        state = world.tool_states[index]
        world.grip_world[index], world.held[index] = Placement(plain(state.position), state.orientation), state.held


@kernel
def settle(world: World) -> None:
    """After anything has been moved: place the links, and bring the pairs and the outputs up to date."""
    if len(world.joints) > 0:
        run(world, JOINTS, PLACE_LINKS, 1)
    list_bodies(world)
    run(world, COLLIDE, 1, 0)
    for index in range(world.header[0].pairs):
        world.pairs[index].gap, world.pairs[index].axis = 0.0, ZERO
    publish_all(world)


@kernel
def untie(world: World, index: int) -> None:
    """Hold a tool where it is, to be tied to its grip afresh in the next tick."""
    tool, state = world.tools[index], world.tool_states[index]
    motion = world.motions[tool.body]
    state.attached, state.clutched, state.held, state.presence, state.glide = False, False, NONE, 0.0, 0.0
    state.position, state.orientation = frame_position(world.bodies[tool.body], motion), motion.orientation
    state.compliance, state.viscosity = scaled(IDENTITY, 1.0 / tool.stiffness), NOTHING
    world.hand_wrench[index] = spatial(STILL)
    world.feel[index] = Feel(0.0, -1.0, -1.0, plain(ZERO), 0.0, plain(ZERO), 0.0, 0.0)


@kernel
def _follow_mimics(world: World, leader: int) -> None:
    """Of one joint or, with NONE, of all."""
    for index in range(len(world.joints)):
        joint, state = world.joints[index], world.joint_states[index]
        if joint.mimic != NONE and (leader == NONE or joint.mimic == leader):
            followed = world.joint_states[joint.mimic]
            state.position = Quat(joint.multiplier * followed.position.w + joint.offset, 0.0, 0.0, 0.0)
            state.rate, state.change = X * (joint.multiplier * followed.rate.x), ZERO


@kernel
def reset(world: World) -> None:
    header, count = world.header[0], len(world.bodies)
    header.age, header.visit, header.fault, header.pairs, header.contacts = 0, 0, 0, 0, 0
    header.free_contact, header.root, header.free_branch, world.edge_count = NONE, NONE, count, NONE
    for index in range(count):
        body, motion, leaf = world.bodies[index], world.motions[index], world.branches[index]
        place(world, index, body.start_position, body.start_orientation)
        motion.twist, motion.awake, motion.still, motion.ring = body.start_twist, body.moves, 0, index
        motion.moved, motion.sink, motion.calm, motion.surplus = 0.0, 0.0, 0.0, 0.0
        motion.spin_change, motion.inner = ZERO, 0.0
        leaf.low, leaf.high, leaf.height = ONES * HUGE, ONES * -HUGE, -1
        world.branches[count + index].parent = count + index + 1
    for index in range(len(world.joints)):
        joint, state = world.joints[index], world.joint_states[index]
        state.position, state.rate, state.held, state.reaction = joint.start_position, joint.start_rate, ZERO, STILL
        state.change = ZERO
    _follow_mimics(world, NONE)
    settle(world)
    for index in range(len(world.tools)):
        tool = world.tool_states[index]
        tool.clutch_offset, tool.clutch_turn = ZERO, world.tools[index].home_orientation
        untie(world, index)
    publish_all(world)


@kernel
def _disturb(world: World, index: int) -> None:
    """Wake a body, or for a fixed one all, and let go of whatever would pull it back."""
    world.motions[world.bodies[index].root].surplus = 0.0  # an earlier motion's loss is not made up to this one
    list_bodies(world)
    for other in range(len(world.bodies)):
        if other == index or not world.bodies[index].moves:
            wake(world, other)
    if world.bodies[index].unbounded:
        renew_ground(world, index)
    settle(world)
    for tool in range(len(world.tools)):
        if world.bodies[index].tool == tool or world.tool_states[tool].held == index:
            untie(world, tool)


@kernel
def set_body(world: World, index: int, with_pose: bool) -> None:
    """The new values are waiting in the outputs."""
    body, motion, pose, velocity = world.bodies[index], world.motions[index], world.pose[index], world.velocity[index]
    if with_pose:
        turn_to(world, index, pose.orientation)
        move_to(world, index, vector(pose.position) + motion.pose.rot @ body.centre)
    if body.moves:
        motion.twist = twist_at(Vec6(vector(velocity.linear), vector(velocity.angular)), motion.pose.rot @ body.centre)
    motion.spin_change = ZERO
    _disturb(world, index)


@kernel
def set_joint(world: World, in_scene: int) -> None:
    index = 0
    while world.joints[index].index != in_scene:
        index += 1
    joint, state = world.joints[index], world.joint_states[index]
    state.position, state.rate = world.joint_position[joint.index], vector(world.joint_velocity[joint.index])
    state.change = ZERO
    _follow_mimics(world, index)
    _disturb(world, joint.child)
