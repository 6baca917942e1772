"""The parts of a report page. A page is one file, and it loads nothing.

Every function takes text as text. Only what comes back as `Html` goes into a page unescaped.
"""

import base64
import hashlib
import html
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path

from flightrt.errors import InputError
from flightrt.files import check_writable, write_file

PLOT_DATA = '<script type="application/json">'
"""How the description of a plot starts. A page with none needs no script."""

_HERE = Path(__file__).parent
_BOKEH_SCRIPTS = ("bokeh.min.js", "bokeh-api.min.js")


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
    return element("figure", chart, element("figcaption", caption)) if chart else Html()


def section(title: str, *parts: Html) -> Html:
    """Nothing, if every part is empty."""
    return element("section", element("h2", title), *parts) if any(parts) else Html()


def page(title: str, *parts: Html) -> Html:
    scripts, allowed = _scripts() if any(PLOT_DATA in part for part in parts) else ("", "'none'")
    policy = f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:; base-uri 'none'"
    head = element(
        "head",
        Html('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        Html(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        element("title", title),
        element("style", Html((_HERE / "page.css").read_text(encoding="utf-8"))),
    )
    top = element("p", "flightrt", class_="brand"), element("h1", title)
    # In one join, because each level of `element` would copy megabytes.
    pieces = '<!DOCTYPE html>\n<html lang="en">', head, "<body><main>", *top, *parts, "</main>", scripts
    return Html("".join((*pieces, "</body></html>\n")))


@cache
def _scripts() -> tuple[str, str]:
    """Their markup, and their hashes, which let them run and no others.

    Importing Bokeh takes longer than a whole report does, so only its files are read.
    """
    bokeh = find_spec("bokeh")
    if not (bokeh and bokeh.origin):
        raise InputError("Bokeh draws a report's plots, and it is not installed", "Run `pip install bokeh`")
    folder = Path(bokeh.origin).parent / "server/static/js"
    # As text, since a browser too makes every line end a line feed before it takes the hash.
    paths = *(folder / name for name in _BOKEH_SCRIPTS), _HERE / "plots.js"
    sources = [path.read_text(encoding="utf-8") for path in paths]
    hashes = (base64.b64encode(hashlib.sha256(source.encode()).digest()).decode() for source in sources)
    return "".join(f"<script>{source}</script>" for source in sources), " ".join(f"'sha256-{one}'" for one in hashes)


def check_destination(path: Path, source: Path | None = None) -> None:
    """Before the work starts, and so that a slip cannot overwrite a policy or a log."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, and {path} is not named as one", "Give a name that ends in .html")
    target = check_writable(path)
    if source and target == Path(os.path.realpath(source)):
        raise InputError(f"The report would replace {source}, which it is made from", "Give it another name")


def write_page(path: Path, content: Html) -> None:
    # A file's name that is not UTF-8 reaches the page as lone surrogates.
    write_file(path, content.encode(errors="backslashreplace"))
