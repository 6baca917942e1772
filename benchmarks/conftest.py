"""Tables of figures, printed when the run ends. A benchmark records its row before it checks its target."""

import os
from collections import defaultdict

import pytest
from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.goals import Goals

collect_ignore = ["test_soak.py"]  # it takes half an hour, so it runs only when named

_TABLES = defaultdict(list)
_MISSED = []


def pytest_configure():
    os.environ["FLIGHTRT_CACHE_DIR"] = ""


@pytest.fixture
def record():
    """`record(title, row)` adds a row, which maps headings to values, to the table of that title."""
    return lambda title, row: _TABLES[title].append(row)


@pytest.fixture
def goal(request):
    goals = Goals()
    yield goals
    _MISSED.extend({"benchmark": request.node.nodeid.removeprefix("benchmarks/")} | row for row in goals.missed)


@pytest.fixture(params=[False, True], ids=["back_to_back", "paced"])
def paced(request):
    return request.param


def pytest_terminal_summary(terminalreporter):
    console = Console(width=240, color_system=None, markup=False)
    for title, rows in (_TABLES | ({"GOALS THAT ARE MISSED": _MISSED} if _MISSED else {})).items():
        table = Table(*rows[0], box=box.MARKDOWN)
        for row in rows:
            table.add_row(*(f"{value:.2f}" if isinstance(value, float) else str(value) for value in row.values()))
        with console.capture() as captured:
            console.print(table)
        terminalreporter.write(f"\n{title}\n{captured.get()}")
