"""The distributed spring of a patch: its weights, and its force in closed form.

Three quarters of the stiffness lie evenly over the area. The rest is in a spring at each vertex, weighted by the
angle that the outline turns there, so that a corner or an edge is not much softer than a face.
"""

import math

from hapticsim._jit import inlined, kernel
from hapticsim.physics.base.algebra import NOTHING, Mat3, added, larger, outer, scaled
from hapticsim.physics.base.memory import Rows
from hapticsim.physics.base.vectors import Vec3, dot, highest, lowest
from hapticsim.physics.collision.polygons import CENTRE, add_triangle, area_moments, spread, thin_out
from hapticsim.physics.layout.state import MAX_POINTS, Contact
from hapticsim.physics.layout.work import Touch

VERTEX_SHARE = 0.25
SLIVER = 1e-3
SAME_POINT = 1e-9  # m


@inlined
def _heading(span: Vec3) -> float:
    """In turns, from -1/2 to 1/2. It is within half a degree of atan2, and exact for right angles."""
    ratio = (abs(span.z) - abs(span.y)) / (abs(span.z) + abs(span.y))
    turns = 0.125 + ratio * (0.15625 - 0.03125 * ratio * ratio)
    return math.copysign(turns if span.y >= 0.0 else 0.5 - turns, span.z)


@kernel
def shape_patch(contact: Contact, touch: Touch, evenly: bool) -> None:
    """Copy a footprint, centred in its own bounds. `evenly` leaves out the vertex springs."""
    if touch.count > MAX_POINTS:
        thin_out(touch, MAX_POINTS)
    points, count, low, high = contact.points, 0, touch.points[0], touch.points[0]
    for index in range(touch.count):
        point = touch.points[index]
        if count > 0:
            behind, ahead = abs(point - points[count - 1]), abs(point - points[0])
            if behind.y + behind.z < SAME_POINT or ahead.y + ahead.z < SAME_POINT:
                continue
        points[count] = point
        low, high = lowest(low, point), highest(high, point)
        count += 1
    middle = (low + high) * 0.5
    contact.count, contact.centre, contact.frame = count, middle, touch.frame
    contact.origin = touch.origin + touch.frame.x * middle.y + touch.frame.y * middle.z
    contact.field = Vec3(dot(touch.field, middle), touch.field.y, touch.field.z)
    for index in range(count):
        points[index] = Vec3(1.0, points[index].y - middle.y, points[index].z - middle.z)
    _weigh(contact, evenly)
    contact.spin_radius *= touch.hollow


@kernel
def _weigh(contact: Contact, evenly: bool) -> None:
    points, count = contact.points, contact.count
    area = area_moments(points, count)
    if count > 2 and not area.x.x > 1e-9 * (dot(points[0] - CENTRE, points[0] - CENTRE) + area.x.x):
        _collapse(contact)
        count = 2
    if count < 3:
        contact.density, contact.moments = 0.0, NOTHING
        for index in range(count):
            contact.weights[index] = 1.0 / count
            contact.moments = added(contact.moments, outer(points[index] / count, points[index]))
        span = points[count - 1] - points[0]
        contact.spin_radius = 0.25 * math.sqrt(dot(span, span))
        return
    share = 0.0 if evenly else VERTEX_SHARE
    contact.density, contact.spin_radius = (1.0 - share) / area.x.x, spread(area)
    moments = scaled(area, contact.density)
    before = _heading(points[0] - points[count - 1])
    for index in range(count):
        after = _heading(points[index + 1 if index + 1 < count else 0] - points[index])
        turn = after - before
        turn += 1.0 if turn < -0.25 else -1.0 if turn > 0.75 else 0.0
        contact.weights[index] = share * larger(turn, 0.0)
        moments = added(moments, outer(points[index] * contact.weights[index], points[index]))
        before = after
    contact.moments = moments


@kernel
def _collapse(contact: Contact) -> None:
    """A polygon with no area is the segment between its ends."""
    end = CENTRE
    other = end
    for _ in range(2):
        other, longest = end, -1.0
        for index in range(contact.count):
            span = contact.points[index] - other
            if dot(span, span) > longest:
                end, longest = contact.points[index], dot(span, span)
    contact.count, contact.points[0], contact.points[1] = 2, end, other


@kernel
def _pressed_area(contact: Contact, pressures: Rows[float]) -> Mat3:
    """The moments of the part of the polygon where the pressure is positive."""
    points, area = contact.points, NOTHING
    last, before = points[contact.count - 1], pressures[contact.count - 1]
    apex, previous, corners = last, last, 0
    for index in range(contact.count):
        point, value = points[index], pressures[index]
        if (before > 0.0) != (value > 0.0):
            crossing = last + (point - last) * (before / (before - value))
            if corners > 1:
                area = add_triangle(area, apex, previous, crossing)
            apex, previous, corners = crossing if corners == 0 else apex, crossing, corners + 1
        if value > 0.0:
            if corners > 1:
                area = add_triangle(area, apex, previous, point)
            apex, previous, corners = point if corners == 0 else apex, point, corners + 1
        last, before = point, value
    return area


@inlined
def _is_sliver(contact: Contact, least: float, most: float) -> bool:
    """Whether the pressed area adds next to nothing to the springs at its corners."""
    return contact.count < 3 or (most < -SLIVER * least and not contact.soft)


@inlined
def pressed_moments(contact: Contact, pressures: Rows[float], least: float, most: float) -> Mat3:
    """The moments H of the springs that are pressed, given the pressure at each point and its range.

    The force and its two moments are the stiffness times H @ depth field, and H is also their derivative.
    """
    if least > 0.0:
        return contact.moments
    springs = NOTHING
    for index in range(contact.count if most > 0.0 else 0):
        point = contact.points[index]
        springs = added(springs, outer(point * (contact.weights[index] if pressures[index] > 0.0 else 0.0), point))
    if most <= 0.0 or _is_sliver(contact, least, most):
        return springs
    return added(springs, scaled(_pressed_area(contact, pressures), contact.density))


@kernel
def pressed_radius(contact: Contact, least: float, most: float, springs: Mat3) -> float:
    """The lever of spin friction under `contact.pressures`, whose `pressed_moments` are `springs` to a factor."""
    if least > 0.0:
        return contact.spin_radius
    if _is_sliver(contact, least, most):
        return spread(springs) / math.sqrt(3.0)  # a line whose load is all at its ends
    return spread(_pressed_area(contact, contact.pressures))
