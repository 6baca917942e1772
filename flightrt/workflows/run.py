"""`flightrt run`, and the same as a function: `flightrt.fly`."""

import math
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flightrt.control import excitation_plan
from flightrt.control.law_config import LawSource, read_law
from flightrt.control.path_limits import LinkLimits
from flightrt.control.route_options import PathSource, Places, choose_route
from flightrt.control.suitability import ROTORS_ONLY, needs_rotors, require_suitable
from flightrt.control.timing import MILLISECOND, Timing
from flightrt.errors import InputError, python_spelling
from flightrt.firmware_interface.mavlink.signing import read_key
from flightrt.firmware_interface.transport import Address
from flightrt.flight.config import FlightConfig
from flightrt.flight.link import Link
from flightrt.flight.offboard_options import Announcer, OffboardOptions, Role, path_limits, require_airframe
from flightrt.flight.run import Signals, Stop, run_flight
from flightrt.flight.setpoints.config import STICKS, StreamConfig
from flightrt.flight.setpoints.mailbox import SetpointStream
from flightrt.flight.summary import FlightSummary
from flightrt.policies.contract import pid_contract
from flightrt.policies.policy import PID, load_policy
from flightrt.runtime.actor import Actor
from flightrt.runtime.injection import Injection
from flightrt.runtime.link import Authority
from flightrt.runtime.ring import Ring
from flightrt.vehicle.airframe import Airframe, find_airframe
from flightrt.vehicle.geometry import Vec3

if TYPE_CHECKING:
    from flightrt.sim_bridge.scenario import Scenario

_Path = str | os.PathLike[str]


def run(
    policy: _Path | None = None,
    *,
    rate: float = 500,
    link: str | Link = "sim",
    airframe: _Path | Airframe | None = None,
    contract: _Path | None = None,
    law: LawSource = None,
    duration: float | None = None,
    goto: Places | None = None,
    figure_eight: bool = False,
    circle: bool = False,
    size: float | None = None,
    period: float | None = None,
    trajectory: PathSource | None = None,
    speed: float | None = None,
    setpoints: str | SetpointStream | None = None,
    radius: float | None = None,
    floor: float | None = None,
    excite: bool = False,
    backend: str = "native",
    inject: str | Sequence[str] | None = None,
    log: _Path | None = None,
    view: bool = False,
    wind: str | None = None,
    seed: int | None = None,
    spawn: float | None = None,
    degraded: bool = False,
    realistic: bool = False,
    lockstep: bool = False,
    no_fallback: bool = False,
    engage: bool = False,
    arm: bool = False,
    height: float | None = None,
    set_parameters: bool = False,
    signing_key: _Path | None = None,
    system: int | None = None,
    confirm_inject: bool = False,
    wait: bool = False,
    engage_on: int | None = None,
    indoors: bool = False,
    release: str | None = None,
    signals: Signals = "defer",
    stop: Stop | None = None,
    realtime: bool = True,
    announcer: Announcer | None = None,
) -> FlightSummary:
    """Fly as `flightrt run` does. The arguments are its options, and the summary's fields are its JSON keys.

    `link` may also be a `flightrt.Link` of your own, and `setpoints` a `flightrt.SetpointStream`.
    The summary's `ok` says whether the flight did what was asked,
    and bad input raises `InputError` before anything is commanded.

    Ctrl-C and SIGTERM end the flight in good order, and are then passed on to the program. `signals="stop"` keeps
    them, and `signals=None` leaves the handlers alone. Calling `stop` ends the flight too. `realtime=False` leaves
    the thread's priority, its core and the garbage collector as they are.
    """
    if signals not in ("defer", "stop", None):
        raise InputError(f"signals is {signals!r}", 'Give "defer", "stop" or None')
    if not (stop is None or isinstance(stop, Stop)):
        raise InputError(f"stop is a {type(stop).__name__}", "Give a flightrt.Stop(), and call it to end the flight")
    if view:
        from flightrt.viewer.live import require_display

        require_display()
    timing, tuned = Timing(rate), read_law(law)
    injections = tuple(map(Injection.parse, [inject] if isinstance(inject, str) else inject or ()))
    is_simulated = isinstance(link, str) and link == "sim"
    other_end: OffboardOptions | Link | None = None
    has_frames = (isinstance(link, str) and not is_simulated) or (isinstance(setpoints, str) and setpoints != STICKS)
    if not has_frames:
        _refuse_any("an autopilot's --link, or to --setpoints on a port", signing_key=signing_key, system=system)
    key = read_key(Path(signing_key)) if signing_key else None
    stream = StreamConfig.parse(setpoints, radius, floor, key, system)
    if isinstance(link, str) and not is_simulated:
        address = Address.parse(link)
        _refuse_any("the simulator", lockstep=lockstep, no_fallback=no_fallback)
        if not arm:
            _refuse_any("--arm", height=height)
        if engage_on is not None and (arm or view):
            other = "--arm" if arm else "--view"
            raise InputError(f"--engage-on flies many flights, and {other} is for one", "Give one of them")
        role = Role.choose(engage or engage_on is not None, arm, has_airframe=airframe is not None)
        other_end = OffboardOptions(
            address, role, height, set_parameters, key, system, confirm_inject, release, indoors, wait, engage_on
        )
    else:
        given = {"wait": wait, "engage_on": engage_on, "indoors": indoors, "release": release}
        _refuse_any(
            "an autopilot's --link", engage=engage, arm=arm, height=height, set_parameters=set_parameters, **given
        )
        if stream and stream.reads_sticks:
            raise InputError("--setpoints rc reads the sticks from an autopilot", "Give its --link")
    if stream and stream.has_port and lockstep:
        raise InputError("A flight in --lockstep would outrun the set-points on a port", "Leave it out")
    if not isinstance(link, str):
        other_end = _checked(link)
        if not lockstep:  # so it may be a real vehicle
            require_airframe(airframe is not None)
            _refuse_any("a flight in lockstep", no_fallback=no_fallback)
            if injections and not confirm_inject:
                raise InputError("--inject on your own link may reach a real vehicle", "Pass confirm_inject=True")
    if not is_simulated:
        _refuse_any("the simulator", wind=wind, seed=seed, spawn=spawn, degraded=degraded, realistic=realistic)

    policy = (PID if excite else "sac.onnx") if policy is None else policy
    loaded = None if policy == PID else load_policy(policy, contract)
    actor = Actor.load(loaded, backend) if loaded else None
    options = other_end if isinstance(other_end, OffboardOptions) else None
    flown = actor.contract if actor else pid_contract()
    vehicle = flown.airframe if airframe is None else find_airframe(airframe)
    scenario = _scenario(wind, degraded, realistic, seed, spawn) if is_simulated else None
    usual_s = excitation_plan.DURATION_S if excite else 20 if engage_on is None else math.inf
    duration_s = usual_s if duration is None else duration
    home_w = _target_w() if is_simulated else Vec3() if options else None  # about where the flight starts
    on_rotors = not scenario or scenario.on_rotors(flown.action.per_rotor)
    route = choose_route(
        vehicle,
        path_limits(vehicle) if options else LinkLimits(on_rotors=on_rotors),
        home_w,
        duration_s,
        seed or 0,
        goto=goto,
        figure_eight=figure_eight,
        circle=circle,
        size=size,
        period=period,
        trajectory=trajectory,
        speed=speed,
    )
    if route and stream:
        raise InputError("--setpoints and a route would both steer the vehicle", "Give one of them")
    if route and route.path and not circle and duration is None and engage_on is None:
        if home_w is None:
            raise InputError("On a link of your own, the way to a path's start is of unknown length", "Give --duration")
        duration_s = math.ceil(route.finishing_s(home_w))
    config = FlightConfig(
        actor,
        vehicle,
        scenario,
        timing,
        duration_s,
        tuned.rules(fallback=not no_fallback),
        tuned.gains,
        injections,
        route=route,
        label=loaded.label if loaded else "the PID alone",
        setpoints=stream,
        excite=excite,
    )
    if options:
        options.check(config)
    elif is_simulated:
        config.check_simulator()
    else:
        config.check_figure()
    if not (options or is_simulated):
        require_suitable(
            actor.contract if actor else None, config.airframe, adapts=bool(actor and actor.backend.recurrent)
        )
    announcer = announcer or Announcer()
    announcer.begin(config, options, lockstep)
    if not (options or is_simulated or config.contract.action.per_rotor) and needs_rotors(
        config.contract, config.airframe
    ):
        announcer.warn(ROTORS_ONLY)
    for words in config.cautions() if is_simulated else ():
        announcer.warn(words)
    if actor and not lockstep and actor.worst_ns > timing.cutoff_ns:
        announcer.warn(
            f"The actor takes up to {actor.worst_ns / MILLISECOND:.2f} ms here and its cut-off is "
            f"{timing.cutoff_ns / MILLISECOND:.2f} ms, so the PID will fly. Lower the rate, or try `flightrt quantize`."
        )

    def window(ring: Ring) -> AbstractContextManager[None]:
        from flightrt.viewer.live import viewer

        return viewer(config, ring, is_simulated)

    return run_flight(
        config,
        other_end,
        lockstep=lockstep,
        log=None if log is None else Path(log),
        announcer=announcer,
        view=window if view else None,
        signals=signals,
        stop=stop,
        prioritize=realtime,
    )


fly = python_spelling()(run)


def _target_w() -> Vec3:
    from flightrt.sim_bridge.scenario import TARGET_W

    return TARGET_W


def _scenario(*options: Any) -> Scenario:
    from flightrt.sim_bridge.scenario import choose_scenario

    return choose_scenario(*options)


def _checked(link: object) -> Link:
    name = type(link).__name__
    if isinstance(link, type) or not isinstance(link, Link):
        raise InputError(f"The link is a {name}, and no Link", "Give an object that has read() and send(command)")
    if not isinstance(link, Authority) and (hasattr(link, "take") or hasattr(link, "give_back")):
        raise InputError(f"{name} has only one of take() and give_back(keep_flying)", "Give it both, or neither")
    return link


def _refuse_any(owner: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} belongs to {owner}", "Leave it out")
