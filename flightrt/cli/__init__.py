"""Parse, call, print. Each command imports its work when it runs, so that `--help` stays quick."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from flightrt.cli import (
    compile,
    evaluate,
    export,
    hil,
    inspect,
    profile,
    quantize,
    render,
    replay,
    report,
    run,
    sim,
    stand_in,
    train,
    tune,
)
from flightrt.errors import InputError
from flightrt.version import __version__

app = typer.Typer(
    help="Fly trained multirotor actors in a fixed-rate loop, on compiled code, with a PID on hot standby.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for _command in (
    run.run,
    profile.profile,
    export.export,
    inspect.inspect,
    quantize.quantize,
    compile.compile,
    hil.hil,
    train.train,
    tune.tune,
    evaluate.evaluate,
    report.report,
    replay.replay,
    render.render,
    stand_in.stand_in,
    sim.sim,
):
    app.command()(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"flightrt {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # numpy's thread pool has no work here, and spins on every core while it starts.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A service may start us with a standard stream closed, and its number would then go to a link or a child.
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: PTH123, SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the locale cannot spell must not end the command
        sys.stdout.reconfigure(errors="backslashreplace")
    # Loading the libraries makes many objects and no garbage, and at the end there is no point in looking for any.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="flightrt", standalone_mode=False))
    except InputError as error:
        _refuse(f"{error.cause}.", f"{error.remedy}.")
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "flightrt")
        _refuse(error.format_message(), f"See `{command} --help`.")


def _refuse(cause: str, remedy: str) -> None:
    from flightrt.cli.output import printable

    print(f"flightrt: {printable(cause)} {printable(remedy)}", file=sys.stderr)
    sys.exit(2)
