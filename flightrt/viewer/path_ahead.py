"""The part of a trajectory that lies ahead of its goal, in few enough points to draw on each frame."""

import numpy as np

MAX_SEGMENTS = 600
_SEGMENTS_ACROSS = 100
_SOUGHT_POINTS, _STARTED_M = 20_000, 0.25


class PathAhead:
    def __init__(self, path_w: np.ndarray, longest_m: float) -> None:
        """`path_w` has a row for each place that the goal will be at. No segment is longer than `longest_m`."""
        steps_m = np.linalg.norm(np.diff(path_w, axis=0), axis=1)
        along_m = np.append(0.0, steps_m.cumsum(dtype=float))
        across_m = float(np.ptp(path_w, axis=0).max())
        self._step_m = max(min(across_m / _SEGMENTS_ACROSS, longest_m), along_m[-1] / 1e6, 1e-3)
        even_m = np.append(np.arange(0.0, along_m[-1], self._step_m), along_m[-1])
        self._points_w = np.column_stack([np.interp(even_m, along_m, axis) for axis in path_w.T])
        self._start_w, self._first, self._has_started = self._points_w[0], 0, False

    def beyond(self, goal_w: np.ndarray) -> np.ndarray:
        """Call it with each goal in turn. The way to the path's start may cross it, and moves nothing."""
        offsets_w = self._points_w[self._first : self._first + _SOUGHT_POINTS] - goal_w
        is_near = np.linalg.norm(offsets_w, axis=1) <= self._step_m
        self._has_started |= bool(np.linalg.norm(self._start_w - goal_w) < _STARTED_M)
        self._first += int(is_near.argmax()) * self._has_started
        return self._points_w[self._first : self._first + MAX_SEGMENTS + 1]
