from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

from flightrt.cli.options import ClusterAddress, Jobs, Json
from flightrt.cli.train import (
    Action,
    Airframe,
    Algo,
    Changes,
    Preset,
    SettingsFile,
    Steps,
    choose_config,
)
from flightrt.errors import InputError
from flightrt.packages import require_extra

_BESIDE_RESUME = ("output", "resume", "cluster", "jobs", "json")


def tune(
    context: Context,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="DIR", help="The study's folder. An interrupted study there carries on."),
    ],
    algo: Algo = "sac",
    action: Action = "thrust_rates",
    airframe: Airframe = "crazyflie",
    preset: Preset = "quick",
    settings: SettingsFile = None,
    changes: Changes = None,
    steps: Steps = None,
    study: Annotated[
        Path | None, Option(metavar="FILE.toml", help="The size of each stage, and the settings to search.")
    ] = None,
    trials: Annotated[int | None, Option(metavar="N", help="How many the search makes.  [default: 100]")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Of the whole study, up to 999.  [default: 0]")] = None,
    resume: Annotated[bool, Option("--resume", help="Carry on with the settings that the folder has.")] = False,
    cluster: ClusterAddress = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Search for the best training settings, and benchmark them on fresh seeds.

    A setting that --settings or --set gives is held fixed.
    """
    require_extra("Tuning", "train", "gymnasium", "optuna")
    from flightrt.cli.output import print_json
    from flightrt.cluster import connect
    from flightrt.config import read_toml
    from flightrt.training.tuning.design import make_design
    from flightrt.training.tuning.record import Study, find_study, read_study

    if resume:
        _refuse_settings(context)
        wanted = read_study(output)
    else:
        config, fixed = choose_config(algo, action, airframe, preset, settings, changes, steps)
        sizes = read_toml(study, "study") if study else {}
        sizes |= {key: value for key, value in (("trials", trials), ("seed", seed)) if value is not None}
        config, design = make_design(config, fixed, sizes, str(study or "The study"))
        wanted = Study(recipe=config, design=design, airframe=airframe)
        find_study(output, wanted)

    with connect(cluster, jobs) as workers:
        from flightrt.cli.tune_report import print_summary, progress
        from flightrt.training.tuning import job

        with progress(workers) as watch:
            summary = job.tune(wanted, output, workers, watch)
    if json:
        print_json(summary)
    else:
        print_summary(summary)
    raise Exit(0 if summary.winner.figures.completion.mean else 1)


def _refuse_settings(context: Context) -> None:
    for option in context.command.params:
        source = context.get_parameter_source(str(option.name))
        if option.name not in _BESIDE_RESUME and source is not None and source.name != "DEFAULT":
            raise InputError(f"--resume takes its settings from the folder, but {option.opts[0]} is given", "Omit one")
