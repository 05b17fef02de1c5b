"""From joint positions and rates to the poses and twists of links, and back for joints that close loops."""

import math

from hapticsim._jit import inlined, kernel
from hapticsim.physics.base.algebra import (
    ZERO,
    Mat3,
    Quat,
    column,
    compose,
    conjugate,
    normalised,
    to_world,
    turn_by,
    twist_at,
    velocity_at,
)
from hapticsim.physics.base.vectors import Vec3, Vec6, cross, dot
from hapticsim.physics.bodies import move_to, turn_to
from hapticsim.physics.layout.model import BALL, HINGE, SLIDER, Joint
from hapticsim.physics.layout.state import JointState
from hapticsim.physics.layout.world import World


@inlined
def _turn_in_parent(joint: Joint, position: Quat) -> Quat:
    if joint.kind == HINGE:
        half = 0.5 * position.w
        axis = joint.axes.x * math.sin(half)
        return Quat(math.cos(half), axis.x, axis.y, axis.z)
    axis = joint.axes @ Vec3(position.x, position.y, position.z)
    return Quat(position.w, axis.x, axis.y, axis.z)


@kernel
def place_link(world: World, index: int) -> None:
    joint, state = world.joints[index], world.joint_states[index]
    parent, child = world.motions[joint.parent], world.motions[joint.child]
    turn = joint.rest
    if joint.kind == HINGE or joint.kind == BALL:
        turn = compose(_turn_in_parent(joint, state.position), turn)
    turn_to(world, joint.child, compose(parent.orientation, turn))
    anchor = to_world(parent.pose, joint.parent_anchor)
    arm = -(child.pose.rot @ joint.child_anchor)
    relative = Vec6(ZERO, ZERO)
    for number in range(joint.dofs):
        axis = parent.pose.rot @ column(joint.axes, number)
        if joint.kind == SLIDER:
            anchor += axis * state.position.w
        state.motions[number] = Vec6(axis, ZERO) if joint.kind == SLIDER else Vec6(cross(axis, arm), axis)
        relative += state.motions[number] * state.rate[number]
    state.anchor = anchor
    move_to(world, joint.child, anchor + arm)
    child.twist = twist_at(parent.twist, anchor + arm - parent.pose.pos) + relative


@inlined
def bias_acceleration(world: World, joint: Joint, state: JointState, inherited: Vec6) -> Vec6:
    """The child's acceleration from velocities alone, given its parent's. It also sets the child's `spin`.

    The semi-implicit step's rates are half a tick old. They are carried on by half their last change, without which a
    gyroscope's nutation grows until it falls.
    """
    parent, child = world.motions[joint.parent], world.motions[joint.child]
    rate = state.rate + state.change * (0.0 if world.instant else 0.5)
    outer = inner = world.nodes[joint.parent].spin if world.bodies[joint.parent].moves else ZERO
    for number in range(joint.dofs):
        inner += state.motions[number].angular * rate[number]
    world.nodes[joint.child].spin = inner
    reach, arm = state.anchor - parent.pose.pos, child.pose.pos - state.anchor
    angular = inherited.angular + cross(outer, inner)
    linear = velocity_at(inherited, reach) + cross(outer, cross(outer, reach))
    if joint.kind == SLIDER:
        linear += cross(outer, state.motions[0].linear) * (2.0 * rate.x)
    return Vec6(linear + cross(angular, arm) + cross(inner, cross(inner, arm)), angular)


@kernel
def moved_position(joint: Joint, position: Quat, change: Vec3) -> Quat:
    if joint.kind == BALL:
        return normalised(compose(turn_by(change), position))
    return Quat(position.w + change.x, 0.0, 0.0, 0.0)


@kernel
def joint_axes(world: World, joint: Joint) -> Mat3:
    return world.motions[joint.parent].pose.rot @ joint.axes


@kernel
def loop_turn(world: World, joint: Joint) -> Quat:
    """How the child is turned from position 0, about the joint's axes."""
    parent, child = world.motions[joint.parent], world.motions[joint.child]
    turn = compose(compose(conjugate(parent.orientation), child.orientation), conjugate(joint.rest))
    along = Vec3(turn.x, turn.y, turn.z) @ joint.axes
    return Quat(turn.w, along.x, along.y, along.z)


@kernel
def measure_loop(world: World, index: int) -> None:
    joint, state = world.joints[index], world.joint_states[index]
    parent, child = world.motions[joint.parent], world.motions[joint.child]
    axes, turn = joint_axes(world, joint), loop_turn(world, joint)
    state.anchor = to_world(child.pose, joint.child_anchor)
    spin = (child.twist.angular - parent.twist.angular) @ axes
    if joint.kind == BALL:
        state.position, state.rate = turn, spin
    elif joint.kind == HINGE:
        change = 2.0 * math.atan2(turn.x, turn.w) - state.position.w
        change -= 2.0 * math.pi * math.floor(change / (2.0 * math.pi) + 0.5)
        state.position, state.rate = Quat(state.position.w + change, 0.0, 0.0, 0.0), Vec3(spin.x, 0.0, 0.0)
    elif joint.kind == SLIDER:
        sliding = velocity_at(child.twist, state.anchor - child.pose.pos)
        sliding -= velocity_at(parent.twist, state.anchor - parent.pose.pos)
        state.position = Quat(dot(state.anchor - to_world(parent.pose, joint.parent_anchor), axes.x), 0.0, 0.0, 0.0)
        state.rate = Vec3(dot(sliding, axes.x), 0.0, 0.0)
