from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from flightrt.cli.options import AirframeName, ContractName, FigureEight, Goto, Json, Period, Rate, Size
from flightrt.errors import InputError

if TYPE_CHECKING:
    from flightrt.flight.flight import FlightConfig


def run(
    policy: Annotated[
        str, Option(metavar="FILE|pid", help="An ONNX file, a bundled actor's name, or pid.")
    ] = "sac.onnx",
    rate: Rate = 500,
    link: Annotated[
        str,
        Option("--link", metavar="LINK", help="sim, udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or DEVICE,BAUD."),
    ] = "sim",
    airframe: AirframeName = None,
    contract: ContractName = None,
    duration: Annotated[float, Option(metavar="S", help="Seconds to fly.")] = 20,
    goto: Goto = None,
    figure_eight: FigureEight = False,
    size: Size = None,
    period: Period = None,
    backend: Annotated[str, Option(metavar="native|onnxruntime|cuda", help="What evaluates the network.")] = "native",
    inject: Annotated[
        list[str] | None,
        Option(metavar="KIND@S", help="Make the actor stall, hang, crash or give nan. May be repeated."),
    ] = None,
    log: Annotated[Path | None, Option(metavar="FILE.mcap", help="Record every tick. Always on over MAVLink.")] = None,
    view: Annotated[bool, Option("--view", help="Show the flight in MuJoCo's viewer.")] = False,
    json: Json = False,
    wind: Annotated[
        Literal["none", "composite"] | None, Option(help="Simulator: composite is gusty.  [default: none]")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Simulator: fixes spawn, wind and noise.  [default: 0]")
    ] = None,
    spawn: Annotated[
        float | None, Option(metavar="METRES", help="Simulator: start up to this far off along x and y.  [default: 1]")
    ] = None,
    degraded: Annotated[bool, Option("--degraded", help="Simulator: add noise, slow rotors and 5% of mass.")] = False,
    lockstep: Annotated[bool, Option("--lockstep", help="Simulator: a virtual clock, deterministic and fast.")] = False,
    no_fallback: Annotated[
        bool, Option("--no-fallback", help="Simulator: a fault of the actor ends the flight.")
    ] = False,
    engage: Annotated[bool, Option("--engage", help="MAVLink: take over a flying vehicle, then hand it back.")] = False,
    arm: Annotated[bool, Option("--arm", help="MAVLink: arm, take off, fly and land.")] = False,
    height: Annotated[
        float | None, Option(metavar="METRES", help="With --arm: take off to this.  [default: 3]")
    ] = None,
    set_parameters: Annotated[
        bool, Option("--set-parameters", help="MAVLink: set the parameters that pre-flight asks for.")
    ] = False,
    signing_key: Annotated[
        Path | None, Option(metavar="FILE", help="MAVLink: holds the key or its passphrase.")
    ] = None,
    system: Annotated[
        int | None, Option(metavar="ID", min=1, max=255, help="MAVLink: which vehicle, of several.")
    ] = None,
    confirm_inject: Annotated[
        bool, Option("--confirm-inject", help="MAVLink: allow --inject beyond loopback.")
    ] = False,
) -> None:
    """Fly a policy in the simulator, or through PX4 or ArduPilot."""
    from flightrt.cli import flight_report, output, status_line
    from flightrt.control.route_config import RouteConfig
    from flightrt.control.supervisor import Rules
    from flightrt.control.timing import Timing
    from flightrt.firmware_interface.mavlink.signing import read_key
    from flightrt.firmware_interface.transport import Address
    from flightrt.flight.flight import FlightConfig
    from flightrt.flight.offboard_options import OffboardOptions, Role
    from flightrt.flight.run import fly
    from flightrt.policies.policy import PID, load_policy, pid_contract
    from flightrt.runtime.actor import Actor
    from flightrt.runtime.injection import Injection
    from flightrt.sim_bridge.scenario import DEGRADED, ModelMismatch, Scenario, Wind
    from flightrt.vehicle.airframe import find_airframe
    from flightrt.viewer.live import require_display, viewer

    if view:
        require_display()
    timing, route, options = Timing(rate), RouteConfig.parse(goto, figure_eight, size, period), None
    if link == "sim":
        _refuse_any(
            "an autopilot's --link",
            engage=engage,
            arm=arm,
            height=height,
            set_parameters=set_parameters,
            signing_key=signing_key,
            system=system,
        )
    else:
        address = Address.parse(link)
        _refuse_any(
            "the simulator",
            wind=wind,
            seed=seed,
            spawn=spawn,
            degraded=degraded,
            lockstep=lockstep,
            no_fallback=no_fallback,
        )
        if not arm:
            _refuse_any("--arm", height=height)
        role = Role.choose(engage, arm, has_airframe=airframe is not None)
        key = read_key(signing_key) if signing_key else None
        options = OffboardOptions(
            address, role, 3.0 if height is None else height, set_parameters, key, system, confirm_inject
        )

    loaded = None if policy == PID else load_policy(policy, contract)
    actor = Actor.load(loaded, backend) if loaded else None
    scenario = Scenario(
        Wind(wind or "none"), seed or 0, 1.0 if spawn is None else spawn, DEGRADED if degraded else ModelMismatch()
    )
    config = FlightConfig(
        actor,
        find_airframe(airframe) if airframe is not None else (actor.contract if actor else pid_contract()).airframe,
        scenario,
        timing,
        duration,
        Rules(fallback=not no_fallback),
        injections=tuple(map(Injection.parse, inject or ())),
        route=route,
    )
    if options:
        options.check(config)
    else:
        config.check_simulator()
    label = loaded.label if loaded else "the PID alone"
    if not json:
        flight_report.print_config(label, config, lockstep, options)
    if not lockstep:
        _warn_if_slow(config)

    watched = sys.stderr.isatty()
    announcer = None if json else flight_report.TerminalAnnouncer()
    summary = fly(
        config,
        lockstep=lockstep,
        options=options,
        log=log,
        watcher=status_line.watch if watched else None,
        announcer=announcer,
        label=label,
        view=viewer if view else None,
    )
    if watched:
        status_line.erase()
    if json:
        simulated = {} if options else {"wind": scenario.wind.value, "seed": scenario.seed}
        output.print_json(summary, policy=label, airframe=config.airframe.name, rate_hz=rate, **simulated)
    else:
        flight_report.print_summary(summary, config)
    raise Exit(1 if summary.failure else 0)


def _refuse_any(owner: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} belongs to {owner}", "Leave it out")


def _warn_if_slow(config: FlightConfig) -> None:
    if config.actor and config.actor.worst_ns > config.timing.cutoff_ns:
        print(
            f"flightrt: The actor takes up to {config.actor.worst_ns / 1e6:.2f} ms here and its cut-off is "
            f"{config.timing.cutoff_ns / 1e6:.2f} ms, so the PID will fly. Lower --rate, or try `flightrt quantize`.",
            file=sys.stderr,
        )
