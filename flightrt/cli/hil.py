import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from flightrt.cli.options import (
    AirframeName,
    ContractName,
    FigureEight,
    Json,
    LawFile,
    Period,
    Rate,
    Realistic,
    Size,
    Speed,
    TrajectoryName,
)

if TYPE_CHECKING:
    from flightrt.flight.summary import FlightSummary
    from flightrt.workflows.hil import BoardReport


def hil(
    policy: Annotated[str, Option(metavar="FILE", help="An ONNX file, or a bundled actor's name.")] = "sac.onnx",
    target: Annotated[
        str, Option(metavar="BOARD|FILE", help="The microcontroller to build for, or to emulate.")
    ] = "crazyflie",
    port: Annotated[str | None, Option(metavar="DEVICE,BAUD", help="A real board.  [default: an emulated one]")] = None,
    write_image: Annotated[
        Path | None, Option(metavar="FILE.bin", help="Write the image to flash, and do not fly.")
    ] = None,
    rate: Rate = 500,
    airframe: AirframeName = None,
    contract: ContractName = None,
    law: LawFile = None,
    wind: Annotated[Literal["none", "composite"] | None, Option(help="composite is gusty.  [default: none]")] = None,
    realistic: Realistic = False,
    duration: Annotated[
        float | None, Option(metavar="S", help="Seconds to fly.  [default: 20, or a trajectory's own]")
    ] = None,
    goto: Annotated[
        list[str] | None,
        Option(metavar="X,Y,Z[,YAW]", help="Fly there, in metres. Z is above the ground. Repeat it for waypoints."),
    ] = None,
    figure_eight: FigureEight = False,
    size: Size = None,
    period: Period = None,
    trajectory: TrajectoryName = None,
    speed: Speed = None,
    seed: Annotated[int, Option(metavar="N", help="Fixes the spawn, the wind and a random curve.")] = 0,
    spawn: Annotated[float, Option(metavar="METRES", help="Start up to this far off along x and y.")] = 1,
    inject: Annotated[
        str | None, Option(metavar="stall|hang@S", help="Make the actor late, for 0.2 s or for good.")
    ] = None,
    json: Json = False,
) -> None:
    """Fly the simulator from the policy's C, on a board or an emulated one."""
    from flightrt.cli import flight_report, output
    from flightrt.control.law_config import read_law
    from flightrt.control.path_limits import LinkLimits
    from flightrt.control.route_options import choose_route
    from flightrt.control.timing import Timing
    from flightrt.flight.config import FlightConfig
    from flightrt.hw_profiles.board import find_board
    from flightrt.policies.policy import load_policy
    from flightrt.runtime.actor import Actor
    from flightrt.runtime.injection import Injection
    from flightrt.sim_bridge.scenario import EPISODE_S, TARGET_W, choose_scenario
    from flightrt.vehicle.airframe import find_airframe
    from flightrt.workflows import hil as workflow

    board, loaded = find_board(target), load_policy(policy, contract)
    actor = Actor.load(loaded, "native")
    vehicle = actor.contract.airframe if airframe is None else find_airframe(airframe)
    scenario = choose_scenario(wind, degraded=False, realistic=realistic, seed=seed, spawn_m=spawn)
    route = choose_route(
        vehicle,
        LinkLimits(),
        TARGET_W,
        EPISODE_S,
        seed,
        goto=goto or None,
        figure_eight=figure_eight,
        circle=False,
        size=size,
        period=period,
        trajectory=trajectory,
        speed=speed,
    )
    if write_image:
        size = workflow.write_image(loaded, board, vehicle, write_image, route.path if route else None)
        if json:
            output.print_json({"image": str(write_image), "size_bytes": size})
        else:
            output.print_verdict(
                f"Wrote {write_image} ({size / 1000:,.1f} kB), for an STM32F405 at 0x08000000", "green"
            )
        return

    injections = () if inject is None else (Injection.parse(inject),)
    if duration is None:
        duration = math.ceil(route.finishing_s(TARGET_W)) if route and route.path else EPISODE_S
    tuned = read_law(law)
    config = FlightConfig(
        actor,
        vehicle,
        scenario,
        Timing(rate),
        duration,
        tuned.rules(),
        tuned.gains,
        injections,
        route=route,
        label=loaded.label,
    )
    config.check_simulator()
    if not json:
        flight_report.print_config(config, True, None, backend="as C in")
    for words in config.cautions():
        output.warn(words)
    summary, report = workflow.fly_on_board(loaded, config, board, port)
    if json:
        output.print_json(summary, board=report)
    else:
        flight_report.print_summary(summary, config, _rows(summary, report))
    raise Exit(0 if summary.ok else 1)


def _rows(summary: FlightSummary, report: BoardReport) -> list[tuple[str, str]]:
    from flightrt.cli.output import micros

    differences = report.differences
    times = f"{micros(summary.tick_us.p50)} us a tick, {micros(report.network_us.p50)} of it the network"
    return [
        ("Board", report.name),
        ("Time", f"{times}; {micros(summary.tick_us.max)} us at worst ({report.basis})"),
        ("Deadlines", f"{summary.deadline_misses:,} of {summary.ticks + summary.skipped_ticks:,} missed"),
        (
            "Host",
            f"differs by at most {differences.action:.1g} in an action and {differences.command:.1g} in a command",
        ),
        (
            "Serial",
            f"{report.ticks_per_s:,.0f} ticks a second; {report.repeats} requests repeated, "
            f"{report.damaged_frames} answers damaged, {report.resets} resets",
        ),
    ]
