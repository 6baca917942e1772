import math
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flightrt.cli.options import Json


def render(
    log: Annotated[Path, Argument(metavar="LOG.mcap", help="A log from `flightrt run --log`.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.gif|FILE.mp4", help="The file to write.")],
    start: Annotated[float, Option("--from", metavar="S", help="Start this far into the flight.")] = 0,
    end: Annotated[float | None, Option("--to", metavar="S", help="End there.  [default: with the flight]")] = None,
    speed: Annotated[float, Option(metavar="TIMES", help="Play faster, or under 1 slower.")] = 1,
    width: Annotated[int | None, Option(metavar="PIXELS", help="[default: 640 for a GIF, 1280 for a video]")] = None,
    json: Json = False,
) -> None:
    """Draw a logged flight as a GIF or a video."""
    from rich.console import Console
    from rich.progress import Progress

    from flightrt.cli.output import print_json, print_rows, print_verdict
    from flightrt.workflows import render as rendering

    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Drawing", total=None)
        film = rendering.render(
            log,
            output,
            start,
            math.inf if end is None else end,
            speed,
            width,
            lambda done, total: bar.update(task, completed=done, total=total),
        )
    if json:
        print_json(film)
        return
    print_verdict(
        f"Wrote {film.path}: {film.frames / film.frames_per_s:.1f} s, {film.width} x {film.height}, "
        f"{film.size_bytes / 1000:,.0f} kB",
        "green",
    )
    if film.losses:
        print_rows(("Log", loss) for loss in film.losses)
