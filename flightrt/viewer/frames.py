"""Frames of a flight, drawn off screen: all of it from one place, and the vehicle from close by.

Along a trajectory so wide that the vehicle would be a dot, the first camera goes with it.
"""

import math
import os

import mujoco
import numpy as np

from flightrt.vehicle.airframe import Airframe
from flightrt.viewer.scene import AZIMUTH_DEG, ELEVATION_DEG, FIELD_DEG, MAX_GEOMS, Scene, aim

_MARGIN = 1.15
_CLOSE_UP_RADII, _FOLLOWING_RADII, _FARTHEST_RADII = 5.0, 70.0, 140.0


def paint(
    pipe: int,
    airframe: Airframe,
    shots: np.ndarray,
    shown: np.ndarray,
    floor_m: float,
    size: tuple[int, int],
    on_path: bool,
) -> None:
    """Writes the RGB bytes of a frame for each index in `shown`."""
    width, height = size
    places = np.concatenate([shots[name][shown[0] : shown[-1] + 1] for name in ("position_w", "goal_w")])
    path_w = shots["goal_w"][shown[0] :] if on_path else None
    scene = Scene(airframe, np.array([places.min(axis=0), places.max(axis=0)]), floor_m, path_w, size)
    far, near, options = mujoco.MjvCamera(), mujoco.MjvCamera(), mujoco.MjvOption()
    inset = height // 3
    aim(far, *_framing(places, scene.radius_m, (width - inset) / height))
    if follows := on_path and far.distance > _FARTHEST_RADII * scene.radius_m:
        far.distance = _FOLLOWING_RADII * scene.radius_m
    # The close-up has a strip at the right to itself, so that it never hides the flight.
    aside_w = _axes()[0] * far.distance * math.tan(math.radians(FIELD_DEG / 2)) * inset / height
    far.lookat += aside_w

    context = mujoco.GLContext(width, height)
    context.make_current()
    resources = mujoco.MjrContext(scene.model, mujoco.mjtFontScale.mjFONTSCALE_100)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, resources)
    drawn, pixels = mujoco.MjvScene(scene.model, MAX_GEOMS), np.empty((height, width, 3), np.uint8)
    whole, corner = mujoco.MjrRect(0, 0, width, height), mujoco.MjrRect(width - inset, height - inset, inset, inset)
    border = mujoco.MjrRect(corner.left - 1, corner.bottom - 1, inset + 1, inset + 1)
    with os.fdopen(pipe, "wb") as stream:
        for index in shown:
            scene.place(shots[index])
            if follows:
                far.lookat = shots[index]["position_w"] + aside_w
            mujoco.mjv_updateScene(scene.model, scene.data, options, None, far, mujoco.mjtCatBit.mjCAT_ALL, drawn)
            scene.decorate(drawn, shots[: index + 1], max(height / 180, 2))
            mujoco.mjr_render(whole, drawn, resources)
            mujoco.mjr_rectangle(border, 0.6, 0.64, 0.7, 1)
            aim(near, shots[index]["position_w"], _CLOSE_UP_RADII * scene.radius_m)
            mujoco.mjv_updateScene(scene.model, scene.data, options, None, near, mujoco.mjtCatBit.mjCAT_ALL, drawn)
            mujoco.mjr_render(corner, drawn, resources)
            mujoco.mjr_readPixels(pixels, None, whole, resources)
            stream.write(pixels[::-1].tobytes())


def _axes() -> np.ndarray:
    """The camera's right, up and forward."""
    azimuth, elevation = math.radians(AZIMUTH_DEG), math.radians(ELEVATION_DEG)
    right = np.array([math.sin(azimuth), -math.cos(azimuth), 0.0])
    forward = np.array([-right[1] * math.cos(elevation), right[0] * math.cos(elevation), math.sin(elevation)])
    return np.array([right, np.cross(right, forward), forward])


def _framing(places: np.ndarray, radius_m: float, aspect: float) -> tuple[np.ndarray, float]:
    """Where to look, and from how far, to see the vehicle at all of `places`."""
    seen = places @ _axes().T
    middle = (seen.min(axis=0) + seen.max(axis=0)) / 2
    seen -= middle
    slopes = math.tan(math.radians(FIELD_DEG / 2)) * np.array([aspect, 1.0]) / _MARGIN
    distance_m = ((np.abs(seen[:, :2]) + radius_m) / slopes - seen[:, 2:]).max()
    return middle @ _axes(), max(float(distance_m), 20 * radius_m)
