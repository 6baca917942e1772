"""Bytes to and from an autopilot, over UDP, TCP or a serial port. Only opening and `revive` may block."""

import ctypes
import errno
import io
import ipaddress
import os
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import serial

from flightrt.errors import InputError

_FORMS = "Write udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or DEVICE,BAUD, as in /dev/ttyACM0,921600"
_READ_BYTES, _ADDRESS_BYTES = 16_384, 32
_CONNECT_S = 2.0


class NotThere(InputError):
    """The other end may only be off, unplugged or still starting, so waiting can mend this."""


class Transport(Protocol):
    openings: int
    """It grows when `revive` has replaced the descriptor."""

    def fileno(self) -> int: ...

    def receive(self) -> bytes:
        """Some of what has arrived, or nothing."""

    def send(self, data: bytes) -> bool:
        """`data` goes out whole or not at all. False if it was dropped."""

    def keep_peer(self) -> None:
        """What was last received came from the autopilot, so send there from now on."""

    def revive(self) -> None:
        """Open the connection again, if it has broken."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Address:
    kind: str
    place: str
    """A host, or a device."""
    number: int
    """A port, or a baud rate."""

    @staticmethod
    def parse(text: str) -> Address:
        kind, _, rest = text.partition(":")
        if kind in ("udpin", "udpout", "tcp"):
            (place, _, number), highest = rest.rpartition(":"), 65_535
        else:
            kind, (place, _, number), highest = "serial", text.rpartition(","), 12_000_000
        if not (place and number.isdecimal() and len(number) < 9 and 0 < int(number) <= highest):
            raise InputError(f"The link {text} is not understood", _FORMS)
        return Address(kind, place.strip("[]"), int(number))

    @property
    def baud(self) -> int | None:
        return self.number if self.kind == "serial" else None

    @property
    def is_loopback(self) -> bool:
        try:
            return self.kind != "serial" and (self.place == "localhost" or ipaddress.ip_address(self.place).is_loopback)
        except ValueError:
            return False

    def __str__(self) -> str:
        return f"{self.place},{self.number}" if self.baud else f"{self.kind}:{self.place}:{self.number}"


def open_transport(text: str) -> Transport:
    address = Address.parse(text)
    try:
        return _KINDS.get(address.kind, Udp)(address)
    except (OSError, ValueError) as error:
        reason, remedy = _explain(address, error)
        is_final = not isinstance(error, OSError) or error.errno in (
            errno.EACCES,
            errno.EPERM,
            errno.ENOTTY,
            errno.EISDIR,
        )
        raise (InputError if is_final else NotThere)(f"Cannot open {address}: {reason}", remedy) from None


def share_transport(address: Address, descriptor: int) -> Transport:
    """The link that another process has opened."""
    return _KINDS.get(address.kind, Udp)(address, descriptor)


def _explain(address: Address, error: Exception) -> tuple[str, str]:
    code = getattr(error, "errno", None)
    if isinstance(error, socket.gaierror | UnicodeError):
        return "the host is unknown", "Check its name"
    if code in (errno.EADDRINUSE, errno.EBUSY, errno.EAGAIN):
        return "it is in use", "Close the ground station or the other flightrt that has it, or use another port"
    if code in (errno.EACCES, errno.EPERM):
        remedy = "Join the device's group (`sudo usermod -aG dialout $USER`) and log in again"
        return "permission is denied", remedy if address.baud else "Use a port from 1024 up"
    if code == errno.ENOENT:
        return "there is no such device", "Check the cable; `python -m serial.tools.list_ports` lists the ports"
    if code == errno.EADDRNOTAVAIL:
        return "that is no address of this computer", "udpin listens here; use udpout to reach another host"
    if address.baud:
        return str(error), "Check that it is a serial port, and that it can run at that rate"
    return getattr(error, "strerror", None) or str(error), "Check that the autopilot is running and listens there"


class Datagram(ctypes.Structure):
    """Where native code reads a UDP socket to. One that it leaves here is the next that `receive` gives."""

    _fields_ = (
        ("size", ctypes.c_int64),
        ("descriptor", ctypes.c_int),
        ("sender_size", ctypes.c_uint32),
        ("sender", ctypes.c_ubyte * _ADDRESS_BYTES),
        ("peer", ctypes.c_ubyte * _ADDRESS_BYTES),  # what `sender` is for the kept peer, or zeros until that is known
        ("data", ctypes.c_ubyte * _READ_BYTES),
    )


class Udp:
    openings = 1

    def __init__(self, address: Address, descriptor: int | None = None) -> None:
        self._peer: object = None
        self._sender: object = None
        self.datagram = Datagram()
        if descriptor is not None:
            self.datagram.descriptor = descriptor
            self._socket = socket.socket(fileno=descriptor)
            self._socket.setblocking(False)
            return
        family, *_, place = socket.getaddrinfo(
            "127.0.0.1" if address.place == "localhost" else address.place, address.number, type=socket.SOCK_DGRAM
        )[0]
        self._socket = socket.socket(family, socket.SOCK_DGRAM)
        self._socket.setblocking(False)
        self.datagram.descriptor = self._socket.fileno()
        try:
            if address.kind == "udpin":
                self._socket.bind(place)
            else:
                # PX4 answers the first peer that it ever hears, so each run must come from the same port.
                self._socket.bind((place[0] if address.is_loopback else "", 20_000 + (address.number + 5000) % 10_000))
                self._socket.connect(place)
                self._peer = place
        except OSError:
            self._socket.close()
            raise

    def fileno(self) -> int:
        return self._socket.fileno()

    def receive(self) -> bytes:
        if self.datagram.size:
            return self._left_over()
        try:
            data, self._sender = self._socket.recvfrom(_READ_BYTES)
        except OSError:  # nothing there, or word that an earlier datagram found no listener
            return b""
        return data

    def _left_over(self) -> bytes:
        datagram, family = self.datagram, self._socket.family
        address = bytes(datagram.sender)  # a sockaddr_in, or a sockaddr_in6
        port = int.from_bytes(address[2:4])
        if family == socket.AF_INET:
            self._sender = socket.inet_ntop(family, address[4:8]), port
        else:
            flow, scope = int.from_bytes(address[4:8]), int.from_bytes(address[24:28], sys.byteorder)
            self._sender = socket.inet_ntop(family, address[8:24]), port, flow, scope
        if self._sender == self._peer:
            datagram.peer = datagram.sender
        size, datagram.size = datagram.size, 0
        return ctypes.string_at(datagram.data, size)

    def send(self, data: bytes) -> bool:
        peer = self._peer or self._sender
        try:
            return bool(peer and self._socket.sendto(data, peer))  # type: ignore[call-overload]
        except OSError:
            return False

    def keep_peer(self) -> None:
        if self._peer != self._sender:
            self._peer, self.datagram.peer = self._sender, ()

    def revive(self) -> None:
        pass

    def close(self) -> None:
        self.datagram.descriptor = -1
        self._socket.close()


class _Stream:
    """Bytes in order, through a descriptor that may break."""

    def __init__(self, address: Address, descriptor: int | None = None) -> None:
        self._address, self.openings = address, 0
        self._use(self._open(_CONNECT_S) if descriptor is None else io.FileIO(descriptor, "r+"))

    def _open(self, timeout_s: float) -> socket.socket | serial.Serial:
        raise NotImplementedError

    def _use(self, handle: socket.socket | serial.Serial | io.FileIO) -> None:
        self._handle = handle
        self.openings += 1
        self._descriptor: int = self._handle.fileno()
        os.set_blocking(self._descriptor, False)
        self._unsent, self._broken = b"", False

    def fileno(self) -> int:
        return self._descriptor

    def receive(self) -> bytes:
        try:
            return os.read(self._descriptor, _READ_BYTES)
        except OSError:
            return b""

    def send(self, data: bytes) -> bool:
        # A frame that was cut short is finished first. Newer ones are dropped meanwhile: a queue would only age them.
        if self._unsent:
            self._unsent = self._unsent[self._write(self._unsent) :]
        written = 0 if self._unsent else self._write(data)
        if written:
            self._unsent = data[written:]
        return written > 0

    def _write(self, data: bytes) -> int:
        try:
            return os.write(self._descriptor, data)
        except BlockingIOError:
            return 0
        except OSError:
            self._broken = True
            return 0

    def keep_peer(self) -> None:
        pass

    def revive(self) -> None:
        if self._broken:
            self.close()
            with suppress(OSError):
                self._use(self._open(0.05))

    def close(self) -> None:
        self._descriptor = -1
        self._handle.close()


class _Tcp(_Stream):
    def _open(self, timeout_s: float) -> socket.socket:
        connection = socket.create_connection((self._address.place, self._address.number), timeout_s)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection


class _Serial(_Stream):
    def _open(self, timeout_s: float) -> serial.Serial:
        port = serial.Serial(self._address.place, self._address.number, timeout=0, exclusive=True)
        # A USB adapter otherwise holds bytes for up to 16 ms. Only Linux has the setting, and not every driver.
        with suppress(ValueError, NotImplementedError):
            port.set_low_latency_mode(True)
        return port


_KINDS: dict[str, Callable[..., Transport]] = {"serial": _Serial, "tcp": _Tcp}
