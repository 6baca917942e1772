"""The autopilot's end of a link: a loopback UDP port, or a pty that is as slow as a real serial line."""

import os
import pty
import tty
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.transport import Address, open_transport

_BUFFER_BYTES = 1024  # what waits for a serial line; past that, an autopilot drops whole frames


class Wire(Protocol):
    link: str
    """What to give `flightrt run --link`."""

    def exchange(self, now_ns: int, frames: list[bytes]) -> list[bytes]:
        """Send `frames`, and give what has come in."""

    def close(self) -> None: ...


def open_wire(text: str) -> Wire:
    """`text` is the link as flightrt will open it, or pty,BAUD."""
    address = Address.parse(text)
    if address.place == "pty" and address.baud:
        return Pty(address.baud)
    if address.kind in ("udpin", "udpout") and address.is_loopback:
        return Udp(address)
    raise InputError(
        f"The stand-in cannot be on {text}", "Give udpin:127.0.0.1:PORT, udpout:127.0.0.1:PORT or pty,BAUD"
    )


class Udp:
    def __init__(self, address: Address) -> None:
        self.link = str(address)
        self._transport = open_transport(str(replace(address, kind="udpout" if address.kind == "udpin" else "udpin")))

    def exchange(self, now_ns: int, frames: list[bytes]) -> list[bytes]:
        if received := list(iter(self._transport.receive, b"")):
            self._transport.keep_peer()
        for frame in frames:
            self._transport.send(frame)
        return received

    def close(self) -> None:
        self._transport.close()


class Pty:
    def __init__(self, baud: int) -> None:
        self._ours, self._theirs = pty.openpty()  # holding theirs open too keeps the pty alive between runs
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.link = f"{os.ttyname(self._theirs)},{baud}"
        self._bytes_per_s, self._carried, self._waiting = baud // 10, 0, b""

    def exchange(self, now_ns: int, frames: list[bytes]) -> list[bytes]:
        for frame in frames:
            if len(self._waiting) + len(frame) <= _BUFFER_BYTES:
                self._waiting += frame
        carried, self._carried = self._carried, now_ns * self._bytes_per_s // SECOND
        room = self._carried - carried
        leaving, self._waiting = self._waiting[:room], self._waiting[room:]
        with suppress(BlockingIOError):  # nobody is listening, and the bytes are gone
            os.write(self._ours, leaving)
        # One read gives only what the kernel has got round to passing on, which would depend on the computer's load.
        received = b""
        with suppress(BlockingIOError):
            while len(received) < room and (more := os.read(self._ours, room - len(received))):
                received += more
        return [received] if received else []

    def close(self) -> None:
        os.close(self._ours)
        os.close(self._theirs)


@dataclass
class Troubles:
    """The chance of each, for every packet in either direction."""

    loss: float = 0.0
    duplicates: float = 0.0
    reordering: float = 0.0
    garbage: float = 0.0


class Troubled:
    def __init__(self, wire: Wire, troubles: Troubles, seed: int) -> None:
        self.link, self.troubles = wire.link, troubles
        self._wire, self._random = wire, np.random.default_rng(seed)
        self._late: tuple[list[bytes], list[bytes]] = [], []
        self.is_down = [False, False]
        """Towards flightrt, and from it."""

    def exchange(self, now_ns: int, frames: list[bytes]) -> list[bytes]:
        return self._spoil(1, self._wire.exchange(now_ns, self._spoil(0, frames)))

    def _spoil(self, direction: int, packets: list[bytes]) -> list[bytes]:
        troubles, late, passed = self.troubles, self._late[direction], list[bytes]()
        for packet in () if self.is_down[direction] else packets:
            lost, doubled, overtaken, noisy, released = self._random.random(5).tolist()
            if noisy < troubles.garbage:
                passed.append(b"\xfd" + self._random.bytes(int(self._random.integers(30))))
            if lost >= troubles.loss:
                (late if overtaken < troubles.reordering else passed).extend(
                    [packet] * (1 + (doubled < troubles.duplicates))
                )
            if late and released < 0.3:
                passed.append(late.pop(0))
        return passed

    def close(self) -> None:
        self._wire.close()
