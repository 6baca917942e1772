"""Printing. Users' names and paths are never read as markup or as terminal codes."""

import json
import sys
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from flightrt.reports import page

STYLES = {"good": "green", "doubtful": "yellow", "bad": "red"}
"""For each tone of a report."""

console = Console(markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    """`text` on one line, with any control character spelt out."""
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def print_json(result: Any, **extra: Any) -> None:
    print(json.dumps(_plain(result) | _plain(extra), allow_nan=False))


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_none=True)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.name.lower() if isinstance(value, Enum) else value


def print_rows(rows: Iterable[tuple[str, str | Text]]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", min_width=10, no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in rows:
        grid.add_row(label, text if isinstance(text, Text) else printable(text))
    console.print(grid)


def print_table(cells: page.Table) -> None:
    """Where it is too wide, names and headings wrap, and figures never do."""
    if not cells.rows:
        return
    by_column = list(zip(cells.headings, *cells.rows, strict=True))
    is_tight = sum(max(map(len, column)) + 2 for column in by_column) > console.width
    columns = [
        Column(heading, justify="left" if index < cells.labels else "right", overflow="fold")
        if index < cells.labels or not is_tight
        else Column(heading, justify="right", overflow="fold", width=max(map(len, [*column, *heading.split()])))
        for index, (heading, *column) in enumerate(by_column)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, row in enumerate(cells.rows):
        *first, last = map(printable, row)
        table.add_row(*first, Text(last, STYLES[cells.tones[index]] if cells.tones else ""))
    console.line()
    if cells.title:
        console.print(cells.title, style="bold")
    console.print(table)


def print_verdict(text: str, style: str) -> None:
    console.print(printable(text), style=f"bold {style}")


def micros(value_us: float) -> str:
    return f"{value_us:.2f}" if value_us < 1 else f"{value_us:.1f}" if value_us < 100 else f"{value_us:,.0f}"


def describe_realtime(features: dict[str, bool]) -> str:
    held, lacking = ([name for name, got in features.items() if got is wanted] for wanted in (True, False))
    without = f"without {', '.join(lacking)} (docs/safety.md says how to allow this)" if lacking else ""
    return "; ".join(filter(None, [", ".join(held), without]))


def warn(words: str) -> None:
    print(f"flightrt: {printable(words)}", file=sys.stderr)
