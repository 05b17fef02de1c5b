"""The board's end of an emulated cable: a pseudo-terminal or, where there are none, a loopback socket."""

import contextlib
import os
import select
import socket
import sys
import time
from typing import Protocol

_CHUNK = 65536


class CableEnd(Protocol):
    name: str  # what the host opens

    def read(self, timeout: float) -> bytes:
        """Wait for bytes from the host."""

    def write(self, data: bytes) -> None:
        """What does not fit is lost, as on a wire."""

    def plug(self, plugged: bool) -> None: ...


class SocketEnd:
    """Takes several connections, since a second process opens the port to stop the motors."""

    def __init__(self) -> None:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._connections: list[socket.socket] = []
        self._plugged = True
        self.name = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"

    def read(self, timeout: float) -> bytes:
        data = b""
        for ready in select.select([self._listener, *self._connections], [], [], timeout)[0]:
            if ready is self._listener:
                connection = ready.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.setblocking(False)
                self._connections.append(connection)
                continue
            try:
                chunk = ready.recv(_CHUNK)
            except OSError:
                chunk = b""
            if not chunk:
                self._connections.remove(ready)
                ready.close()
            data += chunk
        self.plug(self._plugged)
        return data

    def write(self, data: bytes) -> None:
        for connection in self._connections[:1]:
            with contextlib.suppress(OSError):
                connection.send(data)

    def plug(self, plugged: bool) -> None:
        self._plugged = plugged
        while self._connections and not plugged:
            self._connections.pop().close()


if sys.platform != "win32":
    import tty

    class TerminalEnd:
        """The host opens a link, so that the name stays when the terminal is made anew, as with /dev/serial/by-id."""

        def __init__(self, link: str) -> None:
            self.name = link
            self._ends: tuple[int, ...] = ()
            self.plug(True)

        def read(self, timeout: float) -> bytes:
            if not self._ends:
                time.sleep(timeout)
            elif select.select(self._ends[:1], [], [], timeout)[0]:
                with contextlib.suppress(BlockingIOError):
                    return os.read(self._ends[0], _CHUNK)
            return b""

        def write(self, data: bytes) -> None:
            if self._ends:
                with contextlib.suppress(BlockingIOError):
                    os.write(self._ends[0], data)

        def plug(self, plugged: bool) -> None:
            if plugged and not self._ends:
                self._ends = os.openpty()  # holding the host's end too keeps ours readable while no host is there
                tty.setraw(self._ends[1])
                os.set_blocking(self._ends[0], False)
                os.symlink(os.ttyname(self._ends[1]), self.name)
            elif self._ends and not plugged:
                os.unlink(self.name)
                for end in self._ends:
                    os.close(end)
                self._ends = ()


def open_end(folder: str, terminal: bool = True) -> CableEnd:
    if sys.platform != "win32" and terminal:
        with contextlib.suppress(OSError):
            return TerminalEnd(os.path.join(folder, "mock"))
    return SocketEnd()
