import contextlib
import signal

import pytest

from serving import Server

# A shell that starts the tests in the background ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def start_server():
    """Starts servers, with the arguments of `hapticsim serve`, and ends them after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Server(*arguments, **options))
