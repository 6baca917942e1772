import math

import numpy as np

from flightrt.vehicle.frames import swap_attitude, swap_body, swap_world
from flightrt.vehicle.geometry import Quat, Vec3


def test_known_values():
    facing_east = Quat(math.sqrt(0.5), 0, 0, math.sqrt(0.5))
    assert swap_world(Vec3(1, 2, -3)) == Vec3(2, 1, 3)
    np.testing.assert_allclose(list(swap_attitude(facing_east).euler()), [0, 0, 0], atol=1e-7)
    np.testing.assert_allclose(list(swap_attitude(Quat()).euler()), [0, 0, math.pi / 2], atol=1e-6)
    nose_up_facing_east = facing_east * Quat(math.cos(0.1), 0, math.sin(0.1), 0)
    np.testing.assert_allclose(list(swap_attitude(nose_up_facing_east).euler()), [0, -0.2, 0], atol=1e-6)


def test_a_converted_attitude_turns_converted_vectors_alike():
    random = np.random.default_rng(0)
    for _ in range(20):
        q, v = Quat(*random.normal(size=4)).normalized(), Vec3(*random.normal(size=3))
        np.testing.assert_allclose(list(swap_attitude(q).rotate(swap_body(v))), list(swap_world(q.rotate(v))))
