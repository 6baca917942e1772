"""A window on a flight, in a process of its own."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from flightrt.control.path_knots import goals_w
from flightrt.errors import InputError
from flightrt.flight.config import FlightConfig
from flightrt.runtime.ring import Ring
from flightrt.sim_bridge.scenario import TARGET_W
from flightrt.vehicle.geometry import Vec3
from flightrt.viewer.render_process import RenderProcess
from flightrt.viewer.shots import GRID_DROP_M

_INSTEAD = "record it with --log and see it with `flightrt render`"


def require_display() -> None:
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError("--view needs a display, and there is none", f"Fly on a desktop, or {_INSTEAD}")


@contextmanager
def viewer(config: FlightConfig, ring: Ring, is_simulated: bool) -> Iterator[None]:
    """Waits for the window to open. After that, nothing that happens to it reaches the flight."""
    home_w = TARGET_W if is_simulated else Vec3()
    corners = np.array([[*home_w], *(config.route.box(home_w) if config.route else ())])
    area = np.array([corners.min(axis=0), corners.max(axis=0)])
    floor_m = 0.0 if is_simulated else area[0, 2] - GRID_DROP_M
    path_w = goals_w(config.route.path) if config.route and config.route.path else None
    arguments = config.shape, ring.descriptor, config.airframe, area, floor_m, path_w
    renderer = RenderProcess("window", "glfw", *arguments, descriptors=(ring.descriptor,), python=_interpreter())
    with closing(renderer):
        if not renderer.read(1):
            raise InputError(
                f"The viewer could not open a window: {renderer.last_words()}",
                f"Check the display and its OpenGL driver (on Debian, libgl1 and libgl1-mesa-dri), or {_INSTEAD}",
            )
        yield


def _interpreter() -> str:
    """On macOS, MuJoCo's viewer runs only under mjpython, which it installs beside the interpreter."""
    if sys.platform == "darwin":
        if not (mjpython := Path(sys.executable).with_name("mjpython")).exists():
            raise InputError(f"On macOS --view needs {mjpython}", f"Reinstall mujoco there, or {_INSTEAD}")
        return str(mjpython)
    return sys.executable
