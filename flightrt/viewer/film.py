"""Frames with their captions, as a GIF or an MP4. This needs the `video` extra."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from flightrt.errors import InputError
from flightrt.viewer.shots import (
    ACTOR_RGB,
    GOAL_RGB,
    INK_RGB,
    NOSE_RGB,
    PAPER_RGB,
    PID_RGB,
    pilot,
    pilot_rgb,
    readings,
)

type Frame = Image.Image


def _bytes(rgb: Any) -> tuple[int, ...]:
    return tuple(round(255 * part) for part in rgb)


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)


def caption(pixels: bytes, size: tuple[int, int], shot: np.void) -> Frame:
    frame, em = Image.frombytes("RGB", size, pixels), max(size[1] // 22, 11)
    pen = ImageDraw.Draw(frame)
    for line, (words, rgb) in enumerate([(pilot(shot), pilot_rgb(shot)), (readings(shot), INK_RGB)]):
        pen.text((em * 0.8, em * (0.6 + 1.4 * line)), words, _bytes(rgb), _font(em))
    return frame


def gif(frames: Iterator[Frame], frames_per_s: int) -> bytes:
    """One small palette and no dither, so that a frame holds only what has moved."""
    paper, black = np.array(PAPER_RGB), np.zeros(3)
    shades = [paper]
    for rgb in map(np.array, (ACTOR_RGB, PID_RGB, GOAL_RGB, NOSE_RGB, INK_RGB)):
        shades += [*np.linspace(paper, rgb, 8)[1:], *np.linspace(rgb, black, 5)[1:3]]
    palette = Image.new("P", (1, 1))
    palette.putpalette([part for shade in shades for part in _bytes(shade)])
    indexed = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    stream = io.BytesIO()
    next(indexed).save(stream, "GIF", save_all=True, append_images=indexed, duration=1000 // frames_per_s, loop=0)
    return stream.getvalue()


def mp4(frames: Iterator[Frame], frames_per_s: int) -> bytes:
    first = next(frames)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "flight.mp4"
        options = ["-crf", "20", "-preset", "veryfast", "-movflags", "+faststart"]
        writer = imageio_ffmpeg.write_frames(
            str(path), first.size, fps=frames_per_s, quality=None, macro_block_size=2, output_params=options
        )
        try:
            with closing(writer):
                writer.send(None)
                for frame in chain([first], frames):
                    writer.send(frame.tobytes())
            return path.read_bytes()
        except (OSError, RuntimeError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"ffmpeg failed: {cause}", f"Check for room in {folder}'s folder, or write a .gif"
            ) from None
