"""Turning the signals that end a program into an orderly end."""

import contextlib
import signal
from collections.abc import Callable, Iterator

_ENDING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK") if hasattr(signal, name)
]


@contextlib.contextmanager
def on_ending_signal(action: Callable[[], object]) -> Iterator[None]:
    before = {number: signal.signal(number, lambda *_: action()) for number in _ENDING}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
