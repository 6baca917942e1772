"""Plots for `page.figure`, as JSON that plots.js hands to BokehJS. A plot's size does not grow with its data.

Each gives nothing if it has nothing to draw. A `tone` is a number in the palette, or one of the page's: good,
doubtful, bad, accent, muted or ink.
"""

import base64
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from flightrt.reports.page import PLOT_DATA, Html, element
from flightrt.reports.thinning import Floats, Indices, bin_starts, drawable, extent, extremes, merged, trail

Json = dict[str, Any]

TIMELINE_BINS = 9000
"""A fifth of a second each in half an hour, for about 0.1 MB a series."""

_LINE_BINS, _HISTOGRAM_BINS = 1000, 96
_TRACK_STEPS, _VIEW_STEPS, _MIN_MARGIN_M = 6000, 24_000, 0.01
_COLOURS = 8  # as many as page.css has


@dataclass(frozen=True)
class Series:
    """A value that is not finite leaves a gap."""

    label: str
    y: ArrayLike
    x: ArrayLike | None = None
    """Ascending. On a `Timeline` there is none."""
    band: tuple[ArrayLike, ArrayLike] | None = None
    """Its low and high edge at each `x`, which are not thinned."""
    style: Literal["line", "faint", "marked"] = "line"
    tone: str | int | None = None


@dataclass(frozen=True)
class Spans:
    """Stretches of time to shade, in order. However short one is, it shows."""

    label: str
    starts_s: ArrayLike
    ends_s: ArrayLike
    tone: str


@dataclass(frozen=True)
class Track:
    label: str
    time_s: ArrayLike
    points_w: ArrayLike
    """One row of x, y and z for each time. A row that is not finite leaves a gap."""
    style: Literal["line", "faint", "bold"] = "line"
    tone: str | int | None = None


@dataclass(frozen=True)
class Interval:
    label: str
    low: float
    value: float
    high: float
    tone: str = "accent"
    hollow: bool = False


class Timeline:
    """Plots against one series of times, which share their shading and zoom together inside `linked`."""

    def __init__(self, time_s: ArrayLike, spans: Sequence[Spans] = (), whole: Iterable[slice] = ()) -> None:
        """In the slices `whole`, every point is kept however many there are in all."""
        self._time_s = np.asarray(time_s, float)
        self._starts = bin_starts(self._time_s, TIMELINE_BINS, whole)
        self._spans = [one for one in spans if np.size(one.starts_s)]
        self.bin_s = 0.0 if self._starts is None else float(self._time_s[-1] - self._time_s[0]) / TIMELINE_BINS
        """The finest detail that a zoom shows, or 0 where it shows every point."""

    def plot(self, label: str, series: Sequence[Series], **options: Any) -> Html:
        """With the options of `lines`."""
        keys = [(one.label, f"{one.tone} shade") for one in self._spans]
        curves = [_curve(one, index, self._starts) for index, one in enumerate(series)]
        return _curves(label, curves, "time, s", label, keys, **options)

    def linked(self, *parts: Html) -> Html:
        if not any(parts):
            return Html()
        spans = [{"tone": one.tone, "edges": merged(one.starts_s, one.ends_s, self.bin_s)} for one in self._spans]
        shared = _data({"x": _bins(self._time_s, self._starts), "spans": spans})
        return element("div", shared, *parts, class_="timeline")


def lines(title: str, series: Sequence[Series], x_label: str, y_label: str, **options: Any) -> Html:
    """The labels carry the units. The options are those of `_curves`."""
    curves = []
    for index, one in enumerate(series):
        x = np.asarray(one.x, float)
        starts = None if one.band else bin_starts(x, _LINE_BINS)
        curves.append(_curve(one, index, starts) | {"x": _bins(x, starts)})
    return _curves(title, curves, x_label, y_label, [], **options)


def histogram(
    title: str, samples: Mapping[str, ArrayLike], x_label: str, y_label: str, limits: Mapping[str, float]
) -> Html:
    """Both axes are logarithmic, so that one sample in a million shows. Samples at or below 0 join the first bin."""
    floats = {label: drawable(values) for label, values in samples.items()}
    if not (span := extent(values[values > 0] for values in floats.values())):
        return Html()
    low, high = min([span[0], *limits.values()]) / 1.1, max([span[1], *limits.values()]) * 1.1
    edges, floor = np.geomspace(low, high, _HISTOGRAM_BINS + 1), 0.6
    bars, most = [], 10
    for index, (label, values) in enumerate(floats.items()):
        counts = np.histogram(values, [-np.inf, *edges[1:]])[0]
        most, filled = max(most, int(counts.max())), np.flatnonzero(counts)
        columns = {"left": edges[filled], "right": edges[filled + 1], "top": counts[filled].astype(float)}
        tip = [(label, f"@top{{0,0}} {y_label}"), (x_label, "@left{0,0.[00]} to @right{0,0.[00]}")]
        bars.append(_glyph("quad", _tone(None, index), columns, tip, bottom=floor, alpha=0.65, line_width=0))
    figure: Json = {"title": y_label, "x_axis_label": x_label, "x_axis_type": "log", "y_axis_type": "log"}
    figure |= {"x_range": (low, high), "y_range": (floor, 1.5 * most), "height": 260}
    keys = [(label, f"{_tone(None, index)} bars") for index, label in enumerate(samples)]
    return _legend(keys, _plot(title, figure, glyphs=bars, x_limits=_falling(limits)))


def intervals(title: str, rows: Sequence[Interval], limits: Mapping[str, float], spell: Callable[[float], str]) -> Html:
    """A point in a range for each row, on a logarithmic axis, against named limits. `spell` words a value."""
    if not rows:
        return Html()
    values = [v for v in (*limits.values(), *(end for row in rows for end in (row.low, row.high))) if v > 0] or [1]
    ticks = [10.0**n for n in range(math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 2)]
    glyphs = []
    for index, row in enumerate(rows):
        low, value, high = (max(end, ticks[0]) for end in (row.low, row.value, row.high))
        words = spell(row.value) + f" ({spell(row.low)} to {spell(row.high)})" * (row.low > 0)
        bar = {"y": [-index], "left": [low], "right": [high]}
        dot = {"name": f"{row.label}: {words}", "size": 10, "line_width": 2, "fill_alpha": float(not row.hollow)}
        glyphs += [
            _glyph("hbar", row.tone, bar, height=0.35, alpha=0.3, line_width=0),
            _glyph("scatter", row.tone, {"x": [value], "y": [-index]}, [("", "$name")], **dot),
        ]
    top = 0.5 + 0.6 * len(limits)
    figure: Json = {"x_range": (ticks[0] / 1.2, ticks[-1] * 1.4), "y_range": (0.5 - len(rows), top)}
    figure |= {"x_axis_type": "log", "height": round(30 * (len(rows) + top)) + 20, "toolbar_location": None}
    x_ticks, y_ticks = [(tick, spell(tick)) for tick in ticks], [(-n, row.label) for n, row in enumerate(rows)]
    return _plot(title, figure, glyphs=glyphs, x_limits=_falling(limits), x_ticks=x_ticks, y_ticks=y_ticks)


def path(title: str, tracks: Sequence[Track], marks: Mapping[str, ArrayLike]) -> Html:
    """From above, and from the side that shows more of it. Each is to scale, in metres. `marks` are named points."""
    clouds = [drawable(np.transpose(track.points_w)) for track in tracks]
    places = {name: point for name, given in marks.items() if not np.isnan(point := drawable(given)).any()}
    everything = [*clouds, *(point[:, None] for point in places.values())]
    spans = [span for axis in range(3) if (span := extent(cloud[axis] for cloud in everything))]
    if len(spans) < 3:
        return Html()
    most_steps = min(_TRACK_STEPS, _VIEW_STEPS // max(len(tracks), 1))
    margin_m, keys = max(0.04 * np.ptp(spans, axis=1).max(), _MIN_MARGIN_M), {}

    def view(side: str, across: int, up: int) -> Html:
        x_label, y_label = f"{'xyz'[across]}, m", f"{'xyz'[up]}, m"
        # Unseen corners leave room for the names, and keep a vehicle that holds still from seeming to wander.
        x, y = (np.array(spans[axis]) + np.array([-margin_m, margin_m]) for axis in (across, up))
        glyphs = [_glyph("scatter", "muted", {"x": x, "y": y}, alpha=0)]
        for index, (track, cloud) in enumerate(zip(tracks, clouds, strict=True)):
            if len(drawn := trail(cloud[across], cloud[up], most_steps)):
                x, y = (np.where(drawn < 0, np.nan, cloud[axis, drawn]) for axis in (across, up))
                columns = {"x": x, "y": y, "time": drawable(np.asarray(track.time_s)[drawn])}
                tip = [("", "$name"), ("time, s", "@time{0.000}"), (x_label, "@x{0.0000}"), (y_label, "@y{0.0000}")]
                tone, is_faint = _tone(track.tone, index), track.style == "faint"
                style = {
                    "name": track.label,
                    "alpha": 0.45 if is_faint else 1,
                    "line_width": 2.5 if track.style == "bold" else 1,
                }
                glyphs.append(_glyph("line", tone, columns, () if is_faint else tip, **style))
                keys[track.label] = f"{tone} {track.style}"
        for index, (name, point) in enumerate(places.items()):
            at = {"x": point[[across]], "y": point[[up]]}
            glyphs.append(_glyph("scatter", "ink", at, size=7, fill_alpha=0))
            beside: Json = {"text_align": "center", "y_offset": 21 if index % 2 else -6}
            glyphs.append(_glyph("text", "ink", at | {"text": [name]}, **beside))
        figure = {"title": side, "x_axis_label": x_label, "y_axis_label": y_label, "height": 360, "match_aspect": True}
        return _plot(f"{title}, {side.lower()}", figure, glyphs=glyphs)

    longer = int(np.ptp(spans[1]) > np.ptp(spans[0]))
    views = element("div", view("From above", 0, 1), view("From the side", longer, 2), class_="views")
    return _legend(keys.items(), views)


def _curves(
    title: str,
    curves: Sequence[Json],
    x_label: str,
    y_label: str,
    keys: Sequence[tuple[str, str]],
    *,
    limits: Mapping[str, float] | None = None,
    log_y: bool = False,
    y_includes: Sequence[float] = (),
    height: int = 240,
) -> Html:
    """`limits` are named levels of y. On a log scale, y at or below 0 lies on the floor."""
    curves = [curve for curve in curves if extent([curve["low"]])]
    if not curves:
        return Html()
    figure = {"title": y_label, "x_axis_label": x_label, "y_axis_type": "log" if log_y else "linear"}
    plot = _plot(
        title, figure | {"height": height}, curves=curves, y_limits=_falling(limits or {}), y_includes=y_includes
    )
    return _legend([*((curve["label"], f"{curve['tone']} {curve['style']}") for curve in curves), *keys], plot)


def _curve(series: Series, index: int, starts: Indices | None) -> Json:
    curve: Json = {"label": series.label, "tone": _tone(series.tone, index), "style": series.style}
    if series.band:
        curve["band"] = [drawable(edge) for edge in series.band]
    if starts is None:
        return curve | {"low": drawable(series.y)}
    return curve | dict(zip(("low", "high"), extremes(drawable(series.y), starts), strict=True))


def _bins(x: np.ndarray, starts: Indices | None) -> Json:
    return {"first": x} if starts is None else {"first": x[starts], "last": x[np.append(starts[1:], len(x)) - 1]}


def _glyph(method: str, tone: str, columns: Json, tip: Sequence[tuple[str, str]] = (), **style: Any) -> Json:
    """A call of one of Bokeh's glyph methods. Each column but `time` gives the property of its name."""
    return {"method": method, "tone": tone, "columns": columns, "tip": tip, "style": style}


def _tone(tone: str | int | None, index: int) -> str:
    return tone if isinstance(tone, str) else f"series-{(index if tone is None else tone) % _COLOURS}"


def _falling(limits: Mapping[str, float]) -> list[tuple[str, float]]:
    return sorted(((name, value) for name, value in limits.items() if math.isfinite(value)), key=lambda one: -one[1])


def _plot(title: str, figure: Json, **content: Any) -> Html:
    """`figure` holds the options of Bokeh's function of that name."""
    data, room = _data({"figure": figure, **content}), f"height: {figure['height']}px"
    return element("div", data, class_="plot", role="group", aria_label=title, style=room)


def _legend(keys: Iterable[tuple[str, str]], plot: Html) -> Html:
    """`keys` are labels and their classes. Bokeh's own legend cannot wrap, and users' names are long."""
    entries = [element("span", element("i", class_=classes), label) for label, classes in dict.fromkeys(keys)]
    return Html(element("p", *entries, class_="legend") + plot)


def _data(content: Json) -> Html:
    def pack(array: Floats) -> Json:
        kind = f"f{array.itemsize}"
        return {kind: base64.b64encode(array.astype(f"<{kind}", copy=False).tobytes()).decode()}

    # Only a "<" can end a script early, and in JSON it can only be in a string, where an escape means the same.
    text = json.dumps(content, default=pack, allow_nan=False).replace("<", "\\u003c")
    return Html(f"{PLOT_DATA}{text}</script>")
