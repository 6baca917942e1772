"""The end of a flight: how the vehicle is given back, and trouble that comes after the last tick."""

import errno
from contextlib import suppress
from functools import partial

import pytest

from flightrt.firmware_interface.mavlink import ardupilot
from flightrt.flight.offboard_options import Role
from flightrt.flight.standby.handle import Standby
from flightrt.sim_bridge.scenario import Wind
from flightrt.vehicle.geometry import Quat
from tests.rehearsing import Killed


@pytest.fixture
def rig(bench):
    return bench(wind=Wind.NONE).prepare()


def disarm(rig):
    return lambda: setattr(rig.autopilot, "armed", False)


def on_giving_back(rig, action):
    return rig.when(lambda: rig.offboard and rig.offboard._link.is_handing_over, action)


def test_a_disarm_while_the_vehicle_is_given_back_fails_the_flight(rig, sac):
    assert on_giving_back(rig.take_off(), disarm(rig)).fly(sac, Role.ENGAGE, 0.2).failure


def test_a_freeze_that_leaves_the_hand_over_to_the_standby_fails_it(rig, sac):
    assert "froze" in on_giving_back(rig.take_off(), lambda: rig.freeze(2)).fly(sac, Role.ENGAGE, 0.2).failure


def test_a_fall_from_the_top_of_the_landing_is_a_crash(rig, sac):
    assert (
        rig.when(lambda: "Landing" in rig.said, disarm(rig)).fly(sac, duration_s=0.2).failure == "the vehicle crashed"
    )


def test_a_link_that_is_lost_in_the_landing_fails_it(rig, sac):
    outcome = rig.when(lambda: "Landing" in rig.said, rig.cut).fly(sac, duration_s=0.2)
    assert "lost before the vehicle had landed" in outcome.failure and rig.report.landed is False


@pytest.mark.parametrize("kind", ["ardupilot"])
@pytest.mark.parametrize("is_killed", [False, True])
def test_brake_is_given_the_lean_of_the_steady_wind_and_not_of_a_gust(rig, is_killed):
    plant, wind, leans = rig.body.vehicle.plant, [0.2, 0.0], []
    plant.blow = lambda *_, blow=plant.blow: blow(*wind)
    rig.take_off().in_flight(lambda: wind.__setitem__(1, 0.35), 6)
    rig.then(0.3, rig.kill if is_killed else lambda: rig.offboard.stop())
    rig.when(
        lambda: rig.autopilot.mode == rig.profile.hold, lambda: leans.append(Quat.of(rig.body.state.rotation.attitude))
    )
    with suppress(Killed):
        rig.fly(None, Role.ENGAGE, 10)
    assert [*leans[0].thrust_axis()][:2] == pytest.approx([-0.17, -0.05], abs=0.08)  # the gust alone is -0.32


@pytest.mark.parametrize("trouble", ["link", "uplink", "host"])
def test_setpoints_that_lapse_while_the_vehicle_is_given_back_fail_the_flight(rig, sac, trouble):
    def begin():
        rig.run(1) if trouble == "host" else rig.cut(down=trouble == "link")

    on_giving_back(rig.take_off(), begin).then(1, lambda: rig.cut(False, False))
    assert rig.fly(sac, Role.ENGAGE, 0.2).failure


@pytest.mark.parametrize("kind", ["ardupilot"])
def test_with_no_standby_to_be_had_a_stop_does_not_end_our_stay_for_a_pilot(rig, sac):
    rig.take_off().autopilot.radio_us = [1500] * 8

    def run_out_of_memory():
        def launch():
            raise OSError(errno.ENOMEM, "Cannot allocate memory")

        rig.standby.is_alive, rig.standby._launch, rig.standby.start = (
            False,
            launch,
            partial(Standby.start, rig.standby),
        )

    rig.in_flight(lambda: rig.switch_to(ardupilot.STABILIZE), 0.2).then(0.2, run_out_of_memory)
    rig.then(1.3, lambda: rig.offboard.stop()).then(0.5, lambda: rig.switch_to(ardupilot.LOITER)).fly(sac, Role.ENGAGE)
    assert rig.autopilot.mode == ardupilot.LOITER and "cannot stay in our place" in " ".join(rig.said)
