"""MuJoCo's viewer on the ring of a flight. This runs in a `RenderProcess`."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import glfw
import mujoco
import mujoco.viewer
import numpy as np

from flightrt.control.law import LawShape
from flightrt.runtime.ring import Ring
from flightrt.tracing.records import Struct
from flightrt.vehicle.airframe import Airframe
from flightrt.viewer.scene import Scene, aim
from flightrt.viewer.shots import SHOT, TRAIL_S, pilot, readings

_FRAMES_PER_S = 30


def paint(
    pipe: int,
    shape: LawShape,
    ring_descriptor: int,
    airframe: Airframe,
    area: np.ndarray,
    floor_m: float,
    path_w: np.ndarray | None,
) -> None:
    """Writes a byte to `pipe` once the window is open."""
    if sys.platform != "darwin":  # there mjpython does this, on the thread that has to
        _require_window()
    ring, scene = Ring(shape, ring_descriptor), Scene(airframe, area, floor_m, path_w)
    shots = np.array([(0, area.mean(axis=0), (1, 0, 0, 0), area.mean(axis=0), 0)], SHOT)
    scene.place(shots[0])
    with mujoco.viewer.launch_passive(scene.model, scene.data, show_left_ui=False, show_right_ui=False) as viewer:
        with viewer.lock():
            aim(viewer.cam, area.mean(axis=0), max(25 * scene.radius_m, 1.5 * min(np.ptp(area, axis=0).max(), 2)))
            viewer.cam.type, viewer.cam.trackbodyid = (
                mujoco.mjtCamera.mjCAMERA_TRACKING,
                scene.model.body("airframe").id,
            )
        viewer.set_texts((None, None, "Waiting for the flight", None))
        viewer.sync()
        os.write(pipe, b"!")
        shots = shots[:0]
        while viewer.is_running():
            time.sleep(1 / _FRAMES_PER_S)
            row = ring.newest()
            if row and row.memory.setpoint.placed and row.flown_ns not in shots["flown_ns"][-1:]:
                if not len(shots):
                    _give_way()
                shots = np.append(shots[-round(TRAIL_S * _FRAMES_PER_S) :], _shot(row))
                with viewer.lock():
                    scene.place(shots[-1])
                    viewer.cam.lookat = shots[-1]["position_w"]  # left to itself, it may trail a fast vehicle
                    viewer.user_scn.ngeom = 0
                    scene.decorate(viewer.user_scn, shots)
                viewer.set_texts((None, None, f"{pilot(shots[-1])}\n{readings(shots[-1])}", None))
            viewer.sync()


def _require_window() -> None:
    """The viewer would wait for ever, or end without a reason, where this ends with one."""
    glfw.ERROR_REPORTING, usual = "raise", glfw.ERROR_REPORTING
    try:
        glfw.init()
        glfw.window_hint(glfw.VISIBLE, False)
        glfw.create_window(16, 16, "", None, None)
    except glfw.GLFWError as error:
        sys.exit(str(error).partition("b'")[2].rstrip("'") or str(error))
    glfw.terminate()
    glfw.ERROR_REPORTING = usual


def _shot(row: Struct) -> np.ndarray:
    estimate = row.memory.estimate
    vectors = estimate.translation.position_w, estimate.rotation.attitude, row.memory.setpoint.goal_w
    return np.array((row.flown_ns, *(np.frombuffer(v, np.float32) for v in vectors), row.memory.status.cause), SHOT)


def _give_way() -> None:
    """Without a GPU, drawing takes every core that it is given. A loop with real-time priority takes its own back."""
    if sys.platform != "linux":
        os.nice(19)
        return
    if os.sched_getparam(os.getppid()).sched_priority:
        return
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text("19")  # where sessions share the cores evenly, ours must not
    for thread in Path("/proc/self/task").iterdir():
        with suppress(OSError):
            os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))
