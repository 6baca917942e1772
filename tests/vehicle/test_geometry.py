import math

import mujoco
import numpy as np
import pytest

from flightrt.vehicle.geometry import Quat, Vec3, tilt


def about(axis, angle):
    return Quat(math.cos(angle / 2), *(np.eye(3)[axis] * math.sin(angle / 2)))


def test_rotations_agree_with_mujoco_s():
    random, matrix, product = np.random.default_rng(0), np.zeros(9), np.zeros(4)
    for _ in range(50):
        a, b, v = Quat(*random.normal(size=4)).normalized(), Quat(*random.normal(size=4)), random.normal(size=3)
        mujoco.mju_quat2Mat(matrix, list(a))
        mujoco.mju_mulQuat(product, list(a), list(b))
        np.testing.assert_allclose([list(row) for row in a.rows()], matrix.reshape(3, 3), atol=1e-12)
        np.testing.assert_allclose(list(a.rotate(Vec3(*v))), matrix.reshape(3, 3) @ v, atol=1e-12)
        np.testing.assert_allclose(list(a.unrotate(Vec3(*v))), v @ matrix.reshape(3, 3), atol=1e-12)
        np.testing.assert_allclose(list(a * b), product, atol=1e-12)


def test_euler_angles_heading_and_tilt():
    np.testing.assert_allclose(
        list((about(2, 2.5) * about(1, -0.4) * about(0, 0.3)).euler()), [0.3, -0.4, 2.5], atol=1e-6
    )
    leaning = about(2, 2.5) * about(1, 1.2)
    np.testing.assert_allclose(list(leaning.heading()), list(about(2, 2.5)), atol=1e-6)
    assert tilt(leaning.thrust_axis()) == pytest.approx(1.2, abs=1e-6)
