"""All that passes between the control process and its standby. It is memory, so neither can block the other."""

import ctypes
import pickle
from dataclasses import dataclass, field
from typing import Any

from flightrt.control.estimator import Estimate
from flightrt.control.law import Settings
from flightrt.control.rate_loop import Response
from flightrt.firmware_interface.mavlink.alignment import Alignment
from flightrt.firmware_interface.mavlink.authority import Claim
from flightrt.firmware_interface.mavlink.profile import Failsafes, ThrustMap
from flightrt.firmware_interface.mavlink.releases import Release
from flightrt.firmware_interface.mavlink.session import Turns
from flightrt.tracing.records import Struct, struct_type
from flightrt.vehicle.state import Command

_LETTER_BYTES = 16_384


@dataclass(frozen=True)
class Briefing:
    """What changes only now and then."""

    release: Release
    is_local: bool
    failsafes: Failsafes
    vehicle: tuple[int, int]
    """Its system and component."""
    system: int
    """Ours."""
    is_station: bool
    claim: Claim | None
    """None while the vehicle is someone else's, and only our heartbeat has to go on."""
    thrust: ThrustMap
    settings: Settings


@dataclass
class Snapshot:
    """The last tick's, so that the standby's PID starts out knowing the wind, the noise and the rate loop."""

    estimate: Estimate
    command: Command
    response: Response = field(default_factory=Response)
    alignment: Alignment = field(default_factory=Alignment)

    @staticmethod
    def blank(rotors: int) -> Snapshot:
        return Snapshot(Estimate(rotors_g=[1.0] * rotors), Command.blank(rotors))


class _Letterbox(ctypes.Structure):
    """Two places in turn, so that a writer who dies half-way leaves the last letter whole."""

    _fields_ = (("count", ctypes.c_int64), ("letters", ctypes.c_ubyte * _LETTER_BYTES * 2))


def post(box: Struct, letter: object) -> None:
    data = pickle.dumps(letter)
    memoryview(box.letters[(box.count + 1) % 2]).cast("B")[: len(data)] = data
    box.count += 1


def latest(box: Struct) -> Any:
    return pickle.loads(bytes(box.letters[box.count % 2]))


def shared_type(rotors: int) -> Any:
    class Shared(ctypes.Structure):
        _fields_ = (
            ("turns", Turns),
            ("patience_ns", ctypes.c_int64),  # how long a silence the standby allows, or 0 while it is off duty
            ("is_left", ctypes.c_bool),  # the control process has finished with the link
            ("briefing", _Letterbox),
            ("snapshot", struct_type(Snapshot.blank(rotors))),
            # The standby writes these.
            ("looks", ctypes.c_int64),
            ("sent_ns", ctypes.c_int64),
            ("answered_ns", ctypes.c_int64),
            ("hand_over", _Letterbox),
        )

    return Shared
