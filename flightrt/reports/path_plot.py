"""Paths through space, seen from above and to one side, to scale, with their shadows on a floor."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from flightrt.reports.axes import WIDTH, Floats, drawable, extent, picture, round_step, spell, stroke, tone_of
from flightrt.reports.page import Html, element

_AZIMUTH, _ELEVATION = math.radians(30), math.radians(25)
_RIGHTWARD = np.array([math.cos(_AZIMUTH), math.sin(_AZIMUTH), 0])
_AWAY = np.array([-math.sin(_AZIMUTH), math.cos(_AZIMUTH), 0])
_DOWNWARD = -(_AWAY * math.sin(_ELEVATION) + np.array([0, 0, math.cos(_ELEVATION)]))
_VIEW = np.stack([_RIGHTWARD, _DOWNWARD], axis=1)
_MARGIN_PX, _MAX_HEIGHT_PX = np.array([90, 42]), 440
_MIN_SIZE_M = 0.02
_MAX_SEGMENTS = 8000


@dataclass(frozen=True)
class Track:
    label: str
    points_w: ArrayLike
    """One row of x, y and z for each. A row that is not finite leaves a gap."""
    style: Literal["line", "dashed", "faint"] = "line"
    tone: str | int | None = None


def path(title: str, tracks: Sequence[Track], marks: Mapping[str, ArrayLike] | None = None) -> Html:
    """In metres, with z up. `marks` are named points."""
    places = {name: drawable(point) for name, point in (marks or {}).items()}
    places = {name: point for name, point in places.items() if not np.isnan(point).any()}
    paths = [drawable(track.points_w).reshape(-1, 3) for track in tracks]
    clouds = [*paths, *(point[None] for point in places.values())]
    spans = [span for axis in range(3) if (span := extent(cloud[:, axis] for cloud in clouds))]
    if len(spans) < 3:
        return Html()
    box = _Box(*np.array(spans).T)

    parts, keys = box.walls(), []
    for points in paths:
        parts.append(element("path", d=_trail(box.pixels(box.floored(points))), class_="curve shadow"))
    for index, (track, points) in enumerate(zip(tracks, paths, strict=True)):
        if outline := _trail(box.pixels(points)):
            classes = f"{tone_of(track.tone, index)} {track.style}"
            parts.append(element("path", element("title", track.label), d=outline, class_=f"curve {classes}"))
            keys.append((track.label, classes))
    for index, (name, point) in enumerate(places.items()):
        (x, y), (_, floor) = box.pixels(np.array([point, box.floored(point)]))
        dot = element("circle", cx=x, cy=y, r=3.5, class_="point hollow")
        label = element("text", name, x=x + 7, y=y + (16 if index % 2 else -7))
        parts.append(element("g", element("line", x1=x, x2=x, y1=y, y2=floor), dot, label, class_="limit"))
    return picture(title, box.height_px, parts, keys)


class _Box:
    """Whole cells of one size around the data."""

    def __init__(self, low: Floats, high: Floats) -> None:
        self._step = round_step(max((high - low).max(), _MIN_SIZE_M, 1e-6 * np.abs(low).max()) / 6)
        first, last = np.floor(low / self._step - 0.1), np.ceil(high / self._step + 0.1)
        self._marks = [np.arange(a, b + 1) * self._step for a, b in zip(first, last, strict=True)]
        self._low, self._high = first * self._step, last * self._step
        corners = np.array(list(product(*zip(self._low, self._high, strict=True)))) @ _VIEW
        size = np.ptp(corners, axis=0)
        self._zoom = ((np.array([WIDTH, _MAX_HEIGHT_PX]) - 2 * _MARGIN_PX) / size).min()
        self.height_px = size[1] * self._zoom + _MARGIN_PX[1] + 10
        self._origin = np.array([(WIDTH - size[0] * self._zoom) / 2, 10]) - corners.min(axis=0) * self._zoom

    def pixels(self, points: ArrayLike) -> Floats:
        return np.asarray(np.asarray(points, float) @ (_VIEW * self._zoom) + self._origin)

    def floored(self, points: Floats) -> Floats:
        return np.asarray(points * [1, 1, 0] + [0, 0, self._low[2]])

    def walls(self) -> list[Html]:
        """The floor and the two far walls, with the values along their near edges."""
        (x0, y0, z0), (x1, y1, z1) = self._low, self._high
        rules = (
            [[(x, y0, z0), (x, y1, z0), (x, y1, z1)] for x in self._marks[0]],
            [[(x1, y, z0), (x0, y, z0), (x0, y, z1)] for y in self._marks[1]],
            [[(x0, y0, z), (x0, y1, z), (x1, y1, z)] for z in self._marks[2]],
        )
        offsets = ((-8, 16, "middle"), (12, 12, "start"), (-8, 0, "end"))
        parts = []
        for name, values, rule, (dx, dy, anchor) in zip("xyz", self._marks, rules, offsets, strict=True):
            lines = self.pixels(rule)
            for value, line in zip(values, lines, strict=True):
                (x, y), words = line[0], spell(value, self._step)
                parts.append(element("path", d=stroke(*line.T), class_="grid"))
                parts.append(element("text", words, x=x + dx, y=y + dy, text_anchor=anchor, class_="tick"))
            x, y = lines[:, 0].mean(axis=0) + {"x": (-28, 36), "y": (56, 22), "z": (-56, 0)}[name]
            parts.append(element("text", f"{name}, m", x=x, y=y, text_anchor=anchor))
        return parts


def _trail(pixels: Floats) -> str:
    """A line that crosses the same small cells again adds nothing to the picture, so each crossing is drawn once."""
    is_gap = np.isnan(pixels[:, 0] + pixels[:, 1])
    if is_gap.all():
        return ""
    cell_px = 1.5
    while True:
        across, down = (np.fmax(pixels, 0) / cell_px).astype(np.int64).T
        cells = np.where(is_gap, -1, across * 1024 + down)
        entered = np.flatnonzero(np.diff(cells, prepend=-2) | np.diff(is_gap, append=True))
        steps = np.unique(cells[entered[:-1]] * 2**21 + cells[entered[1:]], return_index=True)[1]
        if len(steps) <= _MAX_SEGMENTS:
            break
        cell_px *= 1.5
    kept = np.union1d(np.append(steps, 0), steps + 1)
    points = np.insert(pixels[entered[kept]], np.flatnonzero(~np.isin(kept[:-1], steps)) + 1, np.nan, axis=0)
    return stroke(*points.T)
