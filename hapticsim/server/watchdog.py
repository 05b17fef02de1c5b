"""The parent's watch on the loop. The boards have no watchdog, so if the loop stops, the parent zeroes the motors."""

import time
from collections.abc import Sequence
from typing import Any

from hapticsim.server import link

_SILENCE_SECONDS = 0.1
_LONGEST_COUNTED = 0.03  # a pause of the whole machine is not the loop's fault
_REPEAT_SECONDS = 0.5


class Watchdog:
    def __init__(self, signals: Any, stoppers: Sequence[Any], rate: float) -> None:
        self.hung = False
        self._signals, self._stoppers, self._limit = signals, stoppers, _SILENCE_SECONDS + 2 / rate
        self._pulse, self._silence, self._looked, self._next_zero = -1, 0.0, time.monotonic(), 0.0

    def check(self) -> None:
        now, pulse = time.monotonic(), self._signals[link.LOOP_PULSE]
        self._signals[link.PARENT_PULSE] += 1
        self._silence = self._silence + min(now - self._looked, _LONGEST_COUNTED) if pulse == self._pulse else 0.0
        self._pulse, self._looked, self.hung = pulse, now, self._silence > self._limit
        if not self.hung:
            self._next_zero = 0.0
        elif now >= self._next_zero:
            self._next_zero = now + _REPEAT_SECONDS
            self._signals[link.PARENT_RELEASES] += 1  # first, so that a loop that wakes does not pull again
            self.zero_motors()

    def zero_motors(self) -> None:
        for stopper in self._stoppers:
            stopper.zero()
