"""One flight: a link, the flight law and an actor, joined by the loop."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, cast

from flightrt.control.compiled import CompiledLaw
from flightrt.control.excitation_compiled import CompiledExcitation, ExcitationReport
from flightrt.control.faults import Abort
from flightrt.control.law import make_settings
from flightrt.control.path_limits import LinkLimits
from flightrt.control.route_config import FigureEight
from flightrt.control.stream_shaping import StreamLimits
from flightrt.control.suitability import needs_rotors
from flightrt.control.timing import SECOND
from flightrt.errors import Refused
from flightrt.flight.changes import Observed
from flightrt.flight.config import FlightConfig
from flightrt.flight.setpoints.steering import Steering, StreamReport
from flightrt.runtime.clock import Clock
from flightrt.runtime.link import Authority, NativeLink
from flightrt.runtime.loop import Ending, Loop
from flightrt.runtime.ring import Ring
from flightrt.runtime.runner import NoActor, Runner
from flightrt.runtime.score import SUCCESS_RADIUS_M, Score, Scorer
from flightrt.runtime.tick_statistics import TickStatistics
from flightrt.tracing.records import store
from flightrt.tracing.scalar import Scalar
from flightrt.vehicle.geometry import GRAVITY, Quat, Vec3

if TYPE_CHECKING:
    from flightrt.sim_bridge.sim_link import SimLink

_TELLING_S = 5.0
_HELD_BACK = "the excitation was held back for most of it; fly it {}in calmer air, or with a lighter load"
_BY_THE_PID = "with --policy pid, which leaves the rotors more to spare, "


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
    """From the target when the flight ended, or along the path if that is further. None for what has no end."""
    trajectory: str | None = None


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    failure: str | None
    score: Score
    statistics: TickStatistics
    tracking: Tracking | None = None
    setpoints: StreamReport | None = None
    excitation: ExcitationReport | None = None
    observed: Observed = field(default_factory=Observed)
    slowed_s: float = 0.0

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
        limits: LinkLimits | None = None,
    ) -> None:
        """With no `link` it flies a simulator. With a `simulator` behind the link, it is scored on that one's truth.

        On any other link it is scored on the estimate, and its target is `home_w` or else where it starts.
        `heading_jump` gives what the estimator's heading has jumped by since the last call, if it has.
        `limits` are the link's, for a stream.
        """
        if link is None:
            link = simulator = simulator or config.simulator()
        self._config, self._clock, self._heading_jump, self.link = config, clock, heading_jump, link
        home_w = simulator.target_w if simulator else home_w
        self.settings = make_settings(config.airframe, config.timing, config.gains, config.rules, config.route, home_w)
        self.law = law = CompiledLaw(config.contract, self.settings, link.state, link.command)
        if config.route and config.route.path:
            law.follow(config.route.path)
        if simulator and not limits:
            limits = LinkLimits(on_rotors=config.is_simulated_on_rotors)
        self.steering = None
        if config.setpoints:
            allowed = StreamLimits.of(config.airframe, limits or LinkLimits())
            self.steering = Steering(config.setpoints, law, allowed, ring, home_w if simulator else None)
        self.excitation = None
        if config.excite:
            on_rotors = limits.on_rotors if limits else needs_rotors(config.contract, config.airframe) or None
            self.excitation = excitation = CompiledExcitation(
                law, config.airframe, config.gains, config.duration_s, on_rotors
            )
            law.produce_with(excitation.producer, decide=excitation.decide)
            if ring:
                ring.added = excitation.signals
        self._scorer = simulator.scorer if simulator else Scorer.of_estimate(law.memory, config.ticks)
        if simulator:
            self._scorer.follow(law.memory, config.timing.period_s, on_route=config.goes_somewhere or config.excite)
        self.statistics = TickStatistics(law, config.timing, ring)
        self.runner: Runner = runner or (
            config.actor.runner(law, clock, config.timing, config.injections) if config.actor else NoActor()
        )
        self._route = law.settings.route
        planned_s = config.ticks * config.timing.period_s
        self._halt_ns = round((planned_s - config.route.halting_s) * SECOND) if config.route else 0
        steer, score = (None, None) if simulator else (self._steer if config.route else None, self._scorer.add)
        self._hands_over, self._is_stopping, self._end_ns = not simulator, False, round(planned_s * SECOND)
        steer = self._steer_by_stream if self.steering else steer
        self.loop = Loop(clock, config.timing, link, law, self.runner, self.statistics, steer, score)
        self._standby_ns = 0

    def _steer(self, flown_ns: int) -> None:
        """Keep the route fixed to the ground, and halt it in time to give back a vehicle at rest."""
        self._keep_north()
        self._route.halted |= flown_ns >= self._halt_ns

    def _keep_north(self) -> None:
        if self._heading_jump and (jump := self._heading_jump()):
            store(self.law.progress.turn, jump)

    def _steer_by_stream(self, flown_ns: int) -> None:
        """As `_steer`. How long a stream takes to halt depends on its speed."""
        steering = self.steering
        assert steering
        steering.steer(flown_ns, self._clock.now())
        if self._hands_over:
            self._keep_north()
            self._route.halted |= self._is_stopping or flown_ns + steering.stopping_ns >= self._end_ns
            if self._is_stopping and steering.has_settled():
                self.loop.stop()

    def stop(self) -> None:
        """End the flight, once any stream has been brought to rest. Safe in a signal handler."""
        self._is_stopping = True
        if not (self.steering and self._hands_over and self.statistics.has_started):
            self.loop.stop()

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
            # Giving back may take seconds, and the PID flies.
            self._route.halted = self._config.goes_somewhere or self._config.excite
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
        self._keep_north()
        self._standby_ns, dt_s = now_ns, (now_ns - last_ns) / SECOND
        if is_fresh := self.law.fly_standby(dt_s or self._config.timing.period_s):  # lockstep has no time
            self.link.send(now_ns)
        return is_fresh

    def outcome(self, ending: Ending) -> Outcome:
        failures = {Ending.LINK: self.link.ending, Ending.ABORTED: str(Abort(self.law.memory.status.abort))}
        score = self._scorer.score()
        report = self.steering.report() if self.steering else None
        excited = self.excitation.report() if self.excitation else None
        if excited and not excited.is_enough:
            failures[Ending.FINISHED] = _HELD_BACK.format(_BY_THE_PID if self._config.actor else "")
        tracking, observed = self._tracking(score), self._observed(ending)
        failure, slowed_s = failures.get(ending), self.law.memory.strain.lost_s
        return Outcome(ending, failure, score, self.statistics, tracking, report, excited, observed, slowed_s)

    def _observed(self, ending: Ending) -> Observed:
        """The law's observers take seconds, and learn nothing true from a flight that was lost."""
        memory, flown_s = self.law.memory, self.statistics.flown_ns / SECOND
        if flown_s < _TELLING_S or ending not in (Ending.FINISHED, Ending.STOPPED):
            return Observed()
        weight_g = None if self._config.goes_somewhere else memory.estimate.weight_m_s2 / GRAVITY
        return Observed(weight_g, memory.response.half_rise_s, flown_s, may_be_own_loop=True)

    def _tracking(self, score: Score) -> Tracking | None:
        route = self._config.route
        if not self._config.goes_somewhere or score.whole_rmse_m is None or score.whole_max_error_m is None:
            return None
        if not route:
            goal_w = Vec3.of(self.law.memory.setpoint.goal_w)
            return Tracking(tuple(goal_w), None, score.whole_rmse_m, score.whole_max_error_m, None)
        target_w = Vec3.of(self.law.progress.start_w) if self._route.from_start else self.settings.target_w
        end_w = route.end_w
        target_w, name = Vec3(*end_w) if end_w else target_w, route.path.name if route.path else None
        left_w = Vec3.of(self.law.memory.estimate.translation.position_w) - target_w
        remaining_m = None if route.figure or route.is_endless else cast(float, left_w.norm())
        if remaining_m is not None and route.path and (follower := self.law.follower):  # it may end where it starts
            remaining_m = max(remaining_m, route.path.length_m(int(follower.row)))
        return Tracking(tuple(target_w), route.figure, score.whole_rmse_m, score.whole_max_error_m, remaining_m, name)

    def close(self) -> None:
        if self.steering:
            self.steering.close()
        self.runner.close()
