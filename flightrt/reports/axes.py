"""What the plots share: scales with round ticks, the frame around them, and the legend."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flightrt.reports.page import Html, element

Floats = NDArray[np.float64]

WIDTH, LEFT, RIGHT, TOP, BELOW = 820, 62, 806, 22, 40
COLOURS = 8
"""How many series page.css has colours for."""

_HUGE = 1e100  # past this a value is taken for no value, so that no arithmetic on a scale can overflow


def drawable(values: ArrayLike, log: bool = False) -> Floats:
    """With NaN for whatever has no place on a scale."""
    with np.errstate(invalid="ignore"):  # a signalling NaN
        floats = np.asarray(values, np.float64)
    return np.where((floats > (1 / _HUGE if log else -_HUGE)) & (floats < _HUGE), floats, np.nan)


def extent(arrays: Iterable[Floats]) -> tuple[float, float] | None:
    ends = np.array([end.reduce(array, initial=np.nan) for array in arrays for end in (np.fmin, np.fmax)])
    ends = ends[~np.isnan(ends)]
    return (float(ends.min()), float(ends.max())) if ends.size else None


def round_step(rough: float) -> float:
    power = 10.0 ** math.floor(math.log10(rough))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= rough * 0.999)


def spell(value: float, step: float) -> str:
    """With the digits that tell ticks `step` apart."""
    if not 1e-4 <= step < 1e7:
        return f"{value + 0.0:.6g}"
    return f"{value + 0.0:,.{max(0, -math.floor(math.log10(step) + 1e-9))}f}"


@dataclass(frozen=True)
class Scale:
    """From values to pixels."""

    low: float
    high: float
    start_px: float
    end_px: float
    log: bool
    ticks: Mapping[float, str]

    @staticmethod
    def fit(
        span: tuple[float, float], pixels: tuple[float, float], count: int, log: bool = False, snug: bool = False
    ) -> "Scale":
        """With about `count` ticks. Unless `snug`, a linear scale leaves a margin, but not past 0."""
        low, high = span
        if log:
            low, high = low / 1.1, high * 1.1
            powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
            steps = (1, 2, 5) if math.log10(high / low) <= count / 2 else (1,)
            marks = [step * 10.0**power for power in powers[:: len(powers) // (count + 3) + 1] for step in steps]
            if sum(low <= mark <= high for mark in marks) < 2:
                low = max((mark for mark in marks if mark <= low), default=low)
                high = min((mark for mark in marks if mark >= high), default=high)
            return Scale(low, high, *pixels, log, {mark: spell(mark, mark) for mark in marks if low <= mark <= high})
        if high - low <= max(abs(low), abs(high), 1e-20) * 1e-9:
            margin = max(abs(low) / 10, 1e-20) if low else 1.0
            low, high = low - margin, high + margin
        if not snug:
            margin = (high - low) / 20
            low, high = max(low - margin, 0) if low >= 0 else low - margin, high + margin
        step = round_step((high - low) / count)
        indices = range(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1)
        return Scale(low, high, *pixels, log, {index * step: spell(index * step, step) for index in indices})

    def __call__(self, values: ArrayLike) -> Floats:
        warp = np.log if self.log else np.asarray
        share = (warp(drawable(values, self.log)) - warp(self.low)) / (warp(self.high) - warp(self.low))
        return np.asarray(self.start_px + (self.end_px - self.start_px) * np.clip(share, 0, 1))


def frame(x: Scale, y: Scale, x_label: str, y_label: str) -> list[Html]:
    bottom = y.start_px
    parts = [
        element("text", y_label, x=0, y=12),
        element("text", x_label, x=(LEFT + RIGHT) / 2, y=bottom + 34, text_anchor="middle", class_="tick"),
    ]
    for value, words in x.ticks.items():
        at = float(x(value))
        anchor = "end" if at + 3.5 * len(words) > WIDTH else "middle"
        parts.append(element("line", x1=at, x2=at, y1=TOP, y2=bottom, class_="grid"))
        parts.append(element("text", words, x=at, y=bottom + 17, text_anchor=anchor, class_="tick"))
    for value, words in y.ticks.items():
        at = float(y(value))
        parts.append(element("line", x1=LEFT, x2=RIGHT, y1=at, y2=at, class_="grid"))
        parts.append(element("text", words, x=LEFT - 7, y=at + 4, text_anchor="end", class_="tick"))
    return parts


def stroke(x_px: Floats, y_px: Floats) -> str:
    """The `d` of a path through the points. It breaks at NaN, and a point on its own shows as a dot."""
    is_drawn = ~np.isnan(x_px + y_px)
    starts = (is_drawn & ~np.concatenate([[False], is_drawn[:-1]]))[is_drawn]
    points = zip(starts.tolist(), x_px[is_drawn].tolist(), y_px[is_drawn].tolist(), strict=True)
    return "".join(f"M{x:.1f} {y:.1f}h0" if is_start else f"L{x:.1f} {y:.1f}" for is_start, x, y in points)


def tone_of(tone: str | int | None, index: int) -> str:
    """The class for a tone of the page, for a number in the palette, or else for a series' place."""
    return tone if isinstance(tone, str) else f"series-{(index if tone is None else tone) % COLOURS}"


def picture(title: str, height: float, parts: Iterable[Html], keys: Iterable[tuple[str, str]]) -> Html:
    """The SVG under its legend. `keys` are labels and their classes, and those with no label are left out."""
    entries = [element("span", element("i", class_=classes), label) for label, classes in dict.fromkeys(keys) if label]
    svg = element("svg", *parts, viewBox=f"0 0 {WIDTH} {height:.0f}", role="img", aria_label=title)
    return Html((element("p", *entries, class_="legend") if entries else "") + svg)
