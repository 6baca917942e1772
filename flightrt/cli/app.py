"""The commands as one program, and its refusals."""

import sys
from typing import Annotated

import typer

from flightrt.cli import (
    compile,
    evaluate,
    export,
    hil,
    identify,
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
from flightrt.errors import InputError, disk_remedy, one_line
from flightrt.packages import import_failure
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
    identify.identify,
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


def run_command(arguments: list[str]) -> int:
    """Gives its exit status."""
    try:
        return app(arguments, prog_name="flightrt", standalone_mode=False) or 0
    except InputError as error:
        return refuse(f"{error.cause}.", f"{error.remedy}.")
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "flightrt")
        return refuse(error.format_message(), f"See `{command} --help`.")
    except Exception as error:
        if failure := import_failure(error):
            return refuse(f"{failure.cause}.", f"{failure.remedy}.")
        if not isinstance(error, OSError):  # such as a scratch folder on a full disk, ours or a library's
            raise
        place = f"Cannot use {error.filename}: " if error.filename else ""
        return refuse(f"{place}{error.strerror or one_line(error)}.", f"{disk_remedy(error)}.")


def refuse(cause: str, remedy: str) -> int:
    from flightrt.cli.output import printable

    print(f"flightrt: {printable(cause)} {printable(remedy)}", file=sys.stderr)
    return 2
