"""An evaluation in the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Column, Table

from flightrt.cli.output import console, print_rows, printable
from flightrt.evaluation import tables
from flightrt.evaluation.results import Evaluation

_MAX_TESTS = 30


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    errors = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=errors, transient=True, refresh_per_second=2, disable=not errors.is_terminal
    ) as bar:
        task = bar.add_task("Episodes", total=None)
        yield lambda flown, planned: bar.update(task, completed=flown, total=planned)


def print_findings(findings: Evaluation) -> None:
    print_rows(tables.circumstances(findings))
    for part in tables.results(findings):
        _print_table(part)
    for part in tables.episode_tests(findings):
        if len(part.rows) > _MAX_TESTS:
            console.print(f"\n{part.title}: {len(part.rows):,} tests, which --json and --report give in full")
        else:
            _print_table(part)
    for part in (*tables.recipes(findings), *tables.recipe_tests(findings), *tables.sweeps(findings)):
        _print_table(part)
    console.print("", *tables.notes(findings), sep="\n", style="dim")


def _print_table(part: tables.Table) -> None:
    """Where it is too wide, names and headings wrap, and figures never do."""
    by_column = list(zip(part.headings, *part.rows, strict=True))
    is_tight = sum(max(map(len, column)) + 2 for column in by_column) > console.width
    columns = [
        Column(heading, justify="left" if index < part.labels else "right", overflow="fold")
        if index < part.labels or not is_tight
        else Column(heading, justify="right", overflow="fold", width=max(map(len, [*cells, *heading.split()])))
        for index, (heading, *cells) in enumerate(by_column)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in part.rows:
        table.add_row(*map(printable, row))
    console.print(f"\n{part.title}", style="bold")
    console.print(table)
