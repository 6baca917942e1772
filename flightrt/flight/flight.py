"""One flight: a link, the flight law and an actor, joined by the loop."""

from dataclasses import dataclass, field
from typing import cast

from flightrt.control.compiled import CompiledLaw
from flightrt.control.faults import Abort
from flightrt.control.law import Settings
from flightrt.control.pid import Gains
from flightrt.control.route import Route
from flightrt.control.route_config import FigureEight, RouteConfig
from flightrt.control.supervisor import Rules
from flightrt.control.timing import SECOND, Timing
from flightrt.errors import InputError
from flightrt.policies.contract import Contract
from flightrt.policies.policy import pid_contract
from flightrt.runtime.actor import Actor
from flightrt.runtime.clock import Clock
from flightrt.runtime.injection import Injection
from flightrt.runtime.link import Link
from flightrt.runtime.loop import Ending, Loop
from flightrt.runtime.ring import Ring
from flightrt.runtime.runner import NoActor, Runner
from flightrt.runtime.score import Score
from flightrt.runtime.tick_statistics import TickStatistics
from flightrt.sim_bridge.scenario import EPISODE_S, SUCCESS_RADIUS_M, Scenario
from flightrt.sim_bridge.sim_link import SimLink, check_room
from flightrt.tracing.records import load
from flightrt.tracing.scalar import Scalar
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import Vec3

MIN_DURATION_S, MAX_DURATION_S = 0.02, 7 * 24 * 3600


@dataclass(frozen=True)
class FlightConfig:
    """`actor` is None for the PID alone."""

    actor: Actor | None
    airframe: Airframe
    scenario: Scenario = field(default_factory=Scenario)
    timing: Timing = field(default_factory=lambda: Timing(500))
    duration_s: float = EPISODE_S
    rules: Rules = field(default_factory=Rules)
    gains: Gains = field(default_factory=Gains)
    injections: tuple[Injection, ...] = ()
    trim_per_s: Scalar = Settings.trim_per_s
    route: RouteConfig | None = None

    def __post_init__(self) -> None:
        if not MIN_DURATION_S <= self.duration_s <= MAX_DURATION_S:
            raise InputError(
                f"A flight cannot last {self.duration_s:g} s",
                f"Give --duration from {MIN_DURATION_S:g} to {MAX_DURATION_S} seconds",
            )
        if self.route and self.route.figure:
            self.route.figure.check(self.airframe)
        if self.actor:
            self.actor.contract.check_rate(self.timing.rate_hz)
        elif self.injections:
            raise InputError("--inject needs an actor to fail", "Name one with --policy")
        if any(injection.at_ns >= self.duration_s * SECOND for injection in self.injections):
            raise InputError(
                f"An injected fault would come after the flight's {self.duration_s:g} s",
                "Inject it earlier, or raise --duration",
            )

    @property
    def contract(self) -> Contract:
        return self.actor.contract if self.actor else pid_contract()

    @property
    def ticks(self) -> int:
        return round(self.duration_s * self.timing.rate_hz)

    def check_simulator(self) -> None:
        if self.route:
            check_room(self.route)

    def simulator(self) -> SimLink:
        self.check_simulator()
        return SimLink(self.airframe, self.scenario, self.contract.action.per_rotor, self.timing.period_ns, self.ticks)


def is_success(completed: bool, score: Score) -> bool:
    return completed and (score.max_error_m or 0.0) <= SUCCESS_RADIUS_M


@dataclass(frozen=True)
class Tracking:
    """How a trip went. The errors are from the moving goal, over the whole flight."""

    target: tuple[Scalar, ...]
    figure: FigureEight | None
    rmse_m: float
    max_error_m: float
    remaining_m: float | None
    """From the target when the flight ended, unless there was a figure to fly."""


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    failure: str | None
    score: Score
    statistics: TickStatistics
    tracking: Tracking | None = None

    @property
    def completed(self) -> bool:
        return self.ending is Ending.FINISHED and not self.failure

    @property
    def success(self) -> bool:
        return is_success(self.completed, self.score)


class Flight:
    """Ready to fly once, in the simulator unless given a link. It may hold a worker process until it is closed."""

    def __init__(
        self,
        config: FlightConfig,
        clock: Clock,
        ring: Ring | None = None,
        link: Link | None = None,
        runner: Runner | None = None,
    ) -> None:
        timing, contract, self._ticks = config.timing, config.contract, config.ticks
        self._route = route = config.route
        self.link = link or config.simulator()
        self.settings = Settings(
            config.airframe.vehicle(),
            route.target_w(self.link.target_w) if route else self.link.target_w,
            timing.period_s,
            config.gains,
            config.rules,
            config.trim_per_s,
            route.record if route else Route(),
        )
        self.law = CompiledLaw(contract, self.settings, self.link.state, self.link.command)
        if route:
            self.link.scorer.follow(self.law.memory.setpoint, timing.period_s)
        self._statistics = TickStatistics(self.law, timing, ring)
        self.runner: Runner = runner or (
            config.actor.runner(self.law, clock, timing, config.injections) if config.actor else NoActor()
        )
        self.loop = Loop(clock, timing, self.link, self.law, self.runner, self._statistics)

    def fly(self) -> Outcome:
        return self.outcome(self.loop.fly(self._ticks))

    def outcome(self, ending: Ending) -> Outcome:
        failures = {Ending.LINK: self.link.ending, Ending.ABORTED: str(Abort(self.law.memory.status.abort))}
        score = self.link.scorer.score()
        return Outcome(ending, failures.get(ending), score, self._statistics, self._tracking(score))

    def _tracking(self, score: Score) -> Tracking | None:
        if not self._route or score.whole_rmse_m is None or score.whole_max_error_m is None:
            return None
        target_w, figure = self.settings.target_w, self._route.figure
        left_w = load(self.law.memory.estimate.translation.position_w, Vec3()) - target_w
        remaining_m = None if figure else cast(float, left_w.norm())
        return Tracking(tuple(target_w), figure, score.whole_rmse_m, score.whole_max_error_m, remaining_m)

    def close(self) -> None:
        self.runner.close()
