"""The parts of a report page. A page is one file with no scripts, and it loads nothing.

Every function takes text as text. Only what comes back as `Html` goes into a page unescaped.
"""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from flightrt.errors import InputError
from flightrt.files import write_file

_STYLE = Path(__file__).with_name("page.css")
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


class Html(str):
    """Markup."""


@dataclass(frozen=True)
class Table:
    """Cells of text, which a page and the terminal show alike."""

    headings: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]
    title: str = ""
    labels: int = 1
    """How many columns of words come before the figures."""
    tones: Sequence[str] = ()
    """Of each row's last cell: good, doubtful or bad."""


def element(tag: str, *children: str, **attributes: str | float) -> Html:
    """In an attribute's name, an underscore stands for a hyphen, and one at the end is dropped."""
    listed = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{html.escape(value) if isinstance(value, str) else round(value, 1)}"'
        for name, value in attributes.items()
    )
    content = "".join(child if isinstance(child, Html) else html.escape(child) for child in children)
    return Html(f"<{tag}{listed}>{content}</{tag}>")


def verdict(text: str, tone: str) -> Html:
    """`tone` is good, doubtful or bad."""
    return element("p", text, class_=f"verdict {tone}")


def facts(rows: Iterable[tuple[str, str]]) -> Html:
    return element("dl", *(element(tag, text) for row in rows for tag, text in zip(("dt", "dd"), row, strict=True)))


def bullets(lines: Sequence[str]) -> Html:
    return element("ul", *(element("li", line) for line in lines)) if lines else Html()


def table(cells: Table) -> Html:
    """Without its title, which may head a section or a fold."""

    def line(tag: str, row: Sequence[str], tone: str = "") -> Html:
        kinds = ["label"] * cells.labels + ["figure"] * (len(row) - cells.labels - 1) + [f"figure {tone}".strip()]
        return element("tr", *(element(tag, cell, class_=kind) for cell, kind in zip(row, kinds, strict=True)))

    if not cells.rows:
        return Html()
    body = (line("td", row, tone) for row, tone in zip_longest(cells.rows, cells.tones, fillvalue=""))
    grid = element("table", element("thead", line("th", cells.headings)), element("tbody", *body))
    return element("div", grid, class_="wide")


def diary(rows: Sequence[tuple[str, str, str]]) -> Html:
    """Each row is a time, words that may run to several lines, and their tone."""
    cells = ((element("dt", when), element("dd", words, class_=tone)) for when, words, tone in rows)
    return element("dl", *(cell for pair in cells for cell in pair), class_="diary") if rows else Html()


def figure(chart: Html, caption: str) -> Html:
    return element("figure", element("div", chart, class_="wide"), element("figcaption", caption)) if chart else Html()


def section(title: str, *parts: Html) -> Html:
    """Nothing, if every part is empty."""
    return element("section", element("h2", title), *parts) if any(parts) else Html()


def page(title: str, *parts: Html) -> Html:
    head = element(
        "head",
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'),
        element("title", title),
        element("style", Html(_STYLE.read_text(encoding="utf-8"))),
    )
    main = element("main", element("p", "flightrt", class_="brand"), element("h1", title), *parts)
    return Html(f"<!DOCTYPE html>\n{element('html', head, element('body', main), lang='en')}\n")


def check_destination(path: Path, source: Path | None = None) -> None:
    """Before the work starts, and so that a slip cannot overwrite a policy or a log."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, and {path} is not named as one", "Give a name that ends in .html")
    if source and path.resolve() == source.resolve():
        raise InputError(f"The report would replace {source}, which it is made from", "Give it another name")


def write_page(path: Path, content: Html) -> None:
    # A file's name that is not UTF-8 reaches the page as lone surrogates.
    write_file(path, content.encode(errors="backslashreplace"))
