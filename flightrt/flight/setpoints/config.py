"""Where a flight's set-points come from, and how far they may take it."""

import math
from dataclasses import dataclass, field

from flightrt.control.stream_shaping import check_fence
from flightrt.errors import InputError
from flightrt.firmware_interface.transport import Address
from flightrt.flight.setpoints.mailbox import SetpointStream

STICKS = "rc"
RADIUS_M = 10.0
SIMULATED_FLOOR_M = 0.5


@dataclass(frozen=True)
class StreamConfig:
    source: SetpointStream | Address | None
    """None is the sticks."""
    radius_m: float | None = None
    floor_m: float | None = None
    """Each of these two has a default that depends on the link."""
    key: bytes | None = field(default=None, repr=False)
    system: int | None = None
    """These two say which frames on a port count."""
    relayed: SetpointStream | None = None
    """What a port's set-points come through, once it is open."""

    def __post_init__(self) -> None:
        check_fence(self.radius_m, self.floor_m)
        if isinstance(self.source, Address) and not (self.source.is_loopback or self.key):
            raise InputError(
                f"Anyone who can reach {self.name} could steer the vehicle",
                "Give --signing-key and sign the set-points, or listen on this computer alone with udp:PORT",
            )

    @staticmethod
    def parse(
        given: object, radius_m: float | None, floor_m: float | None, key: bytes | None, system: int | None
    ) -> StreamConfig | None:
        if given is None:
            if (radius_m, floor_m) != (None, None):
                raise InputError("--radius and --floor belong to --setpoints", "Add it, or leave them out")
            return None
        return StreamConfig(_source(given), radius_m, floor_m, key, system)

    @property
    def name(self) -> str:
        if isinstance(self.source, Address):
            return f"udp:{self.source.place}:{self.source.number}"
        return STICKS if self.source is None else "python"

    @property
    def reads_sticks(self) -> bool:
        return self.source is None

    @property
    def has_port(self) -> bool:
        return isinstance(self.source, Address)

    @property
    def simulated_fence(self) -> tuple[float, float]:
        """The radius and the floor."""
        return self.radius_m or RADIUS_M, SIMULATED_FLOOR_M if self.floor_m is None else self.floor_m

    def floor_above(self, least_m: float) -> float:
        """Through an autopilot, where the space and the envelopes need `least_m`."""
        if self.floor_m is not None and self.floor_m < least_m and not math.isclose(self.floor_m, least_m):
            raise InputError(
                f"A floor {self.floor_m:g} m above the ground is too low", f"Give --floor {least_m:.3g} or more"
            )
        return least_m if self.floor_m is None else self.floor_m


def _source(given: object) -> SetpointStream | Address | None:
    if isinstance(given, SetpointStream):
        return given
    if isinstance(given, str) and given == STICKS:
        return None
    if isinstance(given, str) and given.startswith("udp:"):
        host, _, port = given.removeprefix("udp:").rpartition(":")
        try:
            return Address.parse(f"udpin:{host or '127.0.0.1'}:{port}")
        except InputError:
            pass
    raise InputError(
        f"--setpoints {given!r:.60} is not understood",
        "Give udp:PORT, udp:HOST:PORT or rc, or from Python a flightrt.SetpointStream()",
    )
