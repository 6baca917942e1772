import shlex
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from flightrt.cli.options import Json

if TYPE_CHECKING:
    from flightrt.firmware_interface.mavlink.releases import Release
    from flightrt.sim_bridge.sitl.session import SitlSummary


def sim(
    autopilot: Annotated[Literal["px4", "ardupilot"], Option(help="Whose plant to be.")],
    port: Annotated[
        str | None, Option(metavar="DEVICE,BAUD", help="A PX4 board in HITL mode, instead of the SITL program.")
    ] = None,
    airframe: Annotated[str, Option(metavar="NAME|FILE", help="x500, crazyflie or a TOML file.")] = "x500",
    wind: Annotated[
        Literal["none", "composite"], Option(help="composite is gusty, and calm near the ground.")
    ] = "none",
    realistic: Annotated[
        bool, Option("--realistic", help="Sensors that shake, drift and lag, as those of a real vehicle do.")
    ] = False,
    indoors: Annotated[bool, Option("--indoors", help="PX4: motion capture in place of GPS.")] = False,
    seed: Annotated[int, Option(metavar="N", help="Fixes the wind and the noise.")] = 0,
    duration: Annotated[float | None, Option(metavar="S", help="Seconds to run.  [default: until Ctrl-C]")] = None,
    parameters: Annotated[
        Path | None, Option(metavar="FILE", help="Write the autopilot's parameters for this airframe here.")
    ] = None,
    tuned: Annotated[
        bool, Option("--tuned", help="With --parameters: gains for the airframe's rate loop, not the stock ones.")
    ] = False,
    release: Annotated[
        str | None, Option("--release", metavar="X.Y", help="The autopilot's.  [default: 1.18 or 4.6]")
    ] = None,
    truth: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the true pose, wind and rotors here.")] = None,
    json: Json = False,
) -> None:
    """Be the vehicle that a real autopilot flies."""
    from flightrt.cli import output
    from flightrt.errors import InputError
    from flightrt.files import write_file
    from flightrt.firmware_interface.mavlink.releases import Autopilot, find_release
    from flightrt.runtime.realtime import on_signals
    from flightrt.sim_bridge.scenario import Scenario, Wind
    from flightrt.sim_bridge.sitl.parameters import parameter_file, parameters_for
    from flightrt.sim_bridge.sitl.sensors import IDEAL, REALISTIC
    from flightrt.sim_bridge.sitl.session import Session, open_peer
    from flightrt.sim_bridge.sitl.vehicle import CALM_BELOW_M, FULL_WIND_M
    from flightrt.vehicle.airframe import find_airframe

    kind, board, errors = Autopilot(autopilot), port is not None, REALISTIC if realistic else IDEAL
    vehicle, scenario, firmware = find_airframe(airframe), Scenario(Wind(wind), seed), find_release(kind, release)
    if tuned and not parameters:
        raise InputError("--tuned chooses the gains that --parameters writes", "Add --parameters FILE")
    with closing(open_peer(kind, port, seed, indoors)) as peer, ExitStack() as stack:
        session = Session(kind, peer, vehicle, scenario, duration, errors)
        if parameters:
            values = parameters_for(firmware, vehicle, errors, board=board, tuned=tuned, indoors=indoors)
            write_file(parameters, parameter_file(firmware, values, board).encode())
        if truth:
            write_file(truth, b"")
        stream = stack.enter_context(truth.open("w")) if truth else None
        with on_signals(session.stop):
            if json:
                summary = session.run(truth=stream)
            else:
                fading = f"composite wind, fading in from {CALM_BELOW_M:g} m to {FULL_WIND_M:g} m up"
                air = "still air" if scenario.wind is Wind.NONE else fading
                output.print_rows(
                    [
                        ("Vehicle", f"{vehicle.label} in MuJoCo, {air}, seed {seed}"),
                        ("Sensors", ("realistic" if realistic else "nearly ideal") + ", motion capture" * indoors),
                        ("Plant", f"on {peer.place}, {1e9 / peer.step_ns:g} steps a second, in real time"),
                    ]
                )
                print(_directions(firmware, airframe, board, parameters), flush=True)
                summary = session.run(_print_boot, stream)
    if json:
        output.print_json(summary, autopilot=autopilot, airframe=vehicle.name, wind=wind, seed=seed)
    else:
        _print_summary(summary)
    raise Exit(0 if summary.boots else 1)


def _directions(release: Release, airframe: str, board: bool, parameters: Path | None) -> str:
    """As plain lines, since a command that is wrapped to the terminal cannot be pasted."""
    from flightrt.cli.output import printable
    from flightrt.sim_bridge.sitl.parameters import LINKS, shell_line

    file = printable(shlex.quote(str(parameters.resolve()))) if parameters else "FILE"
    if board:
        lines = [f"The board needs airframe 1001 (SYS_HITL=1), and the lines of {file} in its MAVLink console."]
    else:
        lines = ["Start the autopilot in an empty folder:", f"  {shell_line(release, file)}"]
        flight = (
            "flightrt",
            "run",
            "--link",
            LINKS[release.autopilot],
            "--airframe",
            airframe,
            "--arm",
            "--set-parameters",
        )
        lines += ["Then fly it:", f"  {printable(shlex.join(flight))}"]
    if not parameters:
        lines.append("`flightrt sim --parameters FILE` writes FILE. See docs/sitl.md.")
    return "\n".join(["", *lines, ""])


def _print_boot(boots: int) -> None:
    print("The autopilot is here." if boots == 1 else "The autopilot restarted: back on the ground.", flush=True)


def _print_summary(summary: SitlSummary) -> None:
    from flightrt.cli.output import console, print_rows, print_verdict

    console.print()
    if not summary.boots:
        print_verdict("No autopilot answered", "red")
        return
    print_verdict(f"Simulated {summary.simulated_s:.1f} s", "green")
    pace = f"{summary.lost_s:.2f} s lost to stalls, longest gap {summary.longest_gap_ms:.1f} ms"
    print_rows(
        [
            ("Vehicle", f"up to {summary.highest_m:.1f} m high and {summary.max_tilt_deg:.0f} degrees of tilt"),
            ("Pace", f"{pace}, {summary.cpu_share:.0%} of a core"),
        ]
    )
