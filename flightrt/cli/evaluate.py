import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from flightrt.cli.options import AirframeName, ClusterAddress, ContractName, Jobs, Json, Realistic

if TYPE_CHECKING:
    from flightrt.evaluation.results import Evaluation

_MAX_TESTS = 30
_USUAL = ["sac.onnx", "pid", "pid-sharp", "pid-soft"]
_POLICY = (
    "One or more ONNX files, bundled actors, pid (the fallback), pid-sharp (the same, tuned to score) or pid-soft "
    f"(a plain PID).  [default: {' '.join(_USUAL)}]"
)


def evaluate(
    more: Annotated[list[str] | None, Argument(metavar="[POLICY]...", hidden=True)] = None,
    policy: Annotated[list[str] | None, Option(metavar="FILE|pid ...", help=_POLICY)] = None,
    wind: Annotated[
        Literal["none", "composite"] | None,
        Option(help="Fly only in this.  [default: still air, wind, and wind on the degraded variant]"),
    ] = None,
    degraded: Annotated[
        bool, Option("--degraded", help="Fly only with noise, slow rotors and 5% more mass, by default in wind.")
    ] = False,
    realistic: Realistic = False,
    episodes: Annotated[int, Option(metavar="N", help="Of 20 s, for each policy in each condition.")] = 100,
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
    candidates = load_pilots(_as_typed([*(policy or []), *(more or [])]) or _USUAL, contract)
    conditions = workflow.choose_conditions(wind, degraded, realistic)
    request = workflow.EvaluationRequest(
        candidates, shared_airframe(candidates, airframe), conditions, seeds, sweep_seeds
    )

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


def _as_typed(names: list[str]) -> list[str]:
    """The parser gives the first name after each --policy apart from the rest, and so loses their order."""
    places = {word.removeprefix("--policy="): index for index, word in enumerate(sys.argv)}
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
