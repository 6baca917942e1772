"""`flightrt.Controller`: the whole flight law as one step of the user's own loop."""

import os
from collections.abc import Callable, Sequence
from numbers import Real

from flightrt.compiler.calls import chain
from flightrt.compiler.frontend.importer import import_graph
from flightrt.compiler.native import NativeNetwork
from flightrt.control.compiled import CompiledLaw
from flightrt.control.interface import Command, CommandPort, Setpoint, State, StatePort
from flightrt.control.law import make_settings
from flightrt.control.law_config import LawSource, read_law
from flightrt.control.path_limits import LinkLimits
from flightrt.control.path_plan import PlannedPath, plan_path
from flightrt.control.route_config import RouteConfig
from flightrt.control.suitability import needs_rotors, require_suitable
from flightrt.control.timing import Timing
from flightrt.errors import InputError, python_spelling
from flightrt.policies.contract import pid_contract
from flightrt.policies.examples import check_network
from flightrt.policies.policy import PID, load_policy
from flightrt.tracing.records import allocate
from flightrt.trajectories.trajectory import Trajectory
from flightrt.vehicle import state as records
from flightrt.vehicle.airframe import Airframe, find_airframe


class Controller:
    """Observer, actor, guard and PID, compiled for this computer. It keeps no clock, and starts no thread.

    `policy` is an ONNX file, a bundled actor's name, or "pid". The other arguments are those of `flightrt.fly`.
    With no `goto` and no set-point, it holds the place and the heading that the vehicle has on the first step.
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
    ) -> None:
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
        self._inlet, outlet = StatePort(flown, state), CommandPort(command, self._law.memory.status)
        self._take, self._copy = self._inlet.take, outlet.values.copy
        self._publish = outlet.publish
        self._tick: Callable[[], None]
        self._next: PlannedPath | None = None
        self._setpoint: Setpoint | None = None
        self.reset()

    def step(self, state: State | None, dt_s: float | None = None, *, setpoint: Setpoint | None = None) -> Command:
        """The command for `state`, one period after the last step unless `dt_s` says otherwise.

        None, and a sample that is not finite or cannot be real, count as missing: the law flies on the last good one,
        and gives up after 100 ms. A `setpoint` stays in force until the next. Bad input changes nothing.
        """
        if not self._take(state):
            self._inlet.take_slowly(state)
        if dt_s is not None or setpoint is not None:
            self._steer(dt_s, setpoint)
        self._tick()
        return Command(self._copy())

    def _steer(self, dt_s: float | None, setpoint: Setpoint | None) -> None:
        if not (setpoint is None or isinstance(setpoint, Setpoint)):
            raise InputError(f"The set-point is a {type(setpoint).__name__}", "Give flightrt.Setpoint(position_w)")
        if dt_s is not None:
            if not isinstance(dt_s, float | Real):
                raise InputError(f"dt_s is {dt_s!r:.60}", "Give the seconds since the last step")
            self._exchange.dt_s = dt_s
        if setpoint is not None and setpoint is not self._setpoint:
            target_w, self._setpoint = self._target_w, setpoint
            target_w.x, target_w.y, target_w.z = setpoint.position_w  # type: ignore[misc, str-unpack]
            self._route.from_start = False
            if self._law.follower:
                self._change_to(None)

    def _change_to(self, path: PlannedPath | None) -> None:
        """From a path, it comes to rest on that first, since neither a set-point nor a path starts at its speed."""
        follower, self._next = self._law.follower, path
        if not (follower and follower.is_anchored and follower.row < follower.last_row):
            self._use(path)
        elif not self._route.halted:
            tick, self._route.halted = self._tick, True

            def halt() -> None:
                tick()
                if not follower.ramp or follower.row >= follower.last_row:
                    self._use(self._next)

            self._tick = halt

    @python_spelling()
    def follow(self, trajectory: Trajectory, *, speed: float = 1.0) -> None:
        """Fly `trajectory` from the next step, at `speed` times its own pace, and then hold its last point.

        A vehicle that is on another path first stops, and one that is far from the start first goes there. A path
        that the airframe cannot fly is refused, and nothing changes. Planning takes milliseconds or more.
        """
        if not isinstance(trajectory, Trajectory):
            raise InputError(f"The trajectory is a {type(trajectory).__name__}", "Give a flightrt.Trajectory")
        self._change_to(plan_path(trajectory, self.airframe, LinkLimits(), speed, waits=False))
        self._setpoint, self._route.size_m = None, 0.0

    def _use(self, path: PlannedPath | None) -> None:
        self._law.follow(path)
        self._route.halted = False
        self._tick = chain([self._inlet.accept, self._law.tick(self._network), self._publish]).run

    def reset(self) -> None:
        """Start afresh, as for a new flight. Call it on each take-over from another controller."""
        self._law.reset(self._settings)
        self._use(None)
        self._setpoint = None
        if self._network:
            self._network.reset()

    def __repr__(self) -> str:
        return f"<Controller for {self.airframe.label} at {self.rate_hz:g} Hz>"
