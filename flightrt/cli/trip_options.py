"""The options that send a flight somewhere."""

from typing import Annotated

from typer import Option

Goto = Annotated[
    str | None,
    Option(
        metavar="X,Y,Z",
        help="Fly there, in metres. Simulator: Z is above the ground. MAVLink: east, north and up from where "
        "flightrt takes over.",
    ),
]
FigureEight = Annotated[bool, Option("--figure-eight", help="Fly a level figure-eight along X, around the target.")]
Size = Annotated[float | None, Option(metavar="METRES", help="The figure's length, end to end.  [default: 2]")]
Period = Annotated[float | None, Option(metavar="S", help="The time of one lap of the figure.  [default: 8]")]
