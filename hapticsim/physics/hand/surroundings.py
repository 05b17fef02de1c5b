"""Where a tool with no inertia comes to rest: on its spring, among the planes of its contacts, with friction."""

from hapticsim._jit import kernel
from hapticsim.physics.base.algebra import (
    STILL,
    ZERO,
    Quat,
    compose,
    conjugate,
    larger,
    norm,
    rotation_of,
    turn_by,
    twist_at,
    unit,
    velocity_at,
    wrench_from,
)
from hapticsim.physics.base.vectors import Vec3, Vec6, cross, dot
from hapticsim.physics.bodies import frame_position
from hapticsim.physics.contact.corners import corner
from hapticsim.physics.contact.pool import normal_of
from hapticsim.physics.forces import applied_wrench
from hapticsim.physics.layout.model import NONE
from hapticsim.physics.layout.state import Contact, Pair
from hapticsim.physics.layout.work import MAX_PLANES, Plane, Surroundings
from hapticsim.physics.layout.world import World

SWEEPS = 30
SETTLED = 1e-5  # N
SAME_NORMAL, SAME_POINT = 0.999, 5e-4  # a cosine, and m


@kernel
def _is_pinned(world: World, index: int) -> bool:
    body, held = world.tools[index].body, world.tool_states[index].held
    pinned = world.bodies[body].jointed or world.tools[index].angular_stiffness == 0.0
    for servo in range(len(world.servos)):
        pinned |= world.servos[servo].body == body or world.servos[servo].body == held
    if held != NONE:
        pinned |= world.bodies[held].jointed
        for other in range(len(world.tools)):
            pinned |= other != index and world.tool_states[other].held == held
    return pinned


@kernel
def _is_same(plane: Plane, normal: Vec3, arm: Vec3) -> bool:
    return dot(plane.normal, normal) > SAME_NORMAL and norm(cross(plane.arm - arm, normal)) < SAME_POINT


@kernel
def _free_plane(near: Surroundings, normal: Vec3, arm: Vec3, gap: float) -> int:
    """Of two planes that say the same, or when the list is full, the nearer is kept."""
    furthest = 0
    for at in range(near.count):
        plane = near.planes[at]
        if _is_same(plane, normal, arm):
            return at if gap < plane.gap else NONE
        furthest = at if plane.gap > near.planes[furthest].gap else furthest
    if near.count == MAX_PLANES:
        return furthest if gap < near.planes[furthest].gap else NONE
    near.count += 1
    return near.count - 1


@kernel
def _add_patch(world: World, near: Surroundings, pair: Pair, contact: Contact, is_a: bool, scale: float) -> None:
    other = pair.b if is_a else pair.a
    motion = world.motions[other]
    normal, reached = normal_of(contact) * (1.0 if is_a else -1.0), dot(contact.lead, normal_of(contact))
    force = contact.force * ((1.0 if is_a else -1.0) / contact.count)  # a first guess
    for number in range(contact.count):
        flat = corner(contact, number)
        point = contact.origin + contact.frame.x * flat.y + contact.frame.y * flat.z
        arm = (point - near.origin) / scale
        drift = velocity_at(motion.twist, point - motion.pose.pos) * (world.dt / scale)
        gap = larger(-dot(contact.field, flat) - reached, 0.0) / scale - dot(normal, drift)
        at = _free_plane(near, normal, arm, gap)
        if at != NONE:
            plane = near.planes[at]
            # Starting afresh would leave the same small error each time, and friction would creep by their sum.
            plane.force = plane.force if at < near.known and _is_same(plane, normal, arm) else force
            plane.normal, plane.arm, plane.drift, plane.gap = normal, arm, drift, gap
            plane.friction, plane.slipping = pair.mix.dynamic_friction, False
            plane.body, plane.material = other, world.bodies[other].material


@kernel
def _weight(world: World, index: int, body: int) -> Vec6:
    tool = world.tools[index]
    gravity = world.gravity * (world.bodies[body].mass if tool.feel_weight or body != tool.body else 0.0)
    arm = world.motions[body].pose.pos - frame_position(world.bodies[tool.body], world.motions[tool.body])
    wrench = wrench_from(applied_wrench(world, body) + Vec6(gravity, ZERO), arm)
    return Vec6(wrench.linear, wrench.angular / tool.scale)


@kernel
def gather(world: World, near: Surroundings, index: int, age: float) -> None:
    """From contacts that were found `age` seconds ago, as they stand one step after that."""
    tool, state = world.tools[index], world.tool_states[index]
    motion, origin = world.motions[tool.body], frame_position(world.bodies[tool.body], world.motions[tool.body])
    near.pinned, near.known, near.count, near.weight = _is_pinned(world, index), near.count, 0, STILL
    near.compliance, near.turning = state.compliance, 1.0 / larger(tool.angular_stiffness, 1e-300)
    back = STILL if near.pinned else twist_at(motion.twist, origin - motion.pose.pos) * -age
    near.origin, near.orientation = origin + back.linear, compose(turn_by(back.angular), motion.orientation)
    if near.pinned:
        return
    near.weight = _weight(world, index, tool.body)
    if state.held != NONE:
        near.weight += _weight(world, index, state.held)
    for number in range(world.header[0].pairs):
        pair = world.pairs[number]
        has_a, has_b = pair.a == tool.body or pair.a == state.held, pair.b == tool.body or pair.b == state.held
        at = pair.first if has_a != has_b else NONE
        while at != NONE:
            _add_patch(world, near, pair, world.contacts[at], has_a, tool.scale)
            at = world.contacts[at].next


@kernel
def offset_to(near: Surroundings, position: Vec3, orientation: Quat, scale: float) -> Vec6:
    return Vec6((position - near.origin) / scale, rotation_of(compose(orientation, conjugate(near.orientation))))


@kernel
def _yield_to(near: Surroundings, wrench: Vec6) -> Vec6:
    return Vec6(near.compliance @ wrench.linear, wrench.angular * near.turning)


@kernel
def _pushed(near: Surroundings, plane: Plane, force: Vec3) -> Vec6:
    return _yield_to(near, wrench_from(Vec6(force, ZERO), plane.arm))


@kernel
def _give(near: Surroundings, plane: Plane, direction: Vec3) -> float:
    return dot(direction, velocity_at(_pushed(near, plane, direction), plane.arm))


@kernel
def settle(near: Surroundings, goal: Vec6, start: Vec6, steps: float) -> Vec6:
    """By projected Gauss-Seidel. Friction holds the tool at `start`, carried on by what it touches for `steps`."""
    if near.pinned:
        return STILL
    place = goal + _yield_to(near, near.weight)
    for at in range(near.count):
        place += _pushed(near, near.planes[at], near.planes[at].force)
    for _ in range(SWEEPS):
        change = 0.0
        for at in range(near.count):
            plane = near.planes[at]
            normal, before = plane.normal, plane.force
            depth = -plane.gap - dot(normal, velocity_at(place, plane.arm))
            load = larger(dot(before, normal) + depth / _give(near, plane, normal), 0.0)
            pressing = normal * (load - dot(before, normal))
            slip = velocity_at(place + _pushed(near, plane, pressing) - start, plane.arm) - plane.drift * steps
            slip -= normal * dot(slip, normal)
            friction = before - normal * dot(before, normal) - slip / _give(near, plane, unit(slip))
            plane.slipping = norm(friction) > plane.friction * load
            plane.force = normal * load + (unit(friction) * (plane.friction * load) if plane.slipping else friction)
            place += _pushed(near, plane, plane.force - before)
            change = larger(change, norm(plane.force - before))
        if change < SETTLED:
            break
    return place


@kernel
def strongest_plane(near: Surroundings) -> int:
    strongest, most = NONE, 0.0
    for at in range(near.count):
        load = dot(near.planes[at].force, near.planes[at].normal)
        strongest, most = (at, load) if load > most else (strongest, most)
    return strongest
