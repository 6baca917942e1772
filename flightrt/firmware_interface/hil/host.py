"""The host's end of the serial line."""

import ctypes
import select
import time
from contextlib import closing, suppress
from dataclasses import dataclass

from flightrt.compiler.signature import find_signature
from flightrt.control.law import LawShape, Settings, hover_command
from flightrt.control.path_plan import PlannedPath
from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.firmware_interface.hil import protocol
from flightrt.firmware_interface.hil.firmware import fingerprint
from flightrt.firmware_interface.hil.protocol import Answer, Decoder, Header, Identity, Kind, Start, Tick
from flightrt.firmware_interface.transport import Address, open_transport
from flightrt.policies.policy import Policy
from flightrt.tracing.records import Struct, allocate, struct_type
from flightrt.vehicle.geometry import Vec3

PATIENCE_S = 5.0
RETRY_S = 0.05
_CHIPS = {0x413: "STM32F405"}
_REFLASH = (
    "Flash the image from `flightrt hil --write-image`, made from this policy, airframe and path by this flightrt"
)


class Silent(Exception):
    """The board has stopped answering."""


class BoardPort:
    def __init__(
        self, port: str, policy: Policy, rotors: int, patience_s: float = PATIENCE_S, path: PlannedPath | None = None
    ) -> None:
        """`patience_s` is for the first answer. `path` is the one that the image must hold."""
        if Address.parse(port).baud is None:
            raise InputError(f"{port} is not a serial port", f"Give DEVICE,BAUD, as in /dev/ttyUSB0,{protocol.BAUD}")
        recurrent = bool(find_signature(policy.model).states)
        shape = LawShape(policy.require_contract(), rotors)
        self._fingerprint = fingerprint(policy.model, shape, recurrent, path)
        self._answer = struct_type(Answer.blank(shape))
        self._port, self._transport, self._decoder = port, open_transport(port), Decoder()
        self._header = allocate(Header())
        self.repeats = self.resets = 0
        try:
            self.identity = self._greet(patience_s)
        except BaseException as error:
            self.close()
            if isinstance(error, Silent):
                raise InputError(
                    f"No board answers on {port}", f"Check the wiring and the baud rate. {_REFLASH}"
                ) from None
            raise
        self.repeats = self._decoder.damaged = 0

    @property
    def is_real(self) -> bool:
        return bool(self.identity.chip)

    @property
    def name(self) -> str:
        chip = int(self.identity.chip)
        name = _CHIPS.get(chip, f"chip {chip:#x}")
        return f"{name} at {self.identity.clock_hz / 1e6:g} MHz" if chip else "an emulator"

    @property
    def damaged(self) -> int:
        return self._decoder.damaged

    def nanoseconds(self, cycles: float) -> int:
        return round(cycles * SECOND / float(self.identity.clock_hz))

    def _greet(self, patience_s: float = PATIENCE_S) -> Struct:
        identity = self._ask(Kind.HELLO, b"", struct_type(Identity()), patience_s)
        if identity is None or list(identity.fingerprint) != self._fingerprint:
            raise InputError(
                f"The board on {self._port} holds another policy, flight law or path, or has other rotors",
                _REFLASH,
            )
        if not identity.self_test_passed:
            raise InputError(f"The board on {self._port} fails its self-test", "Build the image again, and flash it")
        return identity

    def start(self, start: Struct) -> None:
        """`start` is kept, and sent again if the board is reset."""
        self._start = start
        self._ask(Kind.START, bytes(start), ctypes.c_char * 0)

    def tick(self, tick: Struct) -> Struct:
        """The board's `Answer`. If it has been reset, it is started afresh and `resets` goes up."""
        give_up_s = time.monotonic() + PATIENCE_S
        while (answer := self._ask(Kind.TICK, bytes(tick), self._answer)) is None:
            if time.monotonic() > give_up_s:
                raise Silent
            self.resets += 1
            self._greet()
            self.start(self._start)
        return answer

    def _ask(self, kind: Kind, body: bytes, answer_type: Struct, patience_s: float = PATIENCE_S) -> Struct | None:
        """None if the answer is not of the kind and size that was asked for."""
        header, transport = self._header, self._transport
        header.kind, header.sequence = kind, (header.sequence + 1) % protocol.SEQUENCES
        asked = bytes(header)
        frame, give_up_s = protocol.encode(asked + body), time.monotonic() + patience_s
        while time.monotonic() < give_up_s:
            transport.revive()
            transport.send(frame)
            retry_s = time.monotonic() + RETRY_S
            while (left_s := retry_s - time.monotonic()) > 0:
                with suppress(ValueError):  # an unplugged port has no descriptor
                    select.select([transport], [], [], left_s)
                for message in self._decoder.messages(transport.receive()):
                    if message[4 : len(asked)] == asked[4:]:
                        fits = message.startswith(asked) and len(message) == len(asked) + ctypes.sizeof(answer_type)
                        return answer_type.from_buffer_copy(message, len(asked)) if fits else None
            self.repeats += 1
        raise Silent

    def close(self) -> None:
        self._transport.close()


@dataclass(frozen=True)
class BoardTimes:
    board: str
    measured: bool
    """False if the other end is an emulator."""
    network_ns: list[int]
    tick_ns: list[int]


def time_on_board(port: str, policy: Policy, ticks: int) -> BoardTimes:
    """By the board's cycle counter, with the vehicle at rest a little off its target."""
    vehicle = policy.require_contract().airframe.vehicle()
    with closing(BoardPort(port, policy, len(vehicle.rotors))) as board:
        try:
            board.start(allocate(Start(Settings(vehicle, Vec3(0.1, -0.1, 0.1), 0.002), hover_command(vehicle), 10.0)))
            answers = [board.tick(allocate(Tick(dt_s=0.002))) for _ in range(ticks)]
        except Silent:
            raise InputError(f"The board on {port} stopped answering", "Check its power and its wiring") from None
        answers = [answer for answer in answers if answer.network_cycles] or answers
        times = (
            [board.nanoseconds(getattr(answer, name)) for answer in answers]
            for name in ("network_cycles", "tick_cycles")
        )
        return BoardTimes(board.name, board.is_real, *times)
