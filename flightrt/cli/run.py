from pathlib import Path
from typing import Annotated, Literal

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
)


def run(
    policy: Annotated[
        str | None,
        Option(
            metavar="FILE|pid",
            help="An ONNX file, a bundled actor's name, or pid.  [default: sac.onnx; pid with --excite]",
        ),
    ] = None,
    rate: Rate = 500,
    link: Annotated[
        str,
        Option("--link", metavar="LINK", help="sim, udpin:HOST:PORT, udpout:HOST:PORT, tcp:HOST:PORT or DEVICE,BAUD."),
    ] = "sim",
    airframe: AirframeName = None,
    contract: ContractName = None,
    law: LawFile = None,
    duration: Annotated[
        float | None,
        Option(
            metavar="S",
            help="Seconds to fly, or inf.  "
            "[default: 20, or a trajectory's own; 24 with --excite; inf with --engage-on]",
        ),
    ] = None,
    goto: Annotated[
        list[str] | None,
        Option(
            metavar="X,Y,Z[,YAW]",
            help="Fly there, in metres and radians. Repeat it for waypoints. Simulator: Z is above the ground. "
            "MAVLink: east, north and up from where flightrt takes over.",
        ),
    ] = None,
    figure_eight: FigureEight = False,
    circle: Annotated[bool, Option("--circle", help="Fly a level circle around the target.")] = False,
    size: Size = None,
    period: Period = None,
    trajectory: Annotated[
        str | None,
        Option(metavar="FILE.csv|NAME", help="Fly timed points or waypoints, or a named curve such as pentagram."),
    ] = None,
    speed: Annotated[
        float | None, Option(metavar="FACTOR", help="Fly a trajectory this many times as fast.  [default: 1]")
    ] = None,
    setpoints: Annotated[
        str | None,
        Option(metavar="udp:PORT|rc", help="Follow MAVLink position targets that come to this port, or the sticks."),
    ] = None,
    radius: Annotated[
        float | None,
        Option(metavar="METRES", help="Keep set-points this near the start.  [default: 10; indoors 1.5]"),
    ] = None,
    floor: Annotated[
        float | None,
        Option(metavar="METRES", help="Keep set-points this high.  [default: 0.5; MAVLink 1.5; indoors 0.7]"),
    ] = None,
    excite: Annotated[
        bool, Option("--excite", help="Shake the vehicle gently in a hover, for `flightrt identify`.")
    ] = False,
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
    realistic: Realistic = False,
    lockstep: Annotated[bool, Option("--lockstep", help="Simulator: a virtual clock, deterministic and fast.")] = False,
    no_fallback: Annotated[
        bool, Option("--no-fallback", help="Simulator: a fault of the actor ends the flight.")
    ] = False,
    engage: Annotated[bool, Option("--engage", help="MAVLink: take over a flying vehicle, then hand it back.")] = False,
    arm: Annotated[bool, Option("--arm", help="MAVLink: arm, take off, fly and land.")] = False,
    engage_on: Annotated[
        int | None, Option(metavar="CHANNEL", help="MAVLink: engage whenever this radio switch is moved to on.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="MAVLink: wait for the link, the checks and the vehicle.")] = False,
    indoors: Annotated[bool, Option("--indoors", help="MAVLink: heights and envelopes for a room.")] = False,
    release: Annotated[
        str | None, Option("--release", metavar="X.Y", help="MAVLink: the checked release that an unknown one follows.")
    ] = None,
    height: Annotated[
        float | None, Option(metavar="METRES", help="With --arm: take off to this.  [default: 3; indoors 1.2]")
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
    options = dict(locals())
    from flightrt.cli import flight_report
    from flightrt.workflows import run as workflow

    announcer = flight_report.TerminalAnnouncer(quiet=options.pop("json"))
    summary = workflow.run(**options, signals="stop", announcer=announcer)
    announcer.finish(summary)
    raise Exit(0 if summary.ok else 1)
