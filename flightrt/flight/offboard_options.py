"""What a flight through an autopilot is asked to do, and what it reports."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from flightrt.control.law import LawShape
from flightrt.control.path_limits import LinkLimits, most_level_m_s2
from flightrt.control.route_config import RouteConfig
from flightrt.control.supervisor import Rules
from flightrt.errors import InputError
from flightrt.firmware_interface.mavlink.releases import RELEASES
from flightrt.firmware_interface.transport import Address
from flightrt.flight.config import FlightConfig
from flightrt.flight.setpoints.config import StreamConfig
from flightrt.flight.space import OPEN_AIR, ROOM, Space
from flightrt.vehicle.geometry import Vec3

if TYPE_CHECKING:
    from flightrt.firmware_interface.mavlink.hand_over import HandOver
    from flightrt.firmware_interface.mavlink.preflight import Check
    from flightrt.flight.response import MeasuredResponse
    from flightrt.flight.summary import FlightSummary
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY

MAX_TAKEOFF_M = 50.0
MAX_RANGE_M = 50.0
CHANNELS = range(5, 19)  # the first four are the sticks
_STOPPING_M, _BRAKING_SHARE, _MOST_BRAKING_M_S2 = 5.0, 0.5, 0.5 * GRAVITY


def path_limits(airframe: Airframe) -> LinkLimits:
    """No faster than the autopilot could stop from in `_STOPPING_M`, if it were left with the vehicle.

    The other limits leave room for a stock rate loop, which is slow, and above all in yaw.
    """
    braking_m_s2 = min(_BRAKING_SHARE * most_level_m_s2(airframe), _MOST_BRAKING_M_S2)
    return LinkLimits(
        math.sqrt(2 * _STOPPING_M * braking_m_s2), rate_rad_s=1.5, heading_rate_rad_s=0.3, tilt_deg=50, on_rotors=False
    )


class Role(StrEnum):
    WATCH = "watch"
    ENGAGE = "engage"
    ARM = "arm"

    @staticmethod
    def choose(engage: bool, arm: bool, has_airframe: bool) -> Role:
        if engage and arm:
            raise InputError("--engage takes over a flying vehicle, and --arm starts on the ground", "Give one of them")
        if engage or arm:
            require_airframe(has_airframe)
        return Role.ARM if arm else Role.ENGAGE if engage else Role.WATCH


def require_airframe(has_airframe: bool) -> None:
    if not has_airframe:
        raise InputError(
            "Commanding a vehicle needs --airframe, so that another vehicle's constants never fly it",
            "Give x500, or your own TOML file (docs/simulator.md)",
        )


@dataclass(frozen=True)
class OffboardOptions:
    address: Address
    role: Role = Role.WATCH
    height_m: float | None = None
    set_parameters: bool = False
    key: bytes | None = None
    system: int | None = None
    inject_confirmed: bool = False
    release: str | None = None
    """The checked one that an unchecked autopilot follows."""
    indoors: bool = False
    wait: bool = False
    engage_on: int | None = None
    """The radio channel of the pilot's switch."""

    @property
    def waits_to_command(self) -> bool:
        return self.wait and self.role is not Role.WATCH

    def takeoff_m(self, config: FlightConfig, space: Space) -> float:
        """Refuses a height, or a route from it, that would not leave the vehicle room."""
        height_m = space.takeoff_m if self.height_m is None else self.height_m
        extra_m = space.extra_sink_m(space.rules(config.rules, config.airframe)) if self.role is Role.ARM else 0.0
        least_m, up_m = space.least_takeoff_m + extra_m, config.climb_m
        if not least_m <= height_m <= MAX_TAKEOFF_M:
            lower = f", or --indoors and from {ROOM.least_takeoff_m:g}" * (space is not ROOM and not extra_m)
            raise InputError(
                f"Cannot take off to {height_m:g} m", f"Give --height from {least_m:g} to {MAX_TAKEOFF_M:g}{lower}"
            )
        if self.role is Role.ARM and height_m + up_m < least_m:
            raise InputError(
                f"The route would go down {-up_m:.3g} m from {height_m:g} m, to under {least_m:g} m",
                "Raise Z, which counts up from where flightrt takes over, or raise --height",
            )
        return height_m

    def check(self, config: FlightConfig) -> None:
        """All that can be refused before the link is opened."""
        if config.contract.action.per_rotor:
            commanded = config.contract.action.commanded
            raise InputError(
                f"This actor commands {commanded}, and MAVLink carries nothing below thrust and body rates",
                "Fly it in the simulator, or on the board itself by way of `flightrt compile`",
            )
        if config.contract.observes("specific_force"):
            raise InputError(
                "This actor reads the accelerometer, which the MAVLink link does not carry", "Fly it in the simulator"
            )
        if config.injections and not (self.address.is_loopback or self.inject_confirmed):
            raise InputError(
                f"--inject on {self.address} may reach a real vehicle", "Pass --confirm-inject if you mean it"
            )
        if self.release and self.release not in (names := [release.name for release in RELEASES]):
            raise InputError(f"flightrt knows no release {self.release}", f"Give --release one of: {', '.join(names)}")
        if self.engage_on is not None and self.engage_on not in CHANNELS:
            raise InputError(
                f"Channel {self.engage_on} cannot be a switch", f"Give --engage-on from {CHANNELS[0]} to {CHANNELS[-1]}"
            )
        if config.excite and self.role is Role.WATCH:
            raise InputError("flightrt is only watching, so it cannot excite the vehicle", "Add --engage or --arm")
        if config.route:
            self._check_route(config.route, config.duration_s)
        space = ROOM if self.indoors else OPEN_AIR
        height_m = self.takeoff_m(config, space)
        if config.setpoints:
            self._check_stream(config.setpoints, space, space.rules(config.rules, config.airframe), height_m)
        self.stream_rates_hz(config)
        config.check_figure(path_limits(config.airframe))

    def _check_stream(self, stream: StreamConfig, space: Space, rules: Rules, takeoff_m: float) -> None:
        if self.role is Role.WATCH:
            raise InputError("flightrt is only watching, so it cannot follow set-points", "Add --engage or --arm")
        if (stream.radius_m or 0.0) > MAX_RANGE_M:
            raise InputError("The radius is too large for an autopilot", f"Give --radius {MAX_RANGE_M:g} or less")
        floor_m = stream.floor_above(space.least_height_m + space.extra_sink_m(rules))
        if self.role is Role.ARM and stream.floor_m and floor_m > takeoff_m:
            raise InputError(f"The floor is above the take-off to {takeoff_m:g} m", "Lower --floor, or raise --height")

    def _check_route(self, route: RouteConfig, duration_s: float) -> None:
        if self.role is Role.WATCH:
            raise InputError("flightrt is only watching, so it cannot fly a route", "Add --engage or --arm")
        reach_m = (max(-low, high) for low, high in zip(*route.box(Vec3()), strict=True))
        if (range_m := math.hypot(*reach_m)) > MAX_RANGE_M:
            raise InputError(
                f"The route goes up to {range_m:.4g} m from its start, and the limit is {MAX_RANGE_M:g} m",
                "Give its places in metres east, north and up from where flightrt takes over",
            )
        # It would otherwise be left, or landed, at a place that nobody chose.
        if duration_s < (needed_s := math.ceil(route.finishing_s())):
            raise InputError(
                f"{duration_s:g} s is too short to start this route and come to rest on it",
                f"Give --duration {needed_s} or more",
            )

    def stream_rates_hz(self, config: FlightConfig) -> tuple[int, int]:
        """Of the state, and of the samples that are only logged."""
        from flightrt.firmware_interface.mavlink.connection import excited_rates_hz, sample_rate_hz, state_rate_hz

        line = self.address.baud, self.key is not None
        state_hz = state_rate_hz(*line, 0 if self.role is Role.WATCH else config.timing.rate_hz)
        return excited_rates_hz(*line, state_hz) if config.excite else (state_hz, sample_rate_hz(*line, state_hz))


@dataclass
class LinkReport:
    role: Role
    autopilot: str | None = None
    system: int | None = None
    checks: tuple[Check, ...] = ()
    hand_over: HandOver | None = None
    landed: bool | None = None
    """Seen to disarm, where flightrt told it to land."""
    estimator_jumps: int = 0
    version: str | None = None
    response: MeasuredResponse | None = None
    bridged_stalls: int = 0
    """How often the standby process flew through a stall of the control process, and gave the vehicle back to it."""


class Announcer:
    """Tells the user how a flight is going. It is never called while flightrt sends body rates."""

    watcher: Callable[[LawShape, int, float], None] | None = None
    """Runs in its own process, with the law's shape, the descriptor of the ring, and the flight's planned seconds."""

    def begin(self, config: FlightConfig, options: OffboardOptions | None, lockstep: bool) -> None:
        """The flight is in order, and nothing has been started yet."""

    def warn(self, words: str) -> None:
        warnings.warn(words, RuntimeWarning, stacklevel=2)

    def say(self, words: str) -> None:
        pass

    def show(self, checks: list[Check]) -> None:
        pass

    def keep(self, autopilot: str, parameters: Mapping[str, float]) -> None:
        """These are for the log alone."""

    def finish(self, summary: FlightSummary) -> None:
        """A flight has ended, and the pilot's switch may ask for another."""
