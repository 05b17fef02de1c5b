import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from hapticsim import cli


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `hapticsim` in this process and in an empty folder. It must exit with `status`."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        outcome = Outcome(cli.main([str(word) for word in words]), *capsys.readouterr())
        assert outcome.status == status, outcome
        return outcome

    return run


@pytest.fixture
def wall(command):
    """Writes a scene whose 500 N/m floor is touched when the grip is 10 mm below the centre."""

    def write(mass=0.05, shape='type = "sphere", radius = 0.01', scale=1):
        text = f"""
            [[body]]
            name = "floor"
            fixed = true
            shape = {{ type = "plane" }}
            [[body]]
            name = "tool"
            position = [0, 0, {0.01 + 0.01 * scale}]
            mass = {mass}
            shape = {{ {shape} }}
            [[tool]]
            body = "tool"
            stiffness = 500
            scale = {scale}
            """
        Path("wall.toml").write_text(textwrap.dedent(text))
        return "wall.toml"

    return write
