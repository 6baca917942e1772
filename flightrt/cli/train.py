import shlex
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Exit, Option

from flightrt.cli.options import Json
from flightrt.errors import InputError
from flightrt.packages import require_extra

if TYPE_CHECKING:
    from flightrt.policies.contract import Contract
    from flightrt.policies.provenance import Point
    from flightrt.training.config import TrainConfig
    from flightrt.training.envs.own_reward import RewardFile
    from flightrt.training.job import Job, Trained
    from flightrt.training.parent import Parent
    from flightrt.vehicle import airframe as airframes

AlgoName = Literal["sac", "td3", "tad3", "ddpg"]
ActionName = Literal["thrust_rates", "rotors"]
_ALGO_HELP, _AIRFRAME_HELP = "The algorithm.", "crazyflie, x500 or a TOML file."
_ACTION_HELP = "thrust_rates flies over any link; rotors only in the simulator and in firmware."
Algo = Annotated[AlgoName, Option(help=_ALGO_HELP)]
Action = Annotated[ActionName, Option(help=_ACTION_HELP)]
Airframe = Annotated[str, Option(metavar="NAME|FILE", help=_AIRFRAME_HELP)]
Preset = Annotated[Literal["quick", "study"], Option(help="Our settings, or those that the study published.")]
SettingsFile = Annotated[
    Path | None, Option("--settings", metavar="FILE.toml", help="Changes to the preset, as `flightrt tune` writes.")
]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change one setting, after --settings. May be repeated."),
]
Steps = Annotated[
    int | None, Option(metavar="N", help="Environment steps, of 20 ms each or the contract's.  [default: the preset's]")
]

_MAX_SEEDS = 1000


def train(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The run's folder. An interrupted run there carries on.")
    ],
    start: Annotated[
        str | None,
        Option("--from", metavar="POLICY", help="Fine-tune this actor. It sets the defaults of the next four."),
    ] = None,
    algo: Annotated[AlgoName | None, Option(help=f"{_ALGO_HELP}  [default: sac]")] = None,
    action: Annotated[ActionName | None, Option(help=f"{_ACTION_HELP}  [default: thrust_rates]")] = None,
    airframe: Annotated[str | None, Option(metavar="NAME|FILE", help=f"{_AIRFRAME_HELP}  [default: crazyflie]")] = None,
    contract: Annotated[
        str | None,
        Option(metavar="PRESET|FILE", help="Train for this observation and action, by default on its airframe."),
    ] = None,
    reward: Annotated[
        Path | None, Option(metavar="FILE.py", help="Run this file, and train on its function `reward(state)`.")
    ] = None,
    preset: Preset = "quick",
    settings: SettingsFile = None,
    changes: Changes = None,
    steps: Steps = None,
    seed: Annotated[int, Option(metavar="N")] = 0,
    seeds: Annotated[
        int, Option(metavar="N", min=1, max=_MAX_SEEDS, help="Train this many, from --seed up, each in DIR/seed-N.")
    ] = 1,
    jobs: Annotated[
        int | None, Option(metavar="N", min=1, help="The most cores to use. One seed can use two.  [default: all]")
    ] = None,
    json: Json = False,
) -> None:
    """Train an actor, or fine-tune one, and write it as a policy that is ready to fly."""
    require_extra("Training", "train", "gymnasium")
    parent = None
    if start is not None:  # it loads the learner's kernels, which a mistake in any other command need not wait for
        from flightrt.training.parent import Parent

        parent = Parent.load(start)
    algo = algo or (parent.algo if parent else "sac")
    task, vehicle = _choose_task(action, contract, airframe, parent)
    config, _ = choose_config(algo, task, vehicle, preset, settings, changes, steps, parent)
    from joblib import cpu_count

    from flightrt.cli.output import print_json, print_rows, print_verdict
    from flightrt.training.envs.own_reward import RewardFile
    from flightrt.training.job import Job

    words = _words(config, task, {"--contract": contract, "--reward": reward}, airframe, preset, parent)
    own_reward = RewardFile.read(reward) if reward else None
    if own_reward:
        config = config.model_copy(update={"own_reward": own_reward.digest})
        _try_reward(config, own_reward)
    shared = parent.layers if parent else (), own_reward, seeds == 1 and jobs != 1 and cpu_count() > 1
    wanted = [
        Job(config, n, output / f"seed-{n}" if seeds > 1 else output, shlex.join([*words, "--seed", str(n)]), *shared)
        for n in range(seed, seed + seeds)
    ]
    runs = _train_many(wanted, jobs) if seeds > 1 else [_train_one(wanted[0])]
    flies = all(run.best.completion for run in runs)
    if json:
        print_json({"runs": runs} if seeds > 1 else runs[0])
    for run in () if json else runs:
        print_verdict(f"Wrote {run.policy} and {run.checkpoint}", "green" if run.best.completion else "red")
        resumed = [("Resumed", f"from step {run.resumed_from:,}")] if run.resumed_from else []
        before = [("Before", f"{start}: {_describe(run.before)}")] if run.before else []
        chosen = "that actor, which no checkpoint beat" if run.best == run.before else f"step {run.best.steps:,}"
        weather = (
            "validation winds" if config.wind_share == 1 else "still air, as its action has too little range for wind"
        )
        print_rows([*resumed, *before, ("Chosen", f"{chosen}: {_describe(run.best)} in {weather}")])
    if start and not json:
        flown = ["--airframe", airframe] if airframe else []
        policies = ["--policy", start, *(run.policy for run in runs)]
        print_rows([("To compare", shlex.join(["flightrt", "evaluate", "--realistic", *flown, *policies]))])
    if not (json or flies):
        print_verdict("An actor that completed no validation flight is not fit to fly. Try more --steps.", "red")
    raise Exit(0 if flies else 1)


def _choose_task(
    action: ActionName | None, contract: str | None, airframe: str | None, parent: Parent | None
) -> tuple[ActionName | Contract, str | airframes.Airframe]:
    from flightrt.policies.contract_files import find_contract

    if contract is not None and action:
        raise InputError("--contract already says what the action is", "Leave out --action")
    given = None if contract is None else find_contract(contract)
    usual = parent.airframe if parent else given.airframe if given else "crazyflie"
    return given or action or (parent.action if parent else "thrust_rates"), usual if airframe is None else airframe


def _try_reward(config: TrainConfig, reward: RewardFile) -> None:
    """So that one that fails is refused before anything is written."""
    from flightrt.cli.output import warn
    from flightrt.training.learner.reward_survey import survey_reward

    survey = survey_reward(config, reward)
    for words in survey.warnings:
        warn(words)
    if survey.is_constant:
        warn("The reward was the same in every state that was tried, so the actor may learn nothing from it.")
    for key in ("far_reward", "near_reward", "exact_reward", "height_reward", "alive_reward", "loss_penalty"):
        if key in config.model_fields_set and not any(n.encode() in reward.source for n in (key, "built_in_reward")):
            warn(f"{key} has no effect with --reward, unless the function reads state.{key} or state.built_in_reward.")
    if config.mirror and not survey.is_symmetric:
        warn("The reward tells a flight from its mirror image, so the networks use no mirrors, and learn more slowly.")


def choose_config(
    algo: Algo,
    action: ActionName | Contract,
    airframe: str | airframes.Airframe,
    preset: Preset,
    settings: Path | None,
    changes: list[str] | None,
    steps: int | None,
    parent: Parent | None = None,
) -> tuple[TrainConfig, list[str]]:
    """Also gives the keys that the user set. It loads no trainer, so that a mistake is refused at once."""
    from flightrt.config import read_toml
    from flightrt.training.config import make_config
    from flightrt.vehicle.airframe import find_airframe

    merged = read_toml(settings, "settings") if settings else {}
    merged |= dict(map(_parse_change, changes or ())) | ({} if steps is None else {"steps": steps})
    given = {str(settings): settings, "--set": changes, "--steps": steps is not None}
    source = " with ".join(name for name, value in given.items() if value)
    vehicle = find_airframe(airframe)
    inherited = parent.settings(action, vehicle) if parent else None
    return make_config(algo, action, vehicle, preset, merged, source or "The preset", inherited), list(merged)


def _parse_change(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text} gives no value", "Write it as KEY=VALUE, such as --set gamma=0.98")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError, RecursionError:
        return key.strip(), value.strip()  # a bare word, as a shell leaves it


def _words(
    config: TrainConfig,
    task: ActionName | Contract,
    files: dict[str, Any],
    airframe: str | None,
    preset: Preset,
    parent: Parent | None,
) -> list[str]:
    """A command for `config` that needs no settings file."""
    import json

    from flightrt.training.config import make_config

    words = ["flightrt", "train", "--algo", config.algo]
    options = (
        ("--action", "thrust_rates" if config.own_contract else config.action, "thrust_rates"),
        *((option, Path(file or "").name, "") for option, file in files.items()),
        ("--from", parent.policy.path.name if parent else "", ""),
        (
            "--airframe",
            Path(airframe or "").name,
            "crazyflie" if airframe and not (parent or config.own_contract) else "",
        ),
        ("--preset", preset, "quick"),
    )
    words += [word for option, value, default in options if value != default for word in (option, value)]
    inherited = parent.settings(task, config.airframe) if parent else None
    plain = dict(make_config(config.algo, task, config.airframe, preset, inherited=inherited))
    changed = (f"{key}={json.dumps(value)}" for key, value in config if value != plain[key])
    return [*words, *(word for change in changed for word in ("--set", change)), "-o", config.name]


def _describe(best: Point) -> str:
    return f"{best.completion:.0%} completed" + ("" if best.rmse_m is None else f", {best.rmse_m:.3f} m RMSE")


def _progress() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, refresh_per_second=2)


def _train_one(job: Job) -> Trained:
    from flightrt.training.job import train

    with _progress() as progress:
        task = progress.add_task("Training", total=job.config.steps)

        def show(done: int, best: Point | None) -> None:
            progress.update(task, completed=done, description=f"Best: {_describe(best)}" if best else None)

        return train(job, show)


def _train_many(wanted: list[Job], at_once: int | None) -> list[Trained]:
    from flightrt.cluster import connect
    from flightrt.training.job import train

    for job in wanted:
        job.progress()
    with connect(jobs=at_once) as cores, _progress() as progress:
        finished = progress.track(cores.map(train, wanted), len(wanted), description=f"Training {len(wanted)} seeds")
        return sorted((trained for _, trained in finished), key=lambda trained: trained.seed)
