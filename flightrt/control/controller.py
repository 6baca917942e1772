"""`flightrt.Controller`: the whole flight law as one step of the user's own loop."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.compiler.calls import chain
from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.native import NativeNetwork
from flightrt.control.compiled import CompiledLaw
from flightrt.control.excitation_compiled import CompiledExcitation, ExcitationReport
from flightrt.control.excitation_plan import DURATION_S, check_excitable, is_excitable
from flightrt.control.interface import Command, CommandPort, Setpoint, State, StatePort, check_setpoint
from flightrt.control.law import make_settings
from flightrt.control.law_config import LawSource, read_law
from flightrt.control.path_limits import LinkLimits
from flightrt.control.path_plan import PlannedPath, plan_path
from flightrt.control.route_config import RouteConfig
from flightrt.control.screening import is_bounded
from flightrt.control.stream import Stream
from flightrt.control.stream_compiled import CompiledStream
from flightrt.control.stream_shaping import UNBOUNDED_M, Fence, StreamLimits, check_fence
from flightrt.control.suitability import needs_rotors, require_suitable
from flightrt.control.timing import Timing
from flightrt.errors import InputError, python_spelling
from flightrt.policies.contract import pid_contract
from flightrt.policies.examples import check_network
from flightrt.policies.policy import PID, load_policy
from flightrt.tracing.records import allocate, store
from flightrt.trajectories.trajectory import Trajectory
from flightrt.vehicle import state as records
from flightrt.vehicle.airframe import Airframe, find_airframe
from flightrt.vehicle.geometry import Vec3

type _Producer = PlannedPath | CompiledStream | CompiledExcitation | None
"""None is the route."""

_REHEARSAL = Trajectory([0.0, 2.0], [[0.0, 0.0, 0.0], [0.01, 0.0, 0.0]])


class Controller:
    """Observer, actor, guard and PID, compiled for this computer. It keeps no clock, and starts no thread.

    `policy` is an ONNX file, a bundled actor's name, or "pid". The other arguments are those of `flightrt.fly`.
    With no `goto` and no set-point, it holds the place and the heading that the vehicle has on the first step.
    It knows no ground, so set-points have a `radius` and a `floor` only if it is given them.
    """

    @python_spelling()
    def __init__(
        self,
        policy: str | os.PathLike[str] = "sac.onnx",
        airframe: str | os.PathLike[str] | Airframe | None = None,
        rate: float = 500,
        *,
        contract: str | os.PathLike[str] | None = None,
        law: LawSource = None,
        goto: str | Sequence[float] | None = None,
        figure_eight: bool = False,
        size: float | None = None,
        period: float | None = None,
        radius: float | None = None,
        floor: float | None = None,
    ) -> None:
        check_fence(radius, floor)
        timing, tuned, route = Timing(rate), read_law(law), RouteConfig.parse(goto, figure_eight, size, period)
        loaded = None if policy == PID else load_policy(policy, contract)
        flown = loaded.require_contract() if loaded else pid_contract()
        self.contract = flown if loaded else None
        """What the actor observes and commands, or None for the PID alone."""
        self.airframe = flown.airframe if airframe is None else find_airframe(airframe)
        self.rate_hz = timing.rate_hz
        self.per_rotor = needs_rotors(flown, self.airframe)
        """If True, only a command's `rotors` can fly the vehicle."""
        flown.check_rate(timing.rate_hz)
        flown.check_airframe(self.airframe)
        if route and route.figure:
            route.figure.check(self.airframe)
        graph = import_graph(loaded.model) if loaded else None
        self._network = NativeNetwork(graph) if graph else None
        if self._network:
            check_network(flown, self._network)
        require_suitable(self.contract, self.airframe, adapts=bool(graph and graph.state.size))

        self._settings = make_settings(self.airframe, timing, tuned.gains, tuned.rules(), route, home_w=None)
        state, command = allocate(records.State()), allocate(records.Command.blank(self.airframe.rotor_count))
        self._law = CompiledLaw(flown, self._settings, state, command)
        self._exchange, self._target_w, self._route = (
            self._law.exchange,
            self._law.settings.target_w,
            self._law.settings.route,
        )
        fence = Fence(radius or UNBOUNDED_M, -UNBOUNDED_M if floor is None else floor)
        self._stream = CompiledStream(self._law, Stream(StreamLimits.of(self.airframe, LinkLimits()), fence))
        self._inbox, self._is_fenced = self._stream.inbox, (radius, floor) != (None, None)
        self._floor_m = -math.inf if floor is None else floor
        # `follow` and `excite` may be called in flight, when there is no time to import or compile anything.
        self._law.follow(plan_path(_REHEARSAL, self.airframe, LinkLimits(), 1.0, waits=False))
        on_rotors, gains = self.per_rotor or None, self._settings.gains
        excite = partial(CompiledExcitation, self._law, self.airframe, gains, DURATION_S, on_rotors, self._floor_m)
        self._excitation = excite() if is_excitable(flown) else None
        self._has_excited = False
        self._inlet = StatePort(flown, state)
        outlet = CommandPort(command, self._law.memory.status, self._stream.status)
        self._take, self._copy = self._inlet.take, outlet.values.copy
        self._publish = outlet.publish
        self._tick: Callable[[], None]
        self._producer: _Producer = None
        self._next: _Producer = None
        self._setpoint: Setpoint | None = None
        self.reset()

    def step(self, state: State | None, dt_s: float | None = None, *, setpoint: Setpoint | None = None) -> Command:
        """The command for `state`, one period after the last step unless `dt_s` says otherwise.

        None, and a sample that is not finite or cannot be real, count as missing: the law flies on the last good one,
        and gives up after 100 ms. A `setpoint` that is a position stays in force until the next, and one that moves
        must be renewed. Bad input changes nothing.
        """
        if not self._take(state):
            self._inlet.take_slowly(state)
        if dt_s is not None or setpoint is not None:
            self._steer(dt_s, setpoint)
        self._tick()
        return Command(self._copy())

    def _steer(self, dt_s: float | None, setpoint: Setpoint | None) -> None:
        if setpoint is not None and setpoint is not self._setpoint:
            check_setpoint(setpoint)
        if dt_s is not None:
            if not isinstance(dt_s, float | Real):
                raise InputError(f"dt_s is {dt_s!r:.60}", "Give the seconds since the last step")
            self._exchange.dt_s = dt_s
        if setpoint is None:
            return
        last, self._setpoint = self._setpoint, setpoint
        if self._next is not self._stream and setpoint is not last:
            self._choose_for(setpoint, last)
        self._inbox[:] = setpoint.request

    def _choose_for(self, setpoint: Setpoint, last: Setpoint | None) -> None:
        """The route flies to a lone place, and round a figure's centre. All else is a stream."""
        place: Any = setpoint.position_w
        is_lone = last is None or last == setpoint or self._route.size_m
        if setpoint.is_place and is_lone and is_bounded([*place]) and not self._is_fenced:
            self._target_w.x, self._target_w.y, self._target_w.z = place
            self._route.from_start = False
            if last is None and not isinstance(self._next, CompiledExcitation):
                self._change_to(None)
        else:
            self._change_to(self._stream)

    def _is_under_way(self) -> bool:
        if self._producer is self._stream:
            return not self._stream.status.is_at_rest
        follower = self._law.follower
        return bool(follower and follower.is_anchored and follower.ramp and follower.row < follower.last_row)

    def _change_to(self, producer: _Producer) -> None:
        """From a path or a stream, it comes to rest first, since the next may not start at its speed."""
        if isinstance(self._next, CompiledExcitation) and self._next is not self._producer:  # it has yet to begin
            self._next.end()
        self._next = producer
        if producer is self._producer or not self._is_under_way():
            self._use(producer)
        elif not self._route.halted:
            tick, self._route.halted = self._tick, True

            def halt() -> None:
                tick()
                if not self._is_under_way():
                    self._use(self._next)

            self._tick = halt

    @python_spelling()
    def follow(self, trajectory: Trajectory, *, speed: float = 1.0) -> None:
        """Fly `trajectory` from the next step, at `speed` times its own pace, and then hold its last point.

        A vehicle that is on another path or a stream first stops, and one that is far from the start first goes there.
        A path that the airframe cannot fly is refused, and nothing changes. Planning takes milliseconds or more.
        """
        if not isinstance(trajectory, Trajectory):
            raise InputError(f"The trajectory is a {type(trajectory).__name__}", "Give a flightrt.Trajectory")
        path = plan_path(trajectory, self.airframe, LinkLimits(), speed, waits=False)
        self._setpoint, self._route.size_m = None, 0.0
        self._change_to(path)

    @python_spelling()
    def excite(self) -> None:
        """From the next step, shake the vehicle around its hover for 24 s, so that a log of it can be identified.

        A vehicle that is on a path or a stream first stops. A path, a stream of set-points and `reset` each end it.
        """
        check_excitable(self._law.shape.contract, DURATION_S)
        if self._route.size_m:
            raise InputError(
                "An excitation stays around a hover, and a figure would leave it", "Leave out figure_eight"
            )
        if isinstance(self._next, CompiledExcitation):
            return
        assert self._excitation
        self._excitation.restart()
        self._has_excited = True
        self._change_to(self._excitation)

    @property
    def excitation(self) -> ExcitationReport | None:
        """How the last `excite` is going, or went."""
        return self._excitation.report() if self._excitation and self._has_excited else None

    @property
    def added(self) -> NDArray[np.float64]:
        """What the excitation added on the last step: thrust in m/s², and then the three rates."""
        if not isinstance(self._producer, CompiledExcitation):
            return np.zeros(4)
        return np.array([self._producer.signals.thrust_m_s2, *Vec3.of(self._producer.signals.rates_b)], float)

    def _use(self, producer: _Producer) -> None:
        before = [self._inlet.accept]
        if isinstance(self._producer, CompiledExcitation):
            self._producer.end()
            store(self._law.settings.gains, self._settings.gains)
        if isinstance(producer, CompiledStream):
            self._law.produce_with(producer.producer)
        elif isinstance(producer, CompiledExcitation):
            if self._producer is not None:  # it stays where the path or the stream has left it
                store(self._target_w, Vec3.of(self._law.memory.setpoint.position_w))
                self._route.from_start = False
            self._law.produce_with(producer.producer, decide=producer.decide)
            self._stream.forget()
            before.append(self._stream.listen)
        else:
            self._law.follow(producer)
            self._stream.forget()
            if producer or self._setpoint:  # a stream may follow, and must know how it began
                before.append(self._stream.listen)
        self._producer = self._next = producer
        self._route.halted = False
        self._tick = chain([*before, self._law.tick(self._network), self._publish]).run
        if isinstance(producer, CompiledExcitation):
            self._hover_after(producer)

    def _hover_after(self, excitation: CompiledExcitation) -> None:
        tick = self._tick

        def excited() -> None:
            tick()
            if excitation.is_over:
                self._use(None)

        self._tick = excited

    def reset(self) -> None:
        """Start afresh, as for a new flight. Call it on each take-over from another controller."""
        self._law.reset(self._settings)
        self._stream.reset()
        if self._excitation:
            self._excitation.forget()
        self._setpoint, self._producer, self._has_excited = None, None, False
        self._use(None)
        if self._network:
            self._network.reset()

    @property
    def slowed_s(self) -> float:
        """How far paths and figures have fallen behind their clocks, since the vehicle could not keep their pace."""
        return float(self._law.memory.strain.lost_s)

    def __repr__(self) -> str:
        return f"<Controller for {self.airframe.label} at {self.rate_hz:g} Hz>"
