"""What a playback is driven by: a log, or grip motion from a user's table."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hapticsim._errors import InputError
from hapticsim.recording.recorder import new_header
from hapticsim.simulation import ATTACHED, GripDefaults
from hapticsim_client import LogError, log_format, read_log
from hapticsim_client.wire import Message

_BLOCK = 100


class Source(Protocol):
    name: str  # for messages
    header: Message  # as a log's

    def __len__(self) -> int:
        """The number of ticks."""

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, first tick and value, in a log's order."""


class LogSource:
    def __init__(self, path: str) -> None:
        try:
            self.log = read_log(path)
        except LogError as error:
            raise InputError(str(error)) from None
        self.name, self.header = str(path), self.log.header

    def __len__(self) -> int:
        return len(self.log)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        try:
            yield from self.log._messages(topics, strict=True)
        except LogError as error:
            raise InputError(str(error)) from None


class MotionSource:
    """`grip[i]` is the (tools, 13) motion at tick i + 1: position, quaternion, velocity and angular velocity."""

    def __init__(
        self, name: str, grip: NDArray[np.float64], rate: float, tools: Sequence[str], grips: Sequence[GripDefaults]
    ) -> None:
        self.name, self._grip, self._row = name, grip, log_format.tick_row(len(tools), strings=0)
        self.header = new_header(rate, tools, grips, self._row)

    def __len__(self) -> int:
        return len(self._grip)

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        for start in range(0, len(self._grip) if log_format.TICKS in topics else 0, _BLOCK):
            grip = self._grip[start : start + _BLOCK]
            rows = np.zeros(len(grip), self._row)
            rows["tick"] = np.arange(start + 1, start + 1 + len(grip))
            rows["clock"] = (rows["tick"] - 1) / self.header["rate"]
            rows["grip"], rows["buttons"], rows["ramp"] = grip, ATTACHED, 1
            yield log_format.TICKS, start + 1, rows
