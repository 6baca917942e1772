"""What the plant needs of an autopilot, and the socket on which it waits for one."""

import socket
from collections.abc import Sequence
from typing import Protocol

from flightrt.errors import InputError
from flightrt.sim_bridge.sitl.sensors import Sensors

LOOPBACK = "127.0.0.1"
IDLE_S = 0.1
"""The longest that a peer blocks, so that a request to stop is soon seen."""


class Peer(Protocol):
    step_ns: int
    place: str
    """Where the autopilot finds us, in words."""
    boots: int
    """How many times an autopilot has appeared or started again."""

    def motors(self) -> Sequence[float] | None:
        """The four motor signals for the next step, or None if no autopilot wants one."""

    def report(self, sensors: Sensors, time_ns: int) -> None:
        """Send what the sensors read after that step."""

    def close(self) -> None: ...


def listen(kind: socket.SocketKind, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET, kind)
    stream = kind == socket.SOCK_STREAM
    try:
        # For TCP this only skips the wait after an earlier run. For UDP it would let two simulators share the port.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, stream)
        listener.bind((LOOPBACK, port))
        if stream:
            listener.listen()
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {'TCP' if stream else 'UDP'} port {port}: {error.strerror}",
            "Stop the other simulator that has it, or run this one in its own network namespace (docs/sitl.md)",
        ) from None
    listener.settimeout(IDLE_S)
    return listener
