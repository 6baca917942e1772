"""Vectors and rotations, on plain or traced scalars.

The world is z-up, the body is forward-left-up, and a quaternion turns body vectors into world vectors.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flightrt.tracing.functions import atan2
from flightrt.tracing.scalar import Scalar, clip, maximum, minimum, round_even, sqrt

GRAVITY = 9.81
TINY = 1e-9  # keeps a division by a length finite


@dataclass(frozen=True)
class Vec3:
    x: Scalar = 0.0
    y: Scalar = 0.0
    z: Scalar = 0.0

    __array_ufunc__ = None  # numpy scalars then defer to __rmul__

    @staticmethod
    def of(struct: Any) -> Vec3:
        """From native memory, and far quicker than `load`."""
        return Vec3(struct.x, struct.y, struct.z)

    def __iter__(self) -> Iterator[Scalar]:
        return iter((self.x, self.y, self.z))

    def __add__(self, other: Vec3) -> Vec3:
        return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: Vec3) -> Vec3:
        return Vec3(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor: Scalar) -> Vec3:
        return Vec3(self.x * factor, self.y * factor, self.z * factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Scalar) -> Vec3:
        return self * (1 / divisor)

    def times(self, other: Vec3) -> Vec3:
        """Axis by axis."""
        return Vec3(self.x * other.x, self.y * other.y, self.z * other.z)

    def dot(self, other: Vec3) -> Scalar:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: Vec3) -> Vec3:
        return Vec3(
            self.y * other.z - self.z * other.y,
            self.z * other.x - self.x * other.z,
            self.x * other.y - self.y * other.x,
        )

    def norm(self) -> Scalar:
        return sqrt(self.dot(self))

    def limited(self, length: Scalar) -> Vec3:
        """The same direction, no longer than `length`."""
        return self * minimum(length / maximum(self.norm(), TINY), 1.0)

    def clipped(self, most: Vec3) -> Vec3:
        """Axis by axis, to either side."""
        return Vec3(*(clip(part, -limit, limit) for part, limit in zip(self, most, strict=True)))

    def horizontal(self) -> Vec3:
        return Vec3(self.x, self.y, 0.0)


UP = Vec3(0.0, 0.0, 1.0)


@dataclass(frozen=True)
class Quat:
    w: Scalar = 1.0
    x: Scalar = 0.0
    y: Scalar = 0.0
    z: Scalar = 0.0

    @staticmethod
    def of(struct: Any) -> Quat:
        return Quat(struct.w, struct.x, struct.y, struct.z)

    def __iter__(self) -> Iterator[Scalar]:
        return iter((self.w, self.x, self.y, self.z))

    def __mul__(self, other: Quat) -> Quat:
        a, b = self.vector(), other.vector()
        return Quat(self.w * other.w - a.dot(b), *(b * self.w + a * other.w + a.cross(b)))

    def vector(self) -> Vec3:
        return Vec3(self.x, self.y, self.z)

    def norm(self) -> Scalar:
        return sqrt(self.w * self.w + self.vector().dot(self.vector()))

    def normalized(self) -> Quat:
        scale = 1 / maximum(self.norm(), TINY)
        return Quat(*(part * scale for part in self))

    def inverse(self) -> Quat:
        return Quat(self.w, -self.x, -self.y, -self.z)

    def rotate(self, v: Vec3) -> Vec3:
        twice = self.vector().cross(v) * 2
        return v + twice * self.w + self.vector().cross(twice)

    def unrotate(self, v: Vec3) -> Vec3:
        return self.inverse().rotate(v)

    def rows(self) -> tuple[Vec3, Vec3, Vec3]:
        """The rotation matrix. Its last row is the world's up direction, in the body frame."""
        w, x, y, z = self
        return (
            Vec3(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
            Vec3(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
            Vec3(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
        )

    def thrust_axis(self) -> Vec3:
        """The body's z axis, in the world frame."""
        return Vec3(*(row.z for row in self.rows()))

    def heading(self) -> Quat:
        """The turn about the vertical that is left when the tilt is taken out by the shortest way."""
        return Quat(self.w + TINY, 0.0, 0.0, self.z).normalized()

    def euler(self) -> Vec3:
        """Roll, pitch and yaw, for the rotation Rz(yaw) Ry(pitch) Rx(roll)."""
        first, second, third = self.rows()
        pitch = atan2(-third.x, sqrt(third.y * third.y + third.z * third.z))
        return Vec3(atan2(third.y, third.z), pitch, atan2(second.x, first.x))


def tilt(axis: Vec3) -> Scalar:
    """The angle between `axis` and z, in radians."""
    return atan2(axis.horizontal().norm(), axis.z)


def leaning(force_w: Vec3) -> Quat:
    """The shortest turn that takes z along `force_w`, which is not straight down."""
    return Quat(force_w.norm() + force_w.z, -force_w.y, force_w.x, 0.0).normalized()


def heading_rad(heading: Quat) -> Scalar:
    """The angle of a turn about the vertical."""
    return 2 * atan2(heading.z, heading.w)


def wrapped(angle_rad: Scalar) -> Scalar:
    """The same angle, within half a turn of zero."""
    return angle_rad - math.tau * round_even(angle_rad / math.tau)
