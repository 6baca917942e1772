"""What one flight is asked to do, on whatever link."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from flightrt.control.excitation_plan import check_excitable
from flightrt.control.law import LawShape
from flightrt.control.path_limits import LinkLimits
from flightrt.control.pid import Gains
from flightrt.control.route_config import RouteConfig
from flightrt.control.suitability import Shortfall, describe, shortfalls
from flightrt.control.supervisor import Rules
from flightrt.control.timing import SECOND, Timing
from flightrt.errors import InputError
from flightrt.flight.setpoints.config import StreamConfig
from flightrt.policies.contract import Contract, pid_contract
from flightrt.runtime.actor import Actor
from flightrt.runtime.injection import Injection
from flightrt.tracing.records import store
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import Vec3

if TYPE_CHECKING:
    from flightrt.sim_bridge.scenario import Bounds, Scenario
    from flightrt.sim_bridge.sim_link import SimLink

MIN_DURATION_S, MAX_DURATION_S = 0.02, 7 * 24 * 3600
_ENDLESS_S = 10 * 365 * 24 * 3600


@dataclass(frozen=True)
class FlightConfig:
    """`actor` is None for the PID alone. The simulator is imported only by the members that speak of it."""

    actor: Actor | None
    airframe: Airframe
    scenario: Scenario | None = None
    timing: Timing = field(default_factory=lambda: Timing(500))
    duration_s: float = 20.0
    rules: Rules = field(default_factory=Rules)
    gains: Gains = field(default_factory=Gains)
    injections: tuple[Injection, ...] = ()
    route: RouteConfig | None = None
    label: str = ""
    """The policy's name, for the log and the summary."""
    setpoints: StreamConfig | None = None
    """In place of a route."""
    excite: bool = False

    def __post_init__(self) -> None:
        if not (MIN_DURATION_S <= self.duration_s <= MAX_DURATION_S or self.duration_s == math.inf):
            raise InputError(
                f"A flight cannot last {self.duration_s:g} s",
                f"Give --duration from {MIN_DURATION_S:g} to {MAX_DURATION_S} seconds, or inf",
            )
        if self.excite:
            self._check_excitation()
        if self.actor:
            self.actor.contract.check_rate(self.timing.rate_hz)
            self.actor.contract.check_airframe(self.airframe)
        elif self.injections:
            raise InputError("--inject needs an actor to fail", "Name one with --policy")
        if any(injection.at_ns >= self.duration_s * SECOND for injection in self.injections):
            raise InputError(
                f"An injected fault would come after the flight's {self.duration_s:g} s",
                "Inject it earlier, or raise --duration",
            )

    def _check_excitation(self) -> None:
        if self.goes_somewhere:
            other = "a route" if self.route else "--setpoints"
            raise InputError(f"--excite stays around a hover, and {other} would leave it", "Give one of them")
        if not self.rules.fallback:
            raise InputError("--excite needs the guard, and --no-fallback turns it off", "Give one of them")
        check_excitable(self.contract, self.duration_s)

    @property
    def contract(self) -> Contract:
        return self.actor.contract if self.actor else pid_contract()

    @property
    def shape(self) -> LawShape:
        return LawShape(self.contract, self.airframe.rotor_count)

    @property
    def climb_m(self) -> float:
        """To the route's lowest point, from where an autopilot is taken over."""
        return float(self.route.box(Vec3())[0][2]) if self.route else 0.0

    @property
    def ticks(self) -> int:
        return round(min(self.duration_s, _ENDLESS_S) * self.timing.rate_hz)

    @property
    def simulated(self) -> Scenario:
        """The scenario, or still air if there is none."""
        from flightrt.sim_bridge.scenario import Scenario

        return self.scenario or Scenario()

    def shortfalls(self, on_rotors: bool) -> list[Shortfall]:
        actor = self.actor
        adapts = bool(actor and actor.backend.recurrent)
        return shortfalls(actor.contract if actor else None, self.airframe, adapts=adapts, on_rotors=on_rotors)

    @property
    def is_simulated_on_rotors(self) -> bool:
        return self.simulated.on_rotors(self.contract.action.per_rotor)

    def cautions(self) -> list[str]:
        """The simulator flies a vehicle that any other route would refuse, and says this."""
        found = self.shortfalls(on_rotors=self.is_simulated_on_rotors)
        return [f"{describe(shortfall, self.airframe)}. {shortfall.remedy}." for shortfall in found]

    def seeded(self, seed: int) -> FlightConfig:
        return replace(self, scenario=replace(self.simulated, seed=seed))

    def check_figure(self, link: LinkLimits | None = None) -> None:
        if self.route and self.route.figure:
            self.route.figure.check(self.airframe, link)

    @property
    def goes_somewhere(self) -> bool:
        return bool(self.route or self.setpoints)

    def _bounds(self) -> Bounds | None:
        """The simulator's, unless they are those of a hover."""
        from flightrt.sim_bridge.sim_link import bounds_around, bounds_around_fence

        if self.setpoints:
            return bounds_around_fence(*self.setpoints.simulated_fence)
        return bounds_around(self.route) if self.route else None

    def check_simulator(self) -> None:
        self._bounds()
        self.check_figure(LinkLimits(on_rotors=self.is_simulated_on_rotors))

    def simulator(self) -> SimLink:
        from flightrt.sim_bridge.sim_link import SimLink

        self.check_figure(LinkLimits(on_rotors=self.is_simulated_on_rotors))
        link = SimLink(self.airframe, self.simulated, self.contract.action.per_rotor, self.timing.period_ns, self.ticks)
        if bounds := self._bounds():
            store(link.plant.bounds, bounds)
        return link
