"""The way back from an emulated board, with all that can go wrong on it."""

import math
import random
from collections import deque

DAMAGES = ("lose", "extra", "flip")


class Line:
    def __init__(self, seed: int = 0) -> None:
        self.delay = 0.0  # s
        self.latency_timer = 0.0  # s between the moments at which an adapter lets bytes go
        self.silent_until = -math.inf
        self.noise = 0.0  # the share of replies that are damaged
        self.damages: deque[str] = deque()  # for the next replies
        self.damaged = 0
        self._random = random.Random(seed)
        self._queue: deque[tuple[float, bytes]] = deque()

    def put(self, reply: bytes, now: float) -> None:
        if now < self.silent_until:
            return
        if self.damages:
            reply = self._damage(reply, self.damages.popleft())
        elif self.noise and self._random.random() < self.noise:
            reply = self._damage(reply, self._random.choice(DAMAGES))
        due = now + self.delay
        if self.latency_timer:
            due = math.ceil(due / self.latency_timer + 1e-9) * self.latency_timer
        self._queue.append((due, reply))

    def take(self, now: float) -> bytes:
        data = b""
        while self._queue and self._queue[0][0] <= now + 1e-9:
            data += self._queue.popleft()[1]
        return data

    def next_due(self) -> float:
        return self._queue[0][0] if self._queue else math.inf

    def _damage(self, reply: bytes, kind: str) -> bytes:
        self.damaged += 1
        at = self._random.randrange(len(reply))
        if kind == "lose":
            return reply[:at] + reply[at + 1 :]
        if kind == "extra":
            return reply[:at] + self._random.randbytes(1) + reply[at:]
        return reply[:at] + bytes([reply[at] ^ 1 << self._random.randrange(8)]) + reply[at + 1 :]
