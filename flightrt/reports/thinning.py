"""Long data cut down to what a page can hold, with no spike or excursion lost."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]

_CELL_BITS = 12  # the finest grid that a path is thinned on has 4,096 cells a side


def drawable(values: ArrayLike) -> Floats:
    """In a page's precision, with NaN for whatever has no place on a scale."""
    with np.errstate(all="ignore"):
        floats = np.array(values, np.float32, order="C")
        floats[np.isinf(floats)] = np.nan
    return floats


def extent(arrays: Iterable[Floats]) -> tuple[float, float] | None:
    ends = [float(end.reduce(array, None, initial=np.nan)) for array in arrays for end in (np.fmin, np.fmax)]
    ends = [end for end in ends if not np.isnan(end)]
    return (min(ends), max(ends)) if ends else None


def bin_starts(x: NDArray[np.float64], bins: int, whole: Iterable[slice] = ()) -> Indices | None:
    """Where each of `bins` equal parts of an ascending `x` starts. In the slices `whole`, every point starts a bin.

    A bin costs two values, so this is None where there are too few points to gain from it.
    """
    if len(x) <= 2 * bins:
        return None
    is_start = np.zeros(len(x), bool)
    is_start[np.searchsorted(x, np.linspace(x[0], x[-1], bins, endpoint=False))] = True
    for part in whole:
        is_start[part] = True
    return np.flatnonzero(is_start)


@np.errstate(invalid="ignore")
def extremes(values: Floats, starts: Indices) -> tuple[Floats, Floats]:
    """The lowest and the highest in each bin."""
    return np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)


def merged(starts: ArrayLike, ends: ArrayLike, gap: float) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Spans in ascending order, with those that lie within `gap` of each other as one."""
    starts, ends = np.asarray(starts, float), np.asarray(ends, float)
    apart = np.flatnonzero(starts[1:] - ends[:-1] > gap)
    return np.append(starts[:1], starts[apart + 1]), np.append(ends[apart], ends[-1:])


def trail(across: Floats, up: Floats, most_steps: int) -> Indices:
    """Which points of a path to draw, with -1 where the line breaks.

    A path that steps between the same two small cells again adds nothing to the picture, so each step is drawn once.
    The cells are the smallest that leave at most `most_steps`.
    """
    is_gap = np.isnan(across) | np.isnan(up)
    kept = np.flatnonzero(~(is_gap & np.append(True, is_gap[:-1])))
    if len(kept) <= most_steps:
        return np.where(is_gap[kept], -1, kept)
    is_gap, cells = is_gap[kept], _cells(across[kept], up[kept])
    cells[is_gap] = -1
    for coarser_bits in range(_CELL_BITS + 1):
        side_mask = (1 << _CELL_BITS) - (1 << coarser_bits)
        cells = np.where(cells < 0, -1, cells & (side_mask << _CELL_BITS | side_mask))
        # The last point before a gap or the end stays as well, so that a line stops where its path does.
        entered = np.flatnonzero((np.diff(cells, prepend=-2) != 0) | np.append(cells[1:] < 0, True))
        kept, cells = kept[entered], cells[entered]
        steps = cells[:-1].astype(np.int64) * (2 << 2 * _CELL_BITS) + cells[1:]
        if np.count_nonzero(np.diff(np.sort(steps))) < most_steps:
            break
    is_new = np.zeros(len(kept), bool)
    is_new[np.unique(steps, return_index=True)[1]] = True
    drawn = np.flatnonzero(is_new | np.append(True, is_new[:-1]))
    return np.insert(np.where(cells < 0, -1, kept)[drawn], np.flatnonzero(~is_new[drawn[:-1]]) + 1, -1)


@np.errstate(all="ignore")
def _cells(across: Floats, up: Floats) -> NDArray[np.int32]:
    """Column and row in a square grid over the points, as one number."""
    offsets = [values - np.fmin.reduce(values) for values in (across, up)]
    last = (1 << _CELL_BITS) - 1
    cells_per_m = last / max(np.fmax.reduce(offset) for offset in offsets)
    column, row = (np.fmin(offset * cells_per_m, last).astype(np.int32) for offset in offsets)
    return np.asarray(column << _CELL_BITS | row)
