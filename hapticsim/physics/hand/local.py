"""A local model of each tool's contacts, which keeps the hand at the device's rate while the world steps slowly.

The tool is taken to be a point that follows the grip as far as the planes of its contacts let it. The force is the
one that the world last gave, plus the change in that point's spring since then.
"""

from hapticsim._jit import kernel
from hapticsim.physics.base.algebra import STILL, ZERO, Mat3, inverse, larger
from hapticsim.physics.base.vectors import Vec3, Vec6, dot
from hapticsim.physics.bodies import frame_position
from hapticsim.physics.contact.corners import peak
from hapticsim.physics.contact.pool import normal_of
from hapticsim.physics.hand.coupling import side_of_tool
from hapticsim.physics.hand.grip import faded
from hapticsim.physics.layout.model import NONE
from hapticsim.physics.layout.work import MAX_PLANES, Local
from hapticsim.physics.layout.world import CLUTCH, World, spatial, vector

SWEEPS = 12
BLEND_TIME = 0.01  # s, over which the difference between two captures is spread


@kernel
def _add_plane(local: Local, normal: Vec3, gap: float) -> None:
    """Of two planes that face the same way, or when the list is full, the nearer is kept."""
    at = local.count if local.count < MAX_PLANES else 0
    for index in range(local.count):
        if dot(local.planes[index].linear, normal) > 0.999:
            at = index
            break
        if local.count == MAX_PLANES and local.planes[index][3] > local.planes[at][3]:
            at = index
    if at == local.count or gap < local.planes[at][3]:
        local.planes[at] = Vec6(normal, Vec3(gap, 0.0, 0.0))
        local.count += at == local.count


@kernel
def capture(own: World, world: World, index: int) -> None:
    local, tool, state = own.locals[index], world.tools[index], world.tool_states[index]
    wrench = world.hand_wrench[index]
    local.stiffness, local.grip = inverse(state.compliance), vector(world.grip[index].pose.position)
    local.stretch = (state.position - frame_position(world.bodies[tool.body], world.motions[tool.body])) / tool.scale
    local.wrench = Vec6(vector(wrench.linear), vector(wrench.angular))
    if not local.started:
        local.last = local.wrench
    local.fresh, local.started, local.count, local.presence = True, False, 0, state.presence
    local.wrench = local.wrench / state.presence if state.presence > 0.0 else STILL
    for number in range(world.header[0].pairs):
        at = world.pairs[number].first
        while at != NONE:
            contact = world.contacts[at]
            side = side_of_tool(world, contact, index)
            if side == 0.0:
                break
            gap = 0.0 if contact.load > 0.0 else larger(-peak(contact, contact.field), 0.0)
            _add_plane(local, normal_of(contact) * side, gap / tool.scale)
            at = contact.next


@kernel
def _spring(own: World, local: Local, compliance: Mat3, goal: Vec3) -> Vec3:
    """The force on the hand with the grip at `goal` from the captured tool, by projected Gauss-Seidel."""
    force, loads = ZERO, own.dense
    for index in range(local.count):
        loads[index] = 0.0
    for _ in range(SWEEPS):
        for index in range(local.count):
            normal, gap = local.planes[index].linear, local.planes[index][3]
            depth = -gap - dot(normal, goal + compliance @ force)
            load = larger(loads[index] + depth / dot(normal, compliance @ normal), 0.0)
            force += normal * (load - loads[index])
            loads[index] = load
    return force


@kernel
def step_local(own: World, index: int) -> None:
    local, buttons = own.locals[index], own.buttons[index]
    local.presence = faded(local.presence, buttons, own.dt)
    moved = ZERO if buttons & CLUTCH else vector(own.grip[index].pose.position) - local.grip
    wrench = STILL
    if local.presence > 0.0:
        compliance = inverse(local.stiffness)
        change = _spring(own, local, compliance, local.stretch + moved) - _spring(own, local, compliance, local.stretch)
        wrench = (local.wrench + Vec6(change, ZERO)) * local.presence
    if local.fresh:
        local.jump, local.fresh = local.last - wrench, False
    local.jump *= larger(1.0 - own.dt / BLEND_TIME, 0.0) if local.presence > 0.0 else 0.0
    local.last, local.started = wrench + local.jump, True
    own.hand_wrench[index] = spatial(local.last)
