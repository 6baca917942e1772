"""What goes wrong after the last tick still fails the flight."""

import pytest

from flightrt.flight.offboard_options import Role
from flightrt.sim_bridge.scenario import Wind


@pytest.fixture
def rig(bench):
    return bench(wind=Wind.NONE).prepare()


def disarm(rig):
    return lambda: setattr(rig.autopilot, "armed", False)


def on_giving_back(rig, action):
    return rig.when(lambda: rig.offboard and rig.offboard._link.is_handing_over, action)


def test_a_disarm_while_the_vehicle_is_given_back(rig, sac):
    assert on_giving_back(rig.take_off(), disarm(rig)).fly(sac, Role.ENGAGE, 0.2).failure


def test_a_freeze_that_leaves_the_hand_over_to_the_standby(rig, sac):
    assert "froze" in on_giving_back(rig.take_off(), lambda: rig.freeze(2)).fly(sac, Role.ENGAGE, 0.2).failure


def test_a_fall_from_the_top_of_the_landing(rig, sac):
    assert (
        rig.when(lambda: "Landing" in rig.said, disarm(rig)).fly(sac, duration_s=0.2).failure == "the vehicle crashed"
    )


def test_a_link_that_is_lost_in_the_landing(rig, sac):
    outcome = rig.when(lambda: "Landing" in rig.said, rig.cut).fly(sac, duration_s=0.2)
    assert "lost before the vehicle had landed" in outcome.failure and rig.report.landed is False
