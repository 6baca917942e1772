"""One flight: a link, the flight law and an actor, joined by the loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

from flightrt.control.compiled import CompiledLaw
from flightrt.control.faults import Abort
from flightrt.control.law import make_settings
from flightrt.control.route_config import FigureEight
from flightrt.control.timing import SECOND
from flightrt.errors import Refused
from flightrt.flight.config import FlightConfig
from flightrt.runtime.clock import Clock
from flightrt.runtime.link import Authority, NativeLink
from flightrt.runtime.loop import Ending, Loop
from flightrt.runtime.ring import Ring
from flightrt.runtime.runner import NoActor, Runner
from flightrt.runtime.score import SUCCESS_RADIUS_M, Score, Scorer
from flightrt.runtime.tick_statistics import TickStatistics
from flightrt.tracing.records import store
from flightrt.tracing.scalar import Scalar
from flightrt.vehicle.geometry import Quat, Vec3

if TYPE_CHECKING:
    from flightrt.sim_bridge.sim_link import SimLink


def is_success(completed: bool, score: Score) -> bool:
    return completed and (score.max_error_m or 0.0) <= SUCCESS_RADIUS_M


@dataclass(frozen=True)
class Tracking:
    """How a route went. The errors are from the moving goal, over the whole flight."""

    target: tuple[Scalar, ...]
    figure: FigureEight | None
    rmse_m: float
    max_error_m: float
    remaining_m: float | None
    """From the target when the flight ended, or along the path if that is further. None for a figure or a circle."""
    trajectory: str | None = None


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
    """Ready to fly once. It may hold a worker process until it is closed."""

    def __init__(
        self,
        config: FlightConfig,
        clock: Clock,
        ring: Ring | None = None,
        link: NativeLink | None = None,
        runner: Runner | None = None,
        *,
        simulator: SimLink | None = None,
        home_w: Vec3 | None = None,
        heading_jump: Callable[[], Quat | None] | None = None,
    ) -> None:
        """With no `link` it flies a simulator. With a `simulator` behind the link, it is scored on that one's truth.

        On any other link it is scored on the estimate, and its target is `home_w` or else where it starts.
        `heading_jump` gives what the estimator's heading has jumped by since the last call, if it has.
        """
        if link is None:
            link = simulator = simulator or config.simulator()
        self._config, self._clock, self._heading_jump, self.link = config, clock, heading_jump, link
        home_w = simulator.target_w if simulator else home_w
        self.settings = make_settings(config.airframe, config.timing, config.gains, config.rules, config.route, home_w)
        self.law = law = CompiledLaw(config.contract, self.settings, link.state, link.command)
        if config.route and config.route.path:
            law.follow(config.route.path)
        self._scorer = simulator.scorer if simulator else Scorer.of_estimate(law.memory, config.ticks)
        if simulator:
            self._scorer.follow(law.memory, config.timing.period_s, on_route=config.route is not None)
        self.statistics = TickStatistics(law, config.timing, ring)
        self.runner: Runner = runner or (
            config.actor.runner(law, clock, config.timing, config.injections) if config.actor else NoActor()
        )
        self._route = law.settings.route
        planned_s = config.ticks * config.timing.period_s
        self._halt_ns = round((planned_s - config.route.halting_s) * SECOND) if config.route else 0
        steer, score = (None, None) if simulator else (self._steer if config.route else None, self._scorer.add)
        self.loop = Loop(clock, config.timing, link, law, self.runner, self.statistics, steer, score)
        self._standby_ns = 0

    def _steer(self, flown_ns: int) -> None:
        """Keep the route fixed to the ground, and halt it in time to give back a vehicle at rest."""
        if self._heading_jump and (jump := self._heading_jump()):
            store(self.law.progress.turn, jump)
        self._route.halted |= flown_ns >= self._halt_ns

    def fly(self, authority: Authority | None = None) -> Outcome:
        """The vehicle goes back to `authority` whatever happens. Any exception but `Refused` is raised after that."""
        if authority is None or self.loop.stopping:
            return self.outcome(self.loop.fly(self._config.ticks))
        outcome, refusals = Outcome(Ending.LINK, None, Score(), self.statistics), []
        try:
            authority.take()
            outcome = self.outcome(self.loop.fly(self._config.ticks))
        except Refused as refusal:
            refusals.append(str(refusal) or "the vehicle could not be taken")
        finally:
            self._route.halted = bool(self._config.route)  # giving back may take seconds, and the PID flies meanwhile
            try:
                authority.give_back(self._keep_flying)
            except Refused as refusal:
                refusals.append(str(refusal) or "the vehicle was not given back")
        return replace(outcome, failure="; ".join(filter(None, [outcome.failure, *refusals])) or None)

    def _keep_flying(self) -> bool:
        if not self.statistics.has_started:
            return False
        now_ns = self._clock.now()
        last_ns = self._standby_ns or self.statistics.last_sent_ns
        if not self.link.read(now_ns):
            return False
        if self._config.route:
            self._steer(self._halt_ns)
        self._standby_ns, dt_s = now_ns, (now_ns - last_ns) / SECOND
        if is_fresh := self.law.fly_standby(dt_s or self._config.timing.period_s):  # lockstep has no time
            self.link.send(now_ns)
        return is_fresh

    def outcome(self, ending: Ending) -> Outcome:
        failures = {Ending.LINK: self.link.ending, Ending.ABORTED: str(Abort(self.law.memory.status.abort))}
        score = self._scorer.score()
        return Outcome(ending, failures.get(ending), score, self.statistics, self._tracking(score))

    def _tracking(self, score: Score) -> Tracking | None:
        route = self._config.route
        if not route or score.whole_rmse_m is None or score.whole_max_error_m is None:
            return None
        target_w = Vec3.of(self.law.progress.start_w) if self._route.from_start else self.settings.target_w
        end_w = route.end_w
        target_w, name = Vec3(*end_w) if end_w else target_w, route.path.name if route.path else None
        left_w = Vec3.of(self.law.memory.estimate.translation.position_w) - target_w
        remaining_m = None if route.figure or route.is_endless else cast(float, left_w.norm())
        if remaining_m is not None and route.path and (follower := self.law.follower):  # it may end where it starts
            remaining_m = max(remaining_m, route.path.length_m(int(follower.row)))
        return Tracking(tuple(target_w), route.figure, score.whole_rmse_m, score.whole_max_error_m, remaining_m, name)

    def close(self) -> None:
        self.runner.close()
