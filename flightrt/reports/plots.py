"""Plots as inline SVG, for `page.figure`. A plot's size does not grow with its data, and no spike is lost.

Each gives nothing if it has nothing to draw. A `tone` is a number in the palette, or one of the page's: good,
doubtful, bad, accent or muted.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from flightrt.reports.axes import (
    BELOW,
    LEFT,
    RIGHT,
    TOP,
    Floats,
    Scale,
    drawable,
    extent,
    frame,
    picture,
    stroke,
    tone_of,
)
from flightrt.reports.page import Html, element
from flightrt.reports.path_plot import Track, path

__all__ = ["Series", "Spans", "Track", "histogram", "lines", "path"]

_BINS = 96


@dataclass(frozen=True)
class Series:
    """`x` ascends, except for dots. A value that is not finite leaves a gap."""

    label: str
    x: ArrayLike
    y: ArrayLike
    band: tuple[ArrayLike, ArrayLike] | None = None
    """Its low and high edge at each `x`."""
    style: Literal["line", "dashed", "faint", "marked", "dots"] = "line"
    tone: str | int | None = None


@dataclass(frozen=True)
class Spans:
    """Stretches of x to shade. However short one is, it shows."""

    label: str
    starts: ArrayLike
    ends: ArrayLike
    tone: str | int = "doubtful"


def lines(
    title: str,
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    spans: Sequence[Spans] = (),
    limits: Mapping[str, float] | None = None,
    log_x: bool = False,
    log_y: bool = False,
    x_ticks: Mapping[float, str] | None = None,
    y_includes: Sequence[float] = (),
    height: int = 230,
) -> Html:
    """The labels carry the units. `limits` are named levels of y. On a log scale, y at or below 0 lies on the floor."""
    limits = limits or {}
    xs = {id(one.x): one.x for one in series}  # long series mostly share theirs
    if not (x_span := extent(drawable(values, log_x) for values in xs.values())):
        return Html()
    inset = 14 if any(one.style in ("marked", "dots") for one in series) else 0
    x = Scale.fit(x_span, (LEFT + inset, RIGHT - inset), 10, log_x, snug=True)
    x = replace(x, ticks=x_ticks) if x_ticks else x
    columns = {key: _columns(x(values)) for key, values in xs.items()}
    series = [_thinned(one, columns[id(one.x)]) for one in series]
    y_span = extent(drawable(values, log_y) for one in series for values in (one.y, *(one.band or ())))
    if not y_span:
        return Html()
    y_span = extent([drawable([*y_span, *limits.values(), *y_includes], log_y)]) or y_span
    y = Scale.fit(y_span, (height - BELOW, TOP), max(height // 35, 5), log_y)

    shaded = [(one, mark) for one in spans if (mark := _shade(one, x, y))]
    parts = [mark for _, mark in shaded]
    parts += frame(x, y, x_label, y_label)
    keys = []
    for index, one in enumerate(series):
        tone = tone_of(one.tone, index)
        if extent([drawable(one.y)]):
            parts.append(element("g", element("title", one.label), *_marks(one, x, y), class_=tone))
            keys.append((one.label, f"{tone} {one.style}"))
    for name, value in limits.items():
        at = float(y(value))
        label = element("text", name, x=RIGHT - 4, y=at - 5, text_anchor="end")
        parts.append(element("g", element("line", x1=LEFT, x2=RIGHT, y1=at, y2=at), label, class_="limit"))
    keys += [(one.label, f"{tone_of(one.tone, 0)} shade") for one, _ in shaded]
    return picture(title, height, parts, keys)


def histogram(
    title: str, samples: Mapping[str, ArrayLike], x_label: str, y_label: str, limits: Mapping[str, float] | None = None
) -> Html:
    """Both axes are logarithmic, so that one sample in a million shows. Samples at or below 0 join the first bin."""
    limits, height = limits or {}, 250
    span = extent(drawable(values, True) for values in samples.values())
    if not span:
        return Html()
    x = Scale.fit(extent([drawable([*span, *limits.values()], True)]) or span, (LEFT, RIGHT), 10, log=True)
    counted = {label: np.histogram(_pixels(x, values), _BINS, (LEFT, RIGHT)) for label, values in samples.items()}
    most = max(counts.max() for counts, _ in counted.values())
    y = Scale.fit((0.6, max(float(most), 10.0)), (height - BELOW, TOP), 4, log=True)

    parts, keys = frame(x, y, x_label, y_label), []
    for index, (label, (counts, edges_px)) in enumerate(counted.items()):
        bars = zip(edges_px, np.diff(edges_px), y(counts), strict=False)
        outline = "".join(
            f"M{left:.1f} {y.start_px}V{top:.1f}h{width - 1:.1f}V{y.start_px}z" for left, width, top in bars if top > 0
        )
        parts.append(element("path", d=outline, class_=f"bars {tone_of(None, index)}"))
        keys.append((label, f"{tone_of(None, index)} bars"))
    # Highest first and labelled on the roomier side, so that no line crosses a label.
    for index, (name, value) in enumerate(sorted(limits.items(), key=lambda limit: -limit[1])):
        at = float(x(value))
        side, anchor = (-6, "end") if at > LEFT + 8 * len(name) else (6, "start")
        line = element("line", x1=at, x2=at, y1=TOP + 18 * index, y2=y.start_px)
        label = element("text", name, x=at + side, y=TOP + 18 * index + 13, text_anchor=anchor)
        parts.append(element("g", line, label, class_="limit"))
    return picture(title, height, parts, keys)


def _pixels(scale: Scale, values: ArrayLike) -> Floats:
    return scale(np.maximum(drawable(values), scale.low))


def _marks(series: Series, x: Scale, y: Scale) -> list[Html]:
    x_px = x(series.x)
    placed = ~np.isnan(x_px)
    x_px, y_px = x_px[placed], _pixels(y, series.y)[placed]
    marks = []
    if series.band:
        low_px, high_px = (_pixels(y, edge)[placed] for edge in series.band)
        marks.append(element("path", d=_band(x_px, low_px, high_px), class_="band"))
    if series.style != "dots":
        marks.append(element("path", d=stroke(x_px, y_px), class_=f"curve {series.style}"))
    if series.style in ("marked", "dots"):
        spots = (x_px + 1j * y_px)[~np.isnan(y_px)]
        distinct = spots[np.unique(np.round(spots / 3), return_index=True)[1]]
        marks.append(element("path", d="".join(f"M{z.real:.1f} {z.imag:.1f}h0" for z in distinct), class_="spots"))
    return marks


def _columns(x_px: Floats) -> np.ndarray:
    """Where each column of pixels starts among the points."""
    column = np.floor(x_px)
    return np.flatnonzero(np.append(True, column[1:] > column[:-1]))


def _thinned(series: Series, starts: np.ndarray) -> Series:
    """The lowest and the highest point in each column of pixels."""
    x = np.asarray(series.x)
    if len(x) <= 2 * (RIGHT - LEFT) or series.style == "dots":
        return series
    lasts = np.append(starts[1:], len(x)) - 1

    def extremes(values: ArrayLike) -> np.ndarray:
        values = np.ascontiguousarray(values)
        values = np.where(np.isfinite(values), values, np.nan)
        return np.array([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])

    y, ends = np.asarray(series.y), extremes(series.y)
    ends = np.where(y[starts] > y[lasts], ends[::-1], ends)
    band = series.band and (np.repeat(extremes(series.band[0])[0], 2), np.repeat(extremes(series.band[1])[1], 2))
    return replace(series, x=np.ravel([x[starts], x[lasts]], "F"), y=np.ravel(ends, "F"), band=band)


def _band(x_px: Floats, low_px: Floats, high_px: Floats) -> str:
    known = ~np.isnan(low_px + high_px)
    across, outline = x_px[known], np.append(low_px[known], high_px[known][::-1])
    return stroke(np.append(across, across[::-1]), outline) + "z" * bool(known.any())


def _shade(spans: Spans, x: Scale, y: Scale) -> Html:
    """A wash over the plot, with a solid strip along its foot for the spans that are too thin to see as a wash."""
    starts_px, ends_px = x(spans.starts), x(spans.ends)
    known = (ends_px >= starts_px) & (drawable(spans.ends) >= x.low) & (drawable(spans.starts) <= x.high)
    lefts = np.minimum(starts_px[known].astype(int), RIGHT - 1)
    rights = np.maximum(np.round(ends_px[known]).astype(int), lefts + 1)
    depth = np.cumsum(np.bincount(lefts, minlength=RIGHT + 1) - np.bincount(rights, minlength=RIGHT + 1))
    edges = np.flatnonzero(np.diff(depth > 0, prepend=False)).reshape(-1, 2)
    wash, strip = (
        element("path", d="".join(f"M{a} {y.start_px}H{b}V{to}H{a}z" for a, b in edges), class_=kind)
        for kind, to in (("shade", TOP), ("strip", y.start_px + 4))
    )
    return element("g", wash, strip, class_=tone_of(spans.tone, 0)) if len(edges) else Html()
