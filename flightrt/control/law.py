"""The flight law: all that happens between a state and a command, the network aside.

A tick calls `screen`, gets a reference from a producer such as `route`, and calls `prepare`. It then gives the actor
until its cut-off, and calls `decide`. This one source is traced for the host, for training and for firmware.
"""

from dataclasses import dataclass, field, replace

from flightrt.control.actions import bounded, to_action, to_command
from flightrt.control.cascade_actions import KINDS, Cascade
from flightrt.control.conduct import Shadow, Unrest, judge_shadow, watch_unrest
from flightrt.control.drag import Drag, learn_drag
from flightrt.control.estimator import Estimate, update_estimate
from flightrt.control.faults import Abort, Fault
from flightrt.control.feed_forward import FeedForward, command_in_frame, feed_forward
from flightrt.control.follower import Follower, Window, advance, follow
from flightrt.control.guard import Envelope, breach, committed, excursion
from flightrt.control.observation import ObservationMemory, actor_pace, observe, quantities
from flightrt.control.pid import Gains, cascade
from flightrt.control.rate_loop import Response, drive_rotors, fit_response, pace
from flightrt.control.reference import AHEAD_S, Reference
from flightrt.control.route import MAX_SIZE_M, Progress, Route, follow_route
from flightrt.control.route_config import RouteConfig
from flightrt.control.screening import is_bounded
from flightrt.control.setpoint import MAX_STEP_S, Setpoint, take_reference, trim_setpoint
from flightrt.control.strain import Strain, is_straining
from flightrt.control.supervisor import Evidence, Rules, Status, blames_actor, supervise
from flightrt.control.timing import Timing
from flightrt.policies.contract import Contract
from flightrt.tracing.records import choose, leaves, overwrite
from flightrt.tracing.scalar import Flag, Scalar, all_of, clip, equal, is_finite, maximum, minimum, negate, where
from flightrt.vehicle.airframe import Airframe
from flightrt.vehicle.geometry import GRAVITY, UP, Vec3
from flightrt.vehicle.mixer import rotors_command
from flightrt.vehicle.model import Vehicle
from flightrt.vehicle.state import Command, State

_TRIM_PER_S = 0.5
_MADE_UP_SHARE = 0.6  # of a known delay, for the PID, by carrying the state forward


@dataclass(frozen=True)
class Settings:
    """`target_w`, `route` and `longest_figure_m` are for the producer `route` alone."""

    vehicle: Vehicle
    target_w: Vec3
    period_s: Scalar
    gains: Gains = field(default_factory=Gains)
    rules: Rules = field(default_factory=Rules)
    route: Route = field(default_factory=Route)
    longest_figure_m: Scalar = MAX_SIZE_M
    """That the airframe can fly in the route's period. Generated C keeps it up to date, and the host checks ahead."""


def make_settings(
    airframe: Airframe, timing: Timing, gains: Gains, rules: Rules, route: RouteConfig | None, home_w: Vec3 | None
) -> Settings:
    """With nowhere else to go, the target is `home_w`, or failing that where the vehicle starts."""
    target_w = Vec3(*route.goto) if route and route.goto else home_w
    record = replace(route.record if route else Route(), from_start=target_w is None)
    return Settings(airframe.vehicle(), target_w or Vec3(), timing.period_s, gains, rules.on(airframe), route=record)


@dataclass
class Exchange:
    """What passes between the law, the loop and the actor on each tick."""

    observation: list[Scalar]
    action: list[Scalar]
    dt_s: Scalar = 0.0
    """From the loop: the time since the last tick."""
    verdict: Scalar = Fault.NONE
    """From the loop: why `action` cannot be used, if it cannot."""
    advance: Flag = False
    """To the actor: adopt the recurrent state from this tick before the next."""


@dataclass
class Memory:
    observation: ObservationMemory
    proposed: Command
    """By the actor. Whether that or the PID's `standby` is `chosen` is for `decide`."""
    chosen: Command
    standby: Command
    estimate: Estimate
    response: Response = field(default_factory=Response)
    setpoint: Setpoint = field(default_factory=Setpoint)
    drag: Drag = field(default_factory=Drag)
    fed: FeedForward = field(default_factory=FeedForward)
    unrest: Unrest = field(default_factory=Unrest)
    strain: Strain = field(default_factory=Strain)
    shadow: Shadow = field(default_factory=Shadow)
    reached: Envelope = field(default_factory=lambda: Envelope(0.0, 0.0, 0.0, 0.0))
    status: Status = field(default_factory=Status)
    step_s: Scalar = 0.0
    """How far into a step of the training rate this tick is."""
    step_ended: Flag = False


@dataclass
class AddedSignals:
    thrust_m_s2: Scalar = 0.0
    """The reference brings this about, but for the `surge_m_s2` that is added while the rotors catch up."""
    rates_b: Vec3 = field(default_factory=Vec3)
    marker_rad_s: Scalar = 0.0
    """More roll rate, which only the command's rotors get."""
    on_rotors: Flag = False
    """The marker has shown that the vehicle obeys those."""
    lag_steps: Scalar = 0.0
    turning_steps: Scalar = 0.0
    """How far from its file the vehicle is that the law flies on, in the steps of `adaptation`."""


@dataclass
class Addition:
    """What an excitation adds to the command of whichever pilot flies."""

    signals: AddedSignals = field(default_factory=AddedSignals)
    surge_m_s2: Scalar = 0.0
    explained_b: Vec3 = field(default_factory=Vec3)
    """The part of the body rates that is its doing."""
    on_rotors: Flag = False
    """The vehicle is known to obey the rotors, or has yet to show that it does not."""

    def withheld(self) -> Addition:
        thrust_m_s2 = self.signals.thrust_m_s2 - self.surge_m_s2
        left = replace(self.signals, thrust_m_s2=thrust_m_s2, rates_b=Vec3(), marker_rad_s=0.0)
        return replace(self, signals=left, surge_m_s2=0.0)

    def to(self, command: Command, vehicle: Vehicle, estimate: Estimate) -> Command:
        rates_b = command.rates_b + self.signals.rates_b
        marked_b = rates_b + Vec3(self.signals.marker_rad_s)
        thrust_m_s2 = clip(command.thrust_m_s2 + self.surge_m_s2, 0.0, vehicle.max_thrust_m_s2)
        return Command(thrust_m_s2, rates_b, drive_rotors(vehicle, estimate, thrust_m_s2, marked_b))


@dataclass(frozen=True)
class LawShape:
    """All that is fixed when the law is traced, and the templates of its records. The rest is data."""

    contract: Contract
    rotors: int

    def settings(self) -> Settings:
        return Settings(Vehicle.blank(self.rotors), Vec3(), 0.0)

    def memory(self) -> Memory:
        observation, estimate = ObservationMemory.for_contract(self.contract), Estimate(rotors_g=[1.0] * self.rotors)
        setpoint = Setpoint.blank(len(self.contract.ahead_s))
        return Memory(observation, self.command(), self.command(), self.command(), estimate, setpoint=setpoint)

    def reference(self) -> Reference:
        return Reference.blank(len(self.contract.ahead_s))

    def window(self) -> Window:
        return Window.blank(self.contract.ahead_s)

    def exchange(self) -> Exchange:
        return Exchange([0.0] * self.contract.observation_size, [0.0] * self.contract.action_size)

    def command(self) -> Command:
        return Command.blank(self.rotors)


def hover_command(vehicle: Vehicle) -> Command:
    return Command(rotors=[GRAVITY / vehicle.max_thrust_m_s2 * rotor.load for rotor in vehicle.rotors])


def screen(
    contract: Contract, settings: Settings, state: State, acting: Command, memory: Memory, exchange: Exchange
) -> None:
    """Take in the state and the time. `acting` is the command in force since the last tick."""
    exchange.dt_s = where(is_bounded([exchange.dt_s]) & (exchange.dt_s >= 0), exchange.dt_s, settings.period_s)
    estimate, per_rotor = memory.estimate, contract.action.per_rotor
    turning_b, reads_force = None if per_rotor else memory.response.acceleration_b, contract.observes("specific_force")
    update_estimate(estimate, settings.vehicle, state, acting, exchange.dt_s, reads_force, turning_b)
    # A per-rotor actor asks for no rates.
    was_asked = negate(equal(memory.status.cause, Fault.NONE) & per_rotor)
    fit_response(memory.response, settings.vehicle, per_rotor, acting.rates_b, was_asked, estimate, exchange.dt_s)


def route(
    settings: Settings,
    memory: Memory,
    exchange: Exchange,
    progress: Progress,
    reference: Reference,
    ahead_s: tuple[float, ...] = AHEAD_S,
) -> None:
    """Produce the reference that the target and the route in `settings` ask for."""
    asked = settings.route
    is_flyable = asked.is_checked | (asked.size_m <= settings.longest_figure_m)
    produced = follow_route(
        replace(asked, size_m=where(is_flyable, asked.size_m, 0.0)),
        settings.target_w,
        progress,
        memory.estimate,
        memory.setpoint,
        exchange.dt_s,
        _strain(settings, memory, exchange),
        ahead_s,
    )
    overwrite(reference, produced)
    # While the law brakes it leaves the reference aside, and a jump of the estimator's heading must not go with that.
    memory.setpoint.heading = produced.heading


def _strain(settings: Settings, memory: Memory, exchange: Exchange) -> Strain:
    """Bring it up to date. With the fallback off a pilot is being scored, so its path never slows."""
    pid_flies, yaw_rad_s = negate(equal(memory.status.cause, Fault.NONE)), memory.standby.rates_b.z
    strains = is_straining(settings.vehicle, memory.estimate, memory.response, memory.setpoint, pid_flies, yaw_rad_s)
    memory.strain.feel(strains & settings.rules.fallback, minimum(exchange.dt_s, MAX_STEP_S))
    return memory.strain


def _path_step_s(settings: Settings, exchange: Exchange) -> Scalar:
    return minimum(exchange.dt_s, MAX_STEP_S + settings.period_s)


def advance_path(settings: Settings, memory: Memory, exchange: Exchange, follower: Follower) -> None:
    """This, a copy of the window and `follow_path` stand in for `route` on a planned path."""
    halted, step_s = settings.route.halted, _path_step_s(settings, exchange)
    advance(follower, halted, _strain(settings, memory, exchange), step_s)


def follow_path(
    settings: Settings,
    memory: Memory,
    exchange: Exchange,
    follower: Follower,
    window: Window,
    progress: Progress,
    reference: Reference,
    ahead_s: tuple[float, ...] = AHEAD_S,
) -> None:
    halted, step_s = settings.route.halted, _path_step_s(settings, exchange)
    overwrite(reference, follow(follower, window, halted, progress, memory.estimate, memory.setpoint, step_s, ahead_s))


def prepare(
    contract: Contract, settings: Settings, reference: Reference, acting: Command, memory: Memory, exchange: Exchange
) -> None:
    """Make the observation and the PID's command."""
    vehicle, estimate, setpoint = settings.vehicle, memory.estimate, memory.setpoint
    take_reference(setpoint, reference, estimate, vehicle, exchange.dt_s, contract.ahead_s)
    anticipate(vehicle, memory, exchange)
    slowed = pace(vehicle, _felt_s(vehicle, memory), settings.gains.half_rise_s) / (1 + memory.unrest.caution)
    thrust_m_s2, rates_b = cascade(settings.gains, vehicle, estimate, setpoint, slowed, memory.fed)
    rotors = drive_rotors(vehicle, estimate, thrust_m_s2, rates_b)
    per_rotor = contract.action.per_rotor
    memory.standby = rotors_command(vehicle, rotors, rates_b) if per_rotor else Command(thrust_m_s2, rates_b, rotors)
    look(contract, vehicle, acting, memory, exchange)


def _felt_s(vehicle: Vehicle, memory: Memory) -> Scalar:
    return memory.response.half_rise_s - _MADE_UP_SHARE * vehicle.delay_s


def anticipate(vehicle: Vehicle, memory: Memory, exchange: Exchange) -> None:
    """Work out the feed-forward for the set-point in `memory`."""
    estimate, setpoint, step_s = memory.estimate, memory.setpoint, minimum(exchange.dt_s, MAX_STEP_S)
    learn_drag(memory.drag, estimate, setpoint, step_s)
    feed_forward(memory.fed, vehicle, estimate, setpoint, memory.drag, memory.response.half_rise_s, step_s)


def _help_for(contract: Contract, memory: Memory) -> tuple[FeedForward, Scalar]:
    """What is added to the actor's command: the feed-forward, and the rate of heading."""
    return (memory.fed, memory.setpoint.heading_rate_rad_s) if contract.is_fed_forward else (FeedForward(), 0.0)


def _cascade_for(contract: Contract, vehicle: Vehicle, memory: Memory) -> Cascade | None:
    if contract.action.kind not in KINDS:
        return None
    fed, felt_s = memory.fed if contract.is_fed_forward else None, _felt_s(vehicle, memory)
    return Cascade(contract, vehicle, memory.estimate, memory.setpoint, fed, felt_s, memory.standby.rates_b)


def look(contract: Contract, vehicle: Vehicle, acting: Command, memory: Memory, exchange: Exchange) -> None:
    """Make the observation from the estimate and the set-point in `memory`."""
    setpoint, response, past = memory.setpoint, memory.response, memory.observation
    fed, _ = _help_for(contract, memory)
    available = quantities(contract, vehicle, memory.estimate, response, setpoint, fed, acting, past.last_action)
    dt_s = exchange.dt_s * actor_pace(contract, vehicle, response)
    exchange.observation = observe(contract, past, available, dt_s, memory.step_ended)
    past.started = setpoint.placed


def propose(contract: Contract, vehicle: Vehicle, memory: Memory, action: list[Scalar]) -> Command:
    """An actor that gives no yaw rate is given the PID's."""
    slowed = actor_pace(contract, vehicle, memory.response)
    yaw_rate, added = memory.standby.rates_b.z, _help_for(contract, memory)
    closing = _cascade_for(contract, vehicle, memory)
    return to_command(contract.action, vehicle, memory.estimate, action, yaw_rate, slowed, *added, closing)


def decide(
    contract: Contract,
    settings: Settings,
    memory: Memory,
    exchange: Exchange,
    command: Command,
    addition: Addition | None = None,
) -> None:
    """Put the actor's command or the PID's in `command`. The guard judges it with any `addition`."""
    vehicle, estimate, setpoint = settings.vehicle, memory.estimate, memory.setpoint
    exchange.verdict = where(memory.status.latched, Fault.NO_ACTOR, exchange.verdict)
    memory.proposed = wanted = propose(contract, vehicle, memory, exchange.action)
    # Each stage is checked, since a network or a limit can turn what is not finite into something plausible.
    finite = _all_finite([exchange.observation, exchange.action, wanted])
    fault = where(equal(exchange.verdict, Fault.NONE) & negate(finite), Fault.NOT_FINITE, exchange.verdict)
    evidence = _weigh(contract.action.per_rotor, vehicle, memory, fault, exchange.dt_s, addition)
    supervise(memory.status, settings.rules, evidence, exchange.dt_s)

    actor_flies = equal(memory.status.cause, Fault.NONE)
    chosen = choose(actor_flies, wanted, memory.standby)
    if addition:
        is_passed = equal(breach(memory.reached, settings.rules.actor), Fault.NONE)
        overwrite(addition, choose(is_passed, addition, addition.withheld()))
        chosen = addition.to(chosen, vehicle, estimate)
    broken = setpoint.placed & negate(_all_finite(chosen))
    memory.status.abort = where(broken & equal(memory.status.abort, Abort.NONE), Abort.NO_COMMAND, memory.status.abort)
    memory.chosen = choose(setpoint.placed & negate(broken), chosen, hover_command(vehicle))
    overwrite(command, memory.chosen)
    # With the fallback off the actor is being scored, so it gets no help.
    trim_setpoint(setpoint, estimate, where(actor_flies & settings.rules.fallback, _TRIM_PER_S, 0.0), exchange.dt_s)
    keep_history(contract, settings, memory, exchange, actor_flies)
    exchange.advance = memory.step_ended & equal(fault, Fault.NONE)


def _weigh(
    per_rotor: bool, vehicle: Vehicle, memory: Memory, fault: Scalar, dt_s: Scalar, addition: Addition | None
) -> Evidence:
    """The guard judges the actor's command, or the PID's while the actor has none or is wrong in shadow."""
    estimate, setpoint, response = memory.estimate, memory.setpoint, memory.response
    answered, cause, step_s = equal(fault, Fault.NONE), memory.status.cause, minimum(dt_s, MAX_STEP_S)
    # An actor that was only late has given no cause to doubt which way it pushes.
    flew_badly, commands = cause >= Fault.TILT, (memory.proposed, memory.standby)
    memory.shadow = choose(flew_badly, memory.shadow, Shadow())
    own, right = (command_in_frame(memory.fed, vehicle, command) for command in commands)
    is_right = judge_shadow(memory.shadow, vehicle, estimate, per_rotor, own, right, answered & flew_badly, step_s)
    judged = choose(answered & (is_right | negate(blames_actor(cause))), *commands)
    if addition:  # the guard counts from the reference, whose own thrust the surge is
        judged = replace(addition, surge_m_s2=0.0).to(judged, vehicle, estimate)
    coming = committed(vehicle, estimate, response, per_rotor, judged)
    memory.reached = excursion(vehicle, estimate, setpoint, memory.fed, response.half_rise_s, *coming)
    pid_flies, excited_b = negate(equal(cause, Fault.NONE)), addition.explained_b if addition else None
    watch_unrest(memory.unrest, estimate, setpoint, memory.fed, pid_flies, step_s, excited_b)
    age_s = maximum(estimate.translation.age_s, estimate.rotation.age_s)
    offset_w = estimate.now.position_w - setpoint.position_w
    return Evidence(fault, memory.reached, offset_w, age_s, memory.unrest, is_right)


def keep_history(contract: Contract, settings: Settings, memory: Memory, exchange: Exchange, actor_flies: Flag) -> None:
    # A training step ends with the last tick that starts inside it. History then takes what was really sent.
    step_s = 1 / contract.rate_hz
    elapsed_s = memory.step_s + exchange.dt_s
    memory.step_ended = elapsed_s + 1.5 * settings.period_s > step_s
    memory.step_s = where(memory.step_ended, minimum(elapsed_s - step_s, 0.0), elapsed_s)
    slowed = actor_pace(contract, settings.vehicle, memory.response)
    fed, heading_rate_rad_s = _help_for(contract, memory)
    standby = command_in_frame(fed, settings.vehicle, memory.standby)
    standby.rates_b -= UP * heading_rate_rad_s
    closing = _cascade_for(contract, settings.vehicle, memory)
    nearest = to_action(contract.action, settings.vehicle, memory.estimate, standby, slowed, closing)
    flown = choose(actor_flies, bounded(contract.action, exchange.action), nearest)
    memory.observation.last_action = choose(memory.step_ended, flown, memory.observation.last_action)


def _all_finite(record: object) -> Flag:
    return all_of(is_finite(value) for value in leaves(record))
