import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from flightrt.cli.options import AirframeName, ClusterAddress, ContractName, Jobs, Json, Realistic, Speed

if TYPE_CHECKING:
    from flightrt.evaluation.results import Evaluation

_MAX_TESTS = 30
_USUAL = ["sac.onnx", "pid", "pid-sharp", "pid-soft"]
_USUAL_ON_PATHS = ["sac.onnx", "pid"]
_POLICY = (
    "One or more ONNX files, bundled actors, pid (the fallback), pid-sharp (the same, tuned to score), pid-soft "
    f"(a plain PID) or geometric.  [default: {' '.join(_USUAL)}; on trajectories, {' '.join(_USUAL_ON_PATHS)}]"
)


def evaluate(
    more: Annotated[list[str] | None, Argument(metavar="[POLICY]...", hidden=True)] = None,
    policy: Annotated[list[str] | None, Option(metavar="FILE|pid ...", help=_POLICY)] = None,
    trajectory: Annotated[
        list[str] | None,
        Option(
            metavar="FILE.csv|NAME ...", help="Track these in place of a hover: files, or curves such as pentagram."
        ),
    ] = None,
    speed: Speed = None,
    baseline: Annotated[
        bool, Option("--baseline/--no-baseline", help="On trajectories, fly the geometric controller too.")
    ] = True,
    wind: Annotated[
        Literal["none", "composite"] | None,
        Option(
            help="Fly only in this.  [default: still air, wind, and wind when degraded; on trajectories, still air]"
        ),
    ] = None,
    degraded: Annotated[
        bool, Option("--degraded", help="Fly only with noise, slow rotors and 5% more mass, by default in wind.")
    ] = False,
    realistic: Realistic = False,
    episodes: Annotated[int, Option(metavar="N", help="For each policy in each condition. A hover lasts 20 s.")] = 100,
    seed: Annotated[int, Option(metavar="N", help="The first episode's seed. The others follow it.")] = 0,
    airframe: AirframeName = None,
    contract: ContractName = None,
    sweep: Annotated[
        bool | None, Option("--sweep/--no-sweep", help="Add delay and mass until it breaks.  [default: with --report]")
    ] = None,
    sweep_episodes: Annotated[
        int | None, Option(metavar="N", help="For each point of a sweep.  [default: --episodes, but at most 20]")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page with plots.")] = None,
    cluster: ClusterAddress = None,
    jobs: Jobs = None,
    json: Json = False,
) -> None:
    """Compare policies and PIDs on shared simulated episodes, with the fallback off."""
    from flightrt.cli.output import print_json, print_rows, warn
    from flightrt.cluster import connect
    from flightrt.evaluation.geometric import GEOMETRIC
    from flightrt.evaluation.pilots import load_pilots, shared_airframe
    from flightrt.reports.evaluation import evaluation_page
    from flightrt.reports.page import check_destination, write_page
    from flightrt.workflows import evaluate as workflow

    seeds, sweep_seeds = workflow.choose_seeds(seed, episodes), range(0)
    if sweep or (sweep is None and (report or sweep_episodes is not None)):
        count = min(episodes, workflow.SWEEP_EPISODES) if sweep_episodes is None else sweep_episodes
        sweep_seeds = workflow.choose_seeds(seed, count, "--sweep-episodes")
    if report:
        check_destination(report)
    more_paths = [name for name in more or [] if trajectory and _follows_trajectory(name)]
    paths = _as_typed([*(trajectory or []), *more_paths])
    names = _as_typed([*(policy or []), *(name for name in more or [] if name not in more_paths)])
    names = names or (_USUAL_ON_PATHS if paths else _USUAL)
    candidates = load_pilots(names + [GEOMETRIC] * bool(paths and baseline and GEOMETRIC not in names), contract)
    vehicle = shared_airframe(candidates, airframe)
    conditions = workflow.choose_conditions(wind, degraded, realistic, paths)
    courses = workflow.load_courses(paths, vehicle, speed, max(seeds, sweep_seeds, key=len))
    request = workflow.EvaluationRequest(candidates, vehicle, conditions, seeds, sweep_seeds, courses)

    for words in request.cautions():
        warn(words)
    with connect(cluster, jobs) as workers, _progress_bar() as show:
        evaluation = workflow.run_evaluation(request, workers, show)
    if json:
        print_json(evaluation)
    else:
        _print_evaluation(evaluation)
    if report:  # last, so that a disk that is full does not cost the results
        write_page(report, evaluation_page(evaluation, request.main_condition, workflow.fly_trajectories(request)))
        if not json:
            print_rows([("Report", str(report))])


def _follows_trajectory(name: str) -> bool:
    """The parser gives the further names after --policy and after --trajectory in one list."""
    before = takewhile(lambda word: word != name, sys.argv[1:])
    options = [word.partition("=")[0] for word in before if word.startswith(("--policy", "--trajectory"))]
    return options[-1:] == ["--trajectory"]


def _as_typed(names: list[str]) -> list[str]:
    """The parser gives the first name after each option apart from the rest, and so loses their order."""
    places = {
        word.removeprefix("--policy=").removeprefix("--trajectory="): index for index, word in enumerate(sys.argv)
    }
    return sorted(names, key=lambda name: places.get(name, 0))


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    errors = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=errors, transient=True, refresh_per_second=2, disable=not errors.is_terminal
    ) as bar:
        task = bar.add_task("Episodes", total=None)
        yield lambda flown, total: bar.update(task, completed=flown, total=total)


def _print_evaluation(evaluation: Evaluation) -> None:
    from flightrt.cli.output import console, print_rows, print_table
    from flightrt.reports import evaluation_tables as tables

    print_rows(tables.circumstances(evaluation))
    for part in tables.results(evaluation):
        print_table(part)
    for part in tables.episode_tests(evaluation):
        if len(part.rows) > _MAX_TESTS:
            console.print(f"\n{part.title}: {len(part.rows):,} tests, which --json and --report give in full")
        else:
            print_table(part)
    for part in (*tables.recipes(evaluation), *tables.recipe_tests(evaluation), *tables.sweeps(evaluation)):
        print_table(part)
    console.print("", *tables.notes(evaluation), sep="\n", style="dim")
