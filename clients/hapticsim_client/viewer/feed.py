"""Follows a server through changes of scene and restarts."""

from dataclasses import dataclass
from pathlib import PureWindowsPath

from hapticsim_client.client import Client, ServerError
from hapticsim_client.wire import Message

_QUIET_SECONDS = 0.5


@dataclass(frozen=True)
class Sight:
    """A state, and the description that it belongs to."""

    description: Message
    state: Message

    @property
    def replay(self) -> bool:
        return bool(self.description["mode"] == "replay")

    @property
    def scene_name(self) -> str:
        """A bundled scene's, or its file's."""
        path = PureWindowsPath(self.description["scene"]["source"])  # which takes either kind of slash
        return path.stem if path.parent.name == "bundled" else path.name

    @property
    def tool_bodies(self) -> list[str]:
        """For each grip, as far as the scene has tools. A table's replay has grips but no devices."""
        scene = self.description["scene"]
        return [scene["bodies"][tool["body"]]["name"] for tool in scene["tools"][: len(self.state["tools"])]]

    @property
    def mock_tools(self) -> list[str]:
        """Those that the mouse can move."""
        devices = self.description["devices"][: len(self.description["scene"]["tools"])]
        return [device["tool"] for device in devices if device["mock"] and not self.replay]

    def body_of(self, tool: str) -> str:
        return self.tool_bodies[list(self.state["tools"]).index(tool)]


def only_mocks(description: Message) -> bool:
    devices = description["devices"]
    return description["mode"] == "serve" and bool(devices) and all(device["mock"] for device in devices)


def _edition(message: Message) -> tuple[str, int]:
    return message["session"], message["revision"]


class Feed:
    def __init__(self, client: Client) -> None:
        self.sight: Sight | None = None  # None while no server answers; other threads may read it
        self._client = client
        self._description: Message | None = None

    def refresh(self) -> None:
        """Waits for a state, though not for long."""
        try:
            self._read()
        except (TimeoutError, ServerError):
            self.sight = None

    def _read(self) -> None:
        try:
            state = self._client.latest(timeout=_QUIET_SECONDS)
        except TimeoutError:  # a slow stream is not a lost server
            if self.sight and self._client.status()["session"] != self.sight.state["session"]:
                self.sight = None
            return
        if self._description is None or _edition(self._description) != _edition(state):
            self._description = self._client.describe()
        if _edition(self._description) == _edition(state):
            self.sight = Sight(self._description, state)
