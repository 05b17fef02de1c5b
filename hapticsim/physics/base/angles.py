"""Sine and cosine with no call and no branch. Unlike the C library's, they have the same bits on every system."""

import math

from hapticsim._jit import inlined
from hapticsim.physics.base.vectors import Quad

_WHOLE = 1.5 * 2.0**52  # adding it rounds to a whole number
_PI_HIGH, _PI_LOW = 3.141592651605606, 1.984187159361081e-09  # the first has 28 bits, so its multiples are exact
# Taylor's series, in four interleaved parts: the terms of x⁰, x¹, x² and x³ times each power of x⁴.
_A, _B, _C, _D, _E, _F = (
    Quad(*(sign / math.factorial(4 * power + lane) for lane, sign in enumerate((1, 1, -1, -1)))) for power in range(6)
)


@inlined
def cosine_and_sine(angle: float) -> tuple[float, float]:
    """To 1e-15, up to 1e8 radians."""
    halves = (angle * (1.0 / math.pi) + _WHOLE) - _WHOLE
    sign = 1.0 - 2.0 * abs(halves - 2.0 * ((0.5 * halves + _WHOLE) - _WHOLE))
    x = (angle - halves * _PI_HIGH) - halves * _PI_LOW
    square = x * x
    fourth = square * square
    parts = _A + (_B + (_C + (_D + (_E + _F * fourth) * fourth) * fourth) * fourth) * fourth
    return (parts[0] + parts[2] * square) * sign, (parts[1] + parts[3] * square) * (x * sign)
