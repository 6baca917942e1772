import math
import shlex
import sys
from contextlib import closing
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
    duration: Annotated[
        float | None, Option(metavar="S", min=0, help="Seconds to run.  [default: until Ctrl-C]")
    ] = None,
    json: Json = False,
) -> None:
    """Stand in for an autopilot and its vehicle, to rehearse with no hardware."""
    from flightrt.cli.output import print_json, print_rows
    from flightrt.runtime.realtime import on_signals
    from flightrt.sim_bridge.scenario import Scenario, Wind
    from flightrt.sim_bridge.standin.rehearsal import STAND_INS, Rehearsal
    from flightrt.sim_bridge.standin.vehicle import StandInVehicle
    from flightrt.sim_bridge.standin.wires import Troubled, Troubles, open_wire
    from flightrt.vehicle.airframe import find_airframe

    def tell(words: str) -> None:
        print(words, file=sys.stderr if json else sys.stdout, flush=True)

    body = StandInVehicle(find_airframe(airframe), Scenario(Wind(wind), seed))
    with closing(Troubled(open_wire(link), Troubles(trouble, trouble, trouble, trouble), seed)) as wire:
        rehearsal = Rehearsal(STAND_INS[autopilot](body, wire))
        with on_signals(rehearsal.stop):
            options = shlex.join(["--link", wire.link, "--airframe", airframe, "--arm", "--set-parameters"])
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
