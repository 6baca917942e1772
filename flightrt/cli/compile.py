from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from flightrt.cli.options import ContractName, Json, LawFile, Rate, Speed, TrajectoryName
from flightrt.errors import InputError

if TYPE_CHECKING:
    from flightrt.workflows.compile import CompiledPath


def compile(
    policy: Annotated[
        str, Argument(metavar="FILE.onnx|pid", help="An ONNX file, a bundled actor's name, or pid for the PID alone.")
    ],
    target: Annotated[str, Option(metavar="BOARD|FILE", help="A built-in board, such as crazyflie, or a TOML file.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the C files.")],
    name: Annotated[str, Option("--name", metavar="NAME", help="Begins the names of files and functions.")] = "policy",
    rate: Rate = 500,
    airframe: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="A built-in one, or a TOML file.  [default: the contract's; on a crazyflie, a real Crazyflie]",
        ),
    ] = None,
    contract: ContractName = None,
    law: LawFile = None,
    trajectory: TrajectoryName = None,
    speed: Speed = None,
    json: Json = False,
) -> None:
    """Write a policy and its flight law as C99, and say whether it fits the board."""
    from flightrt.cli.output import print_json, print_rows, print_verdict, warn
    from flightrt.control.law_config import read_law
    from flightrt.control.suitability import ROTORS_ONLY, needs_rotors
    from flightrt.control.timing import Timing
    from flightrt.hw_profiles.board import find_board
    from flightrt.policies.contract import pid_contract
    from flightrt.policies.policy import PID, load_policy
    from flightrt.vehicle.airframe import find_airframe
    from flightrt.workflows.compile import compile_pid, compile_policy, default_airframe

    board, timing, tuned = find_board(target), Timing(rate), None if law is None else read_law(law)
    vehicle = None if airframe is None else find_airframe(airframe)
    if vehicle and needs_rotors(pid_contract(), vehicle):
        warn(ROTORS_ONLY)
    if policy == PID:
        if (vehicle := vehicle or default_airframe(board, None)) is None:
            raise InputError("The PID alone has no contract to name its vehicle", "Give --airframe")
        files, path = compile_pid(output, name, timing, vehicle, tuned, board, trajectory, speed)
        if json:
            about = {"files": files, "has_law": True, "airframe": vehicle.name, "policy": PID, "target": board.name}
            print_json(about | {"trajectory": path and vars(path)})
        else:
            print_rows(
                [
                    ("Policy", f"the PID alone, for {vehicle.label}"),
                    *_path_rows(path, name),
                    ("Wrote", ", ".join(files)),
                ]
            )
        return
    loaded = load_policy(policy, contract)
    compiled = compile_policy(loaded, board, output, name, timing, vehicle, tuned, trajectory, speed)
    verdict = compiled.fit
    if json:
        print_json(compiled, policy=loaded.label, target=board.name, fits=verdict.fits)
        raise Exit(0 if verdict.fits else 1)

    sizes = "estimated" if compiled.sizes_from == "estimate" else f"as built by {compiled.sizes_from} at -O2"
    limits = (limit.summary.partition(": ") for limit in (verdict.time, verdict.flash, verdict.ram) if limit)
    print_rows(
        [
            ("Policy", f"{loaded.label}, {compiled.precision}"),
            ("Board", board.description),
            *([("Airframe", compiled.airframe)] if compiled.airframe else ()),
            *_path_rows(compiled.trajectory, name),
            ("Wrote", ", ".join(compiled.files)),
            *((label, words) for label, _, words in limits),
            ("Basis", f"Sizes are {sizes}, without the stack. The time is the network's; `flightrt profile` has more."),
            *([("Note", "The airframe gives no inertia, so it is estimated.")] if compiled.inertia_estimated else ()),
            *(
                ()
                if compiled.has_law
                else [("Note", "It has no contract, so there is no flight law. Pass --contract.")]
            ),
        ]
    )
    print_verdict(*(("It fits", "green") if verdict.fits else (f"It does not fit {board.name}", "red")))
    raise Exit(0 if verdict.fits else 1)


def _path_rows(path: CompiledPath | None, name: str) -> list[tuple[str, str]]:
    if path is None:
        return []
    start = ", ".join(f"{round(metres, 2) + 0:g}" for metres in path.start)
    return [
        ("Trajectory", f"{path.name}: {path.duration_s:,.1f} s, in a table of {path.table_bytes / 1000:,.1f} kB"),
        ("Origin", f"It starts at ({start}) m from the place that the firmware gives to {name}_start_path"),
    ]
