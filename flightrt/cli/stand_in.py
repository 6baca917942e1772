import math
import shlex
import sys
from contextlib import ExitStack, closing
from typing import Annotated, Literal

from typer import Option

from flightrt.cli.options import Json


def stand_in(
    autopilot: Annotated[Literal["px4", "ardupilot"], Option(help="Whose ways to follow.")],
    link: Annotated[
        str, Option("--link", metavar="LINK", help="As `flightrt run` will open it, on loopback; or pty,BAUD.")
    ] = "udpin:127.0.0.1:14540",
    airframe: Annotated[str, Option(metavar="NAME|FILE", help="x500, crazyflie or a TOML file.")] = "x500",
    wind: Annotated[
        Literal["none", "composite"], Option(help="composite is gusty, and calm near the ground.")
    ] = "none",
    seed: Annotated[int, Option(metavar="N", help="Fixes the wind, the noise and the link's troubles.")] = 0,
    trouble: Annotated[
        float, Option(metavar="SHARE", min=0, max=1, help="Lose this share of packets; repeat, delay and soil as many.")
    ] = 0,
    release: Annotated[
        str | None, Option("--release", metavar="X.Y[.Z]", help="Which to imitate.  [default: 1.18 or 4.6]")
    ] = None,
    indoors: Annotated[bool, Option("--indoors", help="PX4: a local position only, as from motion capture.")] = False,
    switch: Annotated[
        int | None,
        Option(metavar="CHANNEL", min=5, max=18, help="Start in the air, and move this radio switch every 8 s."),
    ] = None,
    duration: Annotated[
        float | None, Option(metavar="S", min=0, help="Seconds to run.  [default: until Ctrl-C]")
    ] = None,
    json: Json = False,
) -> None:
    """Stand in for an autopilot and its vehicle, to rehearse with no hardware."""
    from flightrt.cli.output import print_json, print_rows
    from flightrt.errors import InputError
    from flightrt.firmware_interface.mavlink.releases import Version
    from flightrt.runtime.realtime import PLANT_PRIORITY, on_signals, raise_priority
    from flightrt.sim_bridge.scenario import Scenario, Wind
    from flightrt.sim_bridge.standin.px4 import Px4
    from flightrt.sim_bridge.standin.rehearsal import STAND_INS, Rehearsal
    from flightrt.sim_bridge.standin.vehicle import StandInVehicle
    from flightrt.sim_bridge.standin.wires import Troubled, Troubles, open_wire
    from flightrt.vehicle.airframe import find_airframe

    def tell(words: str) -> None:
        print(words, file=sys.stderr if json else sys.stdout, flush=True)

    if indoors and autopilot != "px4":
        raise InputError("Only PX4 flies with a local position alone", "Leave out --indoors, or give --autopilot px4")
    version = Version.parse(release) if release else None
    body = StandInVehicle(find_airframe(airframe), Scenario(Wind(wind), seed))
    with closing(Troubled(open_wire(link), Troubles(trouble, trouble, trouble, trouble), seed)) as wire:
        imitation = (
            Px4(body, wire, None, version, indoors) if indoors else STAND_INS[autopilot](body, wire, None, version)
        )
        if switch:  # no parameter can be set in the air
            imitation.meet_requirements()
        rehearsal = Rehearsal(imitation, switch)
        with on_signals(rehearsal.stop), ExitStack() as undo:
            raise_priority(undo, PLANT_PRIORITY)  # or on a busy computer its states go stale, and flights fail
            role = ["--engage-on", str(switch)] if switch else ["--arm", "--set-parameters"]
            options = shlex.join(["--link", wire.link, "--airframe", airframe, *role])
            tell(f"A stand-in, not a real autopilot. Fly it with:\n  flightrt run {options}")
            result = rehearsal.run(math.inf if duration is None else duration, tell)
    if json:
        print_json(result)
        return
    print_rows(
        [
            (
                "Vehicle",
                f"up to {result.max_tilt_deg:.0f} deg of tilt; hardest landing {result.hardest_landing_m_s:.1f} m/s",
            ),
            ("Setpoints", f"{result.setpoints:,}, of which {result.bad_setpoints:,} were not finite or out of range"),
        ]
    )
