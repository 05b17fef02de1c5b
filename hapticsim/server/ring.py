"""A queue of records in shared memory, from one writer to one reader. Neither ever waits for the other."""

import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

from hapticsim._jit import entry, kernel

Words = NDArray[np.int64]

# Each counter has a cache line to itself. They count words and never wrap.
_WRITTEN, _READ, _DATA = 0, 8, 16
_HEAD = 3  # words before a record's payload: kind, tick, length


class Ring:
    def __init__(self, memory: mmap.mmap | bytearray, offset: int = 0) -> None:
        self._words = np.frombuffer(memory, np.int64, offset=offset)
        self._half = (len(self._words) - _DATA) // 2

    def push(self, kind: int, tick: int, payload: Words, length: int) -> bool:
        """Add the first `length` words of `payload`, or return False if there is no room."""
        return _push(self._words, kind, tick, payload, length, 0)

    def offer(self, kind: int, tick: int, payload: Words, length: int) -> bool:
        """Like `push`, for what may be dropped: half of the ring is kept for what may not."""
        return _push(self._words, kind, tick, payload, length, self._half)

    def drain(self) -> Iterator[tuple[int, int, Words]]:
        """Kind, tick and payload of every record so far."""
        words, place = _take(self._words), 0
        while place < len(words):
            kind, tick, length = words[place : place + _HEAD].tolist()
            place += _HEAD + length
            yield kind, tick, words[place - length : place]


def warm_up() -> None:
    """Compile or load the ring's code."""
    ring = Ring(bytearray(8 * (_DATA + 2 * _HEAD)))
    ring.push(0, 0, np.zeros(1, np.int64), 1)
    list(ring.drain())


@entry
def _push(ring: Words, kind: int, tick: int, payload: Words, length: int, spare: int) -> bool:
    data, written = ring[_DATA:], ring[_WRITTEN]
    if written - _acquire(ring, _READ) + _HEAD + length + spare > len(data):
        return False
    data[written % len(data)] = kind
    data[(written + 1) % len(data)] = tick
    data[(written + 2) % len(data)] = length
    start = (written + _HEAD) % len(data)
    before_wrap = min(length, len(data) - start)
    _copy(data[start:], payload, before_wrap)
    _copy(data, payload[before_wrap:], length - before_wrap)
    _release(ring, _WRITTEN, written + _HEAD + length)
    return True


def _take(ring: Words) -> Words:
    data, read, written = ring[_DATA:], int(ring[_READ]), _written(ring)
    start = read % len(data)
    first = data[start : start + written - read]
    words = np.concatenate((first, data[: written - read - len(first)]))
    _free(ring, written)
    return words


@entry
def _written(ring: Words) -> int:
    return _acquire(ring, _WRITTEN)


@entry
def _free(ring: Words, read: int) -> None:
    _release(ring, _READ, read)


@kernel
def _copy(to: Words, source: Words, length: int) -> None:
    for i in range(length):
        to[i] = source[i]


def _acquire(words: Words, index: int) -> int:
    """Read a counter, and see everything that was written before it was released."""
    return int(words[index])


def _release(words: Words, index: int, value: int) -> None:
    words[index] = value


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


def _atomic_load(_: Any, words: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(words, types.int64), generate


def _atomic_store(_: Any, words: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store_atomic(arguments[2], _address(context, builder, signature, arguments), "release", 8)
        return context.get_dummy_value()

    return types.void(words, types.int64, types.int64), generate


_load, _store = intrinsic(_atomic_load), intrinsic(_atomic_store)
overload(_acquire, strict=False)(lambda words, index: lambda words, index: _load(words, index))
overload(_release, strict=False)(lambda words, index, value: lambda words, index, value: _store(words, index, value))
