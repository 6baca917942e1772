"""A flight log as a GIF or a video."""

import math
import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flightrt.control.timing import SECOND
from flightrt.errors import InputError
from flightrt.files import check_writable, write_file
from flightrt.packages import require_extra
from flightrt.runtime.log_reader import FlightLog, read_log
from flightrt.viewer.render_process import RenderProcess
from flightrt.viewer.shots import GRID_DROP_M, SHOT, TRAIL_S

MIN_WIDTH, MAX_WIDTH = 320, 3840
MIN_SPEED, MAX_SPEED = 0.01, 1000.0
_FARTHEST_M = 1e6


@dataclass(frozen=True)
class _Kind:
    width: int
    frames_per_s: int
    max_pixels: float
    """In all its frames together. A GIF is held in memory until its last frame, and a video only takes time."""


_KINDS = {".gif": _Kind(640, 20, 4e8), ".mp4": _Kind(1280, 30, 2e10)}


@dataclass(frozen=True)
class Film:
    path: str
    frames: int
    frames_per_s: float
    width: int
    height: int
    size_bytes: int
    losses: list[str]
    """What the log lacks."""


def render(
    log_path: Path,
    path: Path,
    start_s: float = 0.0,
    end_s: float = math.inf,
    speed: float = 1.0,
    width: int | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Film:
    kind, size = _check(path, speed, width)
    if not 0 <= start_s < end_s:
        raise InputError(
            f"There is no time from {start_s:g} s to {end_s:g} s", "Give --from 0 or more, and a later --to"
        )
    log = read_log(log_path, SHOT.names, start_s - TRAIL_S, end_s)
    shots = _shots(log)
    if not len(shots) or shots["flown_ns"][-1] < start_s * SECOND:
        raise InputError(f"{log_path} has no state from {start_s:g} s to {end_s:g} s", "Give times within the flight")

    first_ns, step_ns = max(start_s * SECOND, shots["flown_ns"][0]), speed * SECOND / kind.frames_per_s
    frames = int((shots["flown_ns"][-1] - first_ns) / step_ns) + 1
    if frames > (most := int(kind.max_pixels / math.prod(size))):
        raise InputError(
            f"That makes {frames:,} frames, and the limit for {path.suffix} at this width is {most:,}",
            f"Choose a part with --from and --to, or give --speed {math.ceil(speed * frames / most)}",
        )
    shown = np.searchsorted(shots["flown_ns"], first_ns + step_ns * np.arange(frames), "right") - 1
    floor_m = 0.0 if log.facts.link == "sim" else float(shots["position_w"][:, 2].min()) - GRID_DROP_M

    from flightrt.viewer import film

    def captioned(drawn: Iterator[bytes]) -> Iterator[film.Frame]:
        for done, (index, pixels) in enumerate(zip(shown, drawn, strict=False)):
            progress(done, frames)
            yield film.caption(pixels, size, shots[index])

    encode = film.gif if kind is _KINDS[".gif"] else film.mp4
    arguments = log.facts.airframe, shots, shown, floor_m, size, log.facts.trajectory is not None
    with closing(_draw(3 * math.prod(size), *arguments)) as drawn:
        content = encode(captioned(drawn), kind.frames_per_s)
    write_file(path, content)
    return Film(str(path), frames, kind.frames_per_s, *size, len(content), log.losses)


def _check(path: Path, speed: float, width: int | None) -> tuple[_Kind, tuple[int, int]]:
    if not (kind := _KINDS.get(path.suffix.lower())):
        raise InputError(f"{path} does not end in {' or '.join(_KINDS)}", "Give -o a name such as flight.gif")
    check_writable(path)
    if not MIN_SPEED <= speed <= MAX_SPEED:
        raise InputError(f"A film cannot run at {speed:g} times", f"Give --speed from {MIN_SPEED:g} to {MAX_SPEED:g}")
    width = kind.width if width is None else width
    if not MIN_WIDTH <= width <= MAX_WIDTH:
        raise InputError(f"A film cannot be {width} pixels wide", f"Give --width from {MIN_WIDTH} to {MAX_WIDTH}")
    require_extra("Rendering", "video", "PIL", "imageio_ffmpeg")
    return kind, (width // 2 * 2, width * 9 // 32 * 2)  # H.264 needs even sides


def _shots(log: FlightLog) -> np.ndarray:
    shots = np.empty(len(log.ticks), SHOT)
    for name in SHOT.names or ():
        shots[name] = log.ticks[name]
    values = np.hstack([shots["position_w"], shots["goal_w"], shots["attitude"]])
    return np.compress((np.abs(values) < _FARTHEST_M).all(axis=1), shots)


def _draw(frame_bytes: int, *arguments: object) -> Generator[bytes]:
    """By the first backend that gives a frame: a GPU if there is one, then software, then a hidden window."""
    usual = ("egl", "osmesa", "glfw") if sys.platform == "linux" else ("",)
    backends, reasons = [os.environ["MUJOCO_GL"]] if os.environ.get("MUJOCO_GL") else usual, []
    for backend in backends:
        with closing(RenderProcess("frames", backend, *arguments)) as renderer:
            if frame := renderer.read(frame_bytes):
                while frame:
                    yield frame
                    frame = renderer.read(frame_bytes)
                raise InputError(
                    f"Drawing stopped: {renderer.last_words()}", "Try MUJOCO_GL=osmesa, or a smaller --width"
                )
            reasons.append(f"{backend or 'the default'}: {renderer.last_words()[:100]}")
    raise InputError(
        f"There is no OpenGL to draw with ({'; '.join(reasons)})",
        "Install OSMesa, which needs no display or GPU (`apt install libosmesa6`, or `dnf install mesa-libOSMesa`)"
        + ("" if backends is usual else ", or unset MUJOCO_GL"),
    )
