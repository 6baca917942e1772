"""The picture of a flight: the airframe to scale, its goal, the path ahead, and a trail in its pilot's colour."""

import math
from itertools import combinations, pairwise
from typing import Any

import mujoco
import numpy as np

from flightrt.control.timing import SECOND
from flightrt.vehicle.airframe import Airframe
from flightrt.viewer.path_ahead import MAX_SEGMENTS, PathAhead
from flightrt.viewer.shots import AHEAD_RGB, GOAL_RGB, INK_RGB, NOSE_RGB, PAPER_RGB, TRAIL_S, pilot_rgb

AZIMUTH_DEG, ELEVATION_DEG, FIELD_DEG = 105.0, -30.0, 30.0
MAX_GEOMS = 1000 + MAX_SEGMENTS
_SEGMENT_NS = SECOND // 20
_GRID_LINES = 20
_UNTURNED = np.eye(3).ravel()
_GRID_RGB, _PLUMB_RGB = (0.82, 0.85, 0.89), (0.6, 0.64, 0.7)
_MODEL = """
<mujoco model="flightrt">
  <statistic extent="{extent_m}" meansize="{radius_m}"/>
  <visual>
    <global fovy="{field_deg}" offwidth="{width}" offheight="{height}"/>
    <quality shadowsize="0" numslices="20" numstacks="8"/>
    <headlight ambient="0.6 0.6 0.6" diffuse="0.45 0.45 0.45" specular="0 0 0"/>
    <map znear="{nearest}" zfar="100"/>
  </visual>
  <default><geom contype="0" conaffinity="0" rgba="{ink} 1"/></default>
  <asset>
    <texture type="skybox" builtin="flat" rgb1="{paper}" rgb2="{paper}" width="8" height="48"/>
  </asset>
  <worldbody>
    <body name="airframe">
      <freejoint/>
      <inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
      {parts}
    </body>
  </worldbody>
</mujoco>
"""


def _text(rgb: tuple[float, ...]) -> str:
    return " ".join(map(str, rgb))


def _parts(places_m: list[tuple[float, float]], disc_m: float) -> str:
    unit = disc_m / 10
    parts = [
        f'<geom type="box" size="{5 * unit} {3.5 * unit} {1.5 * unit}"/>',
        f'<geom type="sphere" pos="{5 * unit} 0 0" size="{1.8 * unit}" rgba="{_text(NOSE_RGB)} 1"/>',  # the nose
    ]
    for index, (x, y) in enumerate(places_m):
        parts += [
            f'<geom type="capsule" fromto="0 0 {-unit / 100} {x} {y} 0" size="{0.9 * unit}"/>',
            f'<geom type="cylinder" pos="{x} {y} {unit}" size="{1.6 * unit} {2.6 * unit}"/>',
            f'<geom name="disc{index}" type="cylinder" pos="{x} {y} {2.8 * unit}" size="{disc_m} {0.15 * unit}"/>',
        ]
    return "\n".join(parts)


class Scene:
    def __init__(
        self,
        airframe: Airframe,
        area: np.ndarray,
        floor_m: float,
        path_w: np.ndarray | None,
        size: tuple[int, int] = (64, 64),
    ) -> None:
        """`area` is the low and the high corner of where the flight goes. `size` is that of the largest frame.

        `path_w` is where the goal goes along a trajectory, if there is one.
        """
        # Coaxial rotors are drawn as one.
        places_m = list(dict.fromkeys((rotor.forward_m, rotor.left_m) for rotor in airframe.allocation.rotors))
        arm_m = max(math.hypot(*place) for place in places_m)
        # An airframe file gives no propeller, and this is the usual proportion.
        disc_m = 0.36 * max(min(math.dist(*pair) for pair in combinations(places_m, 2)), 0.2 * arm_m)
        self.radius_m = arm_m + disc_m
        extent_m = max(float(np.ptp(area, axis=0).max()), 10 * self.radius_m, 2.0)
        self.model = mujoco.MjModel.from_xml_string(
            _MODEL.format(
                extent_m=extent_m,
                radius_m=self.radius_m,
                nearest=min(0.002, self.radius_m / extent_m),
                field_deg=FIELD_DEG,
                width=size[0],
                height=size[1],
                ink=_text(INK_RGB),
                paper=_text(PAPER_RGB),
                parts=_parts(places_m, disc_m),
            )
        )
        self.data = mujoco.MjData(self.model)
        self._discs = [self.model.geom(f"disc{index}").id for index in range(len(places_m))]
        self._floor_m, self._ahead = floor_m, None if path_w is None else PathAhead(path_w, self.radius_m)
        cell_m = 10.0 ** math.floor(math.log10(extent_m / 2))
        x, y = np.round(area.mean(axis=0)[:2] / cell_m) * cell_m
        steps = cell_m * np.arange(-_GRID_LINES, _GRID_LINES + 1)
        self._grid = [[(x + step, y + end, floor_m) for end in steps[[0, -1]]] for step in steps]
        self._grid += [[(x + end, y + step, floor_m) for end in steps[[0, -1]]] for step in steps]

    def place(self, shot: np.void) -> None:
        self.data.qpos = [*shot["position_w"], *shot["attitude"]]
        self.model.geom_rgba[self._discs] = (*pilot_rgb(shot), 0.8)
        mujoco.mj_forward(self.model, self.data)

    def decorate(self, drawn: Any, shots: np.ndarray, line_px: float = 2.0) -> None:
        """Add the rest to the MjvScene `drawn`. The last of `shots` is now."""
        now = shots[-1]
        for from_w, to_w in self._grid:
            _line(drawn, from_w, to_w, _GRID_RGB, line_px / 2)
        _line(drawn, now["position_w"], (*now["position_w"][:2], self._floor_m), _PLUMB_RGB, line_px / 2)
        for from_w, to_w in pairwise(self._ahead.beyond(now["goal_w"]) if self._ahead else ()):
            _line(drawn, from_w, to_w, AHEAD_RGB, line_px / 2)
        # The corners fall on fixed times, so that the trail stays still from one frame to the next.
        corners_ns = (now["flown_ns"] // _SEGMENT_NS - np.arange(TRAIL_S * SECOND // _SEGMENT_NS)) * _SEGMENT_NS
        corners = np.unique(np.searchsorted(shots["flown_ns"], corners_ns.astype(np.int64)))
        for before, after in pairwise([*shots[corners], now]):
            _line(drawn, before["goal_w"], after["goal_w"], GOAL_RGB, line_px / 2)
            _line(drawn, before["position_w"], after["position_w"], pilot_rgb(after), line_px)
        _add(drawn, mujoco.mjtGeom.mjGEOM_SPHERE, (*GOAL_RGB, 0.55), now["goal_w"], 0.25 * self.radius_m)


def aim(camera: Any, at_w: np.ndarray, distance_m: float) -> None:
    camera.lookat, camera.distance, camera.azimuth, camera.elevation = at_w, distance_m, AZIMUTH_DEG, ELEVATION_DEG


def _add(drawn: Any, kind: Any, rgba: tuple[float, ...], at_w: Any, size_m: float) -> Any:
    geom = drawn.geoms[drawn.ngeom]
    drawn.ngeom += 1
    mujoco.mjv_initGeom(geom, kind, np.full(3, size_m), at_w, _UNTURNED, np.array(rgba, np.float32))
    return geom


def _line(drawn: Any, from_w: Any, to_w: Any, rgb: tuple[float, ...], width_px: float) -> None:
    geom = _add(drawn, mujoco.mjtGeom.mjGEOM_LINE, (*rgb, 1.0), from_w, 0.0)
    mujoco.mjv_connector(geom, mujoco.mjtGeom.mjGEOM_LINE, width_px, from_w, to_w)
