"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
Rate = Annotated[float, Option(metavar="HZ", help="The control rate.")]
ContractName = Annotated[
    str | None,
    Option(
        "--contract", metavar="PRESET|FILE", help="What the actor's inputs and outputs mean, if its file does not say."
    ),
]
AirframeName = Annotated[
    str | None,
    Option(
        "--airframe",
        metavar="NAME|FILE",
        help="A built-in one, such as x500, or a TOML file.  [default: the contract's]",
    ),
]
LawFile = Annotated[Path | None, Option("--law", metavar="FILE.toml", help="Your own PID gains and envelopes.")]
Realistic = Annotated[
    bool,
    Option(
        "--realistic",
        help="Simulator: a real vehicle's imbalance, delay and noise, drawn from the seed, in wind of half strength.",
    ),
]
PolicyFile = Annotated[str, Argument(metavar="FILE.onnx", help="An ONNX file, or a bundled actor's name.")]
OutputFile = Annotated[Path, Option("--output", "-o", metavar="OUT.onnx", help="The file to write.")]


ClusterAddress = Annotated[
    str | None,
    Option(
        "--cluster",
        metavar="ADDRESS",
        help="A running cluster: dask://HOST:PORT, ray://HOST:PORT, or ray://auto on a Ray node.  "
        "[default: this machine's cores]",
    ),
]
Jobs = Annotated[int | None, Option("--jobs", "-j", metavar="N", help="Run at most N at once.  [default: one a core]")]


TrajectoryName = Annotated[
    str | None,
    Option(metavar="FILE.csv|NAME", help="Timed points or waypoints, or a named curve such as pentagram."),
]
Speed = Annotated[
    float | None, Option(metavar="FACTOR", help="Fly a trajectory this many times as fast.  [default: 1]")
]
FigureEight = Annotated[bool, Option("--figure-eight", help="Fly a level figure-eight along X, around the target.")]
Size = Annotated[float | None, Option(metavar="METRES", help="The figure's length, end to end.  [default: 2]")]
Period = Annotated[float | None, Option(metavar="S", help="The time of one lap of the figure.  [default: 8]")]
