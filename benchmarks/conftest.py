"""Tables of figures, printed when the run ends. A benchmark records its row before it checks its target."""

import os
from collections import defaultdict

import pytest
from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.goals import Goals

collect_ignore = ["test_soak.py"]  # it takes half an hour, so it runs only when named

MISSED = "GOALS THAT ARE MISSED"
_TABLES = defaultdict(list)


def pytest_configure():
    os.environ["FLIGHTRT_CACHE_DIR"] = ""


@pytest.fixture
def record(record_property):
    """`record(title, row)` adds a row, which maps headings to values, to the table of that title."""

    def add_row(title, row):
        cells = {str(heading): f"{cell:.2f}" if isinstance(cell, float) else str(cell) for heading, cell in row.items()}
        record_property(title, cells)

    return add_row


@pytest.fixture
def goal(request, record):
    goals = Goals()
    yield goals
    for row in goals.missed:
        record(MISSED, {"benchmark": request.node.nodeid.removeprefix("benchmarks/")} | row)


def pytest_runtest_logreport(report):
    """The rows travel in each test's last report, since it may have run in another process."""
    if report.when == "teardown":
        for title, row in report.user_properties:
            _TABLES[title].append(row)


@pytest.fixture(params=[False, True], ids=["back_to_back", "paced"])
def paced(request):
    return request.param


def pytest_terminal_summary(terminalreporter):
    console = Console(width=240, color_system=None, markup=False)
    for title, rows in sorted(_TABLES.items(), key=lambda table: table[0] == MISSED):
        table = Table(*rows[0], box=box.MARKDOWN)
        for row in rows:
            table.add_row(*row.values())
        with console.capture() as captured:
            console.print(table)
        terminalreporter.write(f"\n{title}\n{captured.get()}")
