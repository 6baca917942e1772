"""PX4 as the plant's peer: its SITL program over TCP, or a board in HITL mode over a serial port."""

import select
import socket
from collections.abc import Sequence
from contextlib import suppress

from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.transport import Address, open_transport
from flightrt.sim_bridge.sitl.hil_messages import STEP_NS, HilMessages
from flightrt.sim_bridge.sitl.peer import IDLE_S, LOOPBACK, listen
from flightrt.sim_bridge.sitl.sensors import Sensors

PORT = 4560
MIN_BAUD = 460_800
_PATIENCE_S = 0.02
_READ_BYTES = 16_384


class Px4Sitl:
    """PX4 connects to us, and takes its time from our sensor messages."""

    step_ns = STEP_NS

    def __init__(self, seed: int, port: int, indoors: bool = False) -> None:
        self._listener = listen(socket.SOCK_STREAM, port)
        self.port = self._listener.getsockname()[1]
        self.place = f"TCP {LOOPBACK}:{self.port}"
        self.boots = 0
        self._seed, self._indoors = seed, indoors
        self._connection: socket.socket | None = None
        self._messages, self._answered = HilMessages(seed, indoors), False

    def motors(self) -> Sequence[float] | None:
        connection = self._connection or self._accept()
        if connection is None:
            return None
        # Waiting for the answer keeps a PX4 that is short of processor time in step. It gives none while it
        # boots, or in Offboard without setpoints, and then only further steps bring one.
        patience_s, self._answered = _PATIENCE_S if self._answered else 0.0, False
        if select.select([connection], [], [], patience_s)[0]:
            data = b""
            with suppress(OSError):
                data = connection.recv(_READ_BYTES)
            if not data:
                self._hang_up()
                return None
            self._answered = self._messages.read(data)
        return self._messages.signals

    def report(self, sensors: Sensors, time_ns: int) -> None:
        # A full buffer means a PX4 that is halted, as in a debugger. One that has gone is noticed on reading.
        if self._connection:
            with suppress(OSError):
                self._connection.sendall(self._messages.write(sensors, time_ns))

    def close(self) -> None:
        self._hang_up()
        self._listener.close()

    def _accept(self) -> socket.socket | None:
        with suppress(OSError):
            self._connection, _ = self._listener.accept()
            self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._connection.settimeout(IDLE_S)
            self._messages, self._answered = HilMessages(self._seed, self._indoors), False
            self.boots += 1
        return self._connection

    def _hang_up(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


class Px4Board:
    """A board keeps its own time, so it is sent sensors whether or not it answers."""

    step_ns = STEP_NS

    def __init__(self, seed: int, port: str, indoors: bool = False) -> None:
        baud = Address.parse(port).baud if "," in port else None
        if baud is None:
            raise InputError(f"--port {port} names no serial port", "Write DEVICE,BAUD, as in /dev/ttyACM0,921600")
        if baud < MIN_BAUD:
            raise InputError(
                f"HITL needs about 20,000 bytes a second each way, and PX4 uses half of the {baud // 10:,} "
                f"that {baud} baud carries",
                f"Use {MIN_BAUD} baud or more",
            )
        self._transport = open_transport(port)
        self.place = port
        self.boots = 0
        self._messages = HilMessages(seed, indoors)

    def motors(self) -> Sequence[float]:
        messages = self._messages
        before_us = messages.stamp_us
        if messages.read(self._transport.receive()) and (before_us is None or (messages.stamp_us or 0) < before_us):
            self.boots += 1
        return messages.signals

    def report(self, sensors: Sensors, time_ns: int) -> None:
        self._transport.send(self._messages.write(sensors, time_ns))
        if time_ns % SECOND == 0:  # a board that reboots takes its USB device away with it
            self._transport.revive()

    def close(self) -> None:
        self._transport.close()
