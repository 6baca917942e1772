"""Where a vehicle's rotors are, and the one allocation matrix that follows from that."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

MIN_ROTORS, MAX_ROTORS = 4, 8
CORNERS = ("front_right", "back_right", "back_left", "front_left")
NUMBERED = tuple(f"rotor_{number}" for number in range(1, MAX_ROTORS + 1))

type Spin = Literal["cw", "ccw"]
type Layout = Literal["x", "plus", "props-out", "hexa", "octo"]

# The count, and the first rotor's bearing in degrees and its spin. The rest follow clockwise, and alternate.
# Each is the frame of that name in PX4 and ArduCopter.
_LAYOUTS: dict[Layout, tuple[int, float, Spin]] = {
    "x": (4, 45.0, "ccw"),
    "plus": (4, 0.0, "cw"),
    "props-out": (4, 45.0, "cw"),
    "hexa": (6, 30.0, "ccw"),
    "octo": (8, 22.5, "cw"),
}
_CORNER_SIGNS = [[1, -1], [-1, -1], [-1, 1], [1, 1]]
_MIN_SPREAD_M = 0.0025
_MIN_INDEPENDENCE = 0.1
_MIN_HOVER_SHARE = 0.2
_ALIKE = 0.03  # of the frame's size, between two places that count as one


class Rotor(NamedTuple):
    """From the centre of mass. Its spin is as seen from above."""

    forward_m: float
    left_m: float
    spin: Spin

    @property
    def bearing_deg(self) -> float:
        """Clockwise from the nose."""
        return math.degrees(math.atan2(-self.left_m, self.forward_m))


def on_a_circle(arm_m: float, bearing_deg: float, spin: Spin) -> Rotor:
    bearing = math.radians(bearing_deg)
    return Rotor(round(arm_m * math.cos(bearing), 12) + 0.0, round(-arm_m * math.sin(bearing), 12) + 0.0, spin)


def named_layout(layout: Layout, arm_m: float) -> tuple[Rotor, ...]:
    count, bearing_deg, spin = _LAYOUTS[layout]
    spins: tuple[Spin, Spin] = spin, "cw" if spin == "ccw" else "ccw"
    return tuple(on_a_circle(arm_m, bearing_deg + index * 360 / count, spins[index % 2]) for index in range(count))


def stretched_x(x_m: float, y_m: float) -> tuple[Rotor, ...]:
    corners = zip(_CORNER_SIGNS, named_layout("x", 1.0), strict=True)
    return tuple(Rotor(forward * x_m, left * y_m, rotor.spin) for (forward, left), rotor in corners)


@dataclass(frozen=True)
class Allocation:
    """Rotors that are all alike, and all push straight up."""

    rotors: tuple[Rotor, ...]
    yaw_torque_m: float

    @cached_property
    def matrix(self) -> NDArray[np.float64]:
        """The thrust, and the torque about each body axis, that one newton from each rotor gives. A column a rotor."""
        yaw_m = {"cw": self.yaw_torque_m, "ccw": -self.yaw_torque_m}  # the body is turned against the rotor
        return np.array([(1.0, left_m, -forward_m, yaw_m[spin]) for forward_m, left_m, spin in self.rotors]).T

    @cached_property
    def _sizes(self) -> NDArray[np.float64]:
        """Of the matrix's rows, which differ by orders of magnitude."""
        return np.asarray(np.sqrt((self.matrix**2).mean(axis=1)))

    @cached_property
    def inverse(self) -> NDArray[np.float64]:
        """The newtons from each rotor that give one unit of thrust or torque, and nothing else, with least effort."""
        return np.linalg.pinv(self.matrix / self._sizes[:, None]) / self._sizes

    @cached_property
    def loads(self) -> NDArray[np.float64]:
        """Each rotor's thrust in a hover, over the mean."""
        return np.round(self.inverse[:, 0] * len(self.rotors), 12)

    @cached_property
    def factors(self) -> NDArray[np.float64]:
        """Each rotor's part in roll, pitch and yaw, a row each, scaled so that the largest on each axis is 1."""
        turning = self.inverse[:, 1:]
        return np.asarray(np.round(turning / abs(turning).max(axis=0), 12))

    @cached_property
    def arms_m(self) -> tuple[float, ...]:
        """About each axis: the torque for each newton of `factors`, over the number of rotors."""
        return tuple(float(f"{arm:.12g}") for arm in (self.matrix[1:] * self.factors.T).mean(axis=1))

    @cached_property
    def arm_m(self) -> float:
        """The rotors' mean distance from the centre of mass."""
        return float(np.hypot(*self.matrix[1:3]).mean())

    @cached_property
    def level_share(self) -> float:
        """The share of all the rotors' thrust that can be had with no torque. It is 1 on a balanced frame."""
        return float(1 / self.loads.max())

    @cached_property
    def swings(self) -> tuple[float, ...]:
        """For roll and for pitch: how much of its `factors` the rotors have room for, as a share of full thrust."""
        return tuple((self.level_share / np.ptp(self.factors[:, :2] / self.loads[:, None], axis=0)).tolist())

    @cached_property
    def names(self) -> tuple[str, ...]:
        at_corners = np.sign([rotor[:2] for rotor in self.rotors]).tolist() == _CORNER_SIGNS
        return CORNERS if at_corners else NUMBERED[: len(self.rotors)]

    @property
    def labels(self) -> list[str]:
        return [name.replace("_", " ") + " rotor" * (name in CORNERS) for name in self.names]

    @property
    def is_quad_x(self) -> bool:
        """Whether it has the corners, the order and the spins of the layout "x"."""
        spins = [rotor.spin for rotor in self.rotors]
        return self.names == CORNERS and spins == [rotor.spin for rotor in named_layout("x", 1.0)]

    def check(self) -> None:
        """Raises `ValueError`, with the reason, unless thrust and all three torques can be set apart in a hover."""
        _, roll, pitch, yaw = self.matrix
        if min(np.linalg.svd([roll - roll.mean(), pitch - pitch.mean()], compute_uv=False)) < _MIN_SPREAD_M * 2:
            axis = "roll" if roll.std() < _MIN_SPREAD_M else "pitch" if pitch.std() < _MIN_SPREAD_M else "turn about it"
            raise ValueError(f"the rotors lie on one line, so the vehicle cannot {axis}")
        if abs(yaw.sum()) == abs(yaw).sum():
            raise ValueError("the rotors all spin the same way, so the vehicle cannot control its yaw")
        rows = self.matrix / self._sizes[:, None]
        unexplained = rows[3] - rows[:3].T @ np.linalg.lstsq(rows[:3].T, rows[3])[0]
        if unexplained.std() < _MIN_INDEPENDENCE:
            raise ValueError(
                "with these spins the vehicle cannot yaw without also rolling or pitching; "
                "neighbours usually spin opposite ways"
            )
        if self.loads.min() < _MIN_HOVER_SHARE:
            raise ValueError(
                f"to hover with no torque, rotor {self.loads.argmin() + 1} would give {self.loads.min():.0%} of the "
                f"mean thrust, and it needs {_MIN_HOVER_SHARE:.0%} to steer with; positions count from the centre of "
                "mass, and about half the rotors must spin each way"
            )

    def is_like(self, other: Allocation) -> bool:
        """Whether each rotor has the same part to play. The frames may differ in length and in width."""
        if len(self.rotors) != len(other.rotors):
            return False
        return bool(abs(self.matrix / self._sizes[:, None] - other.matrix / other._sizes[:, None]).max() < _ALIKE)

    def mirrored(self, forward: int, left: int, with_spins: bool) -> list[int] | None:
        """Which rotor each becomes when those axes get those signs, or None if the frame is then another."""
        rows = (self.matrix / self._sizes[:, None])[1 : 4 if with_spins else 3].T
        images, free = rows * (left, forward, forward * left)[: rows.shape[1]], list(range(len(rows)))
        order = []
        for image in images:
            if (twin := next((i for i in free if abs(rows[i] - image).max() < _ALIKE), None)) is None:
                return None
            free.remove(twin)
            order.append(twin)
        return order

    def __str__(self) -> str:
        return ", ".join(f"{rotor.spin} at {rotor.bearing_deg % 360:.0f}°" for rotor in self.rotors)
