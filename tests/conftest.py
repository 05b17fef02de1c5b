import contextlib

import pytest

from serving import Server


@pytest.fixture
def start_server():
    """Starts servers, with the arguments of `hapticsim serve`, and ends them after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Server(*arguments, **options))
