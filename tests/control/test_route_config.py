import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import flightrt
from flightrt.control.path_limits import LinkLimits
from flightrt.control.route_config import FigureEight
from flightrt.errors import InputError
from flightrt.vehicle.airframe import find_airframe
from tests.frames import parse


def airframe(thrust_to_weight=3.0, drag_per_s=0.0, drag_n_s2_m2=0.0, turning_rad_s2=500.0):
    return parse(
        f"format = 2\nmass_kg = 1.0\ndrag_per_s = {drag_per_s}\ndrag_n_s2_m2 = {drag_n_s2_m2}\n"
        f"rate_loop.max_acceleration_rad_s2 = {turning_rad_s2}\n"
        f'[rotors]\nlayout = "x"\narm_m = 0.2\nmax_thrust_n = {thrust_to_weight * 9.81 / 4}\n'
        "yaw_torque_m = 0.016\nlag_s = 0.025"
    )


def refusal(figure, *limits):
    try:
        figure.check(*limits)
    except InputError as error:
        return error
    return None


@pytest.mark.parametrize(
    ("figure", "vehicle", "link", "words"),
    [
        (FigureEight(20, 5), find_airframe("crazyflie"), None, "acceleration.*crazyflie's thrust"),
        (FigureEight(100, 10), airframe(10), None, "acceleration.*a tilt of 70 degrees"),
        (FigureEight(1.2, 2), airframe(10), None, "body rate.*any vehicle"),
        (FigureEight(0.2, 2), airframe(turning_rad_s2=5), None, "angular acceleration"),
        (FigureEight(20, 3), airframe(), LinkLimits(3.0), "speed.*through an autopilot"),
    ],
)
def test_a_refused_figure_names_the_limit_that_sets_its_period(figure, vehicle, link, words):
    assert re.search(words, refusal(figure, vehicle, link).cause)


@pytest.mark.parametrize(("name", "size_m", "period_s"), [("crazyflie-brushless", 2, 3.5), ("racer", 15.6, 5.78)])
def test_the_field_s_fast_figures_are_flown(name, size_m, period_s):
    figure = {"figure_eight": True, "size": size_m, "period": period_s}
    summary = flightrt.fly(airframe=name, duration=10, spawn=0, lockstep=True, **figure)
    assert summary.ok and summary.pilot == "actor" and summary.max_tilt_deg > 30 and summary.rmse_m < 0.03


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.builds(FigureEight, st.floats(0.1, 100), st.floats(2, 12)),
    st.builds(airframe, st.floats(1.11, 29), st.floats(0, 5), st.floats(0, 10), st.floats(5, 500)),
    st.sampled_from([LinkLimits(3.0, 1.5, 0.3, 50), None]),
    st.floats(1, 3),
)
def test_the_advised_figure_is_accepted_and_so_is_any_slower_one(figure, vehicle, link, slower):
    assume(error := refusal(figure, vehicle, link))
    advice = {name: float(value) for name, value in re.findall(r"--(period|size) ([\d.]+)", error.remedy)}
    for period_s in (advice["period"], min(advice["period"] * slower, 600)):
        assert not refusal(FigureEight(advice.get("size", figure.size_m), period_s), vehicle, link)


def test_where_no_period_will_do_a_size_is_advised():
    vehicle = airframe(1.11, drag_per_s=5, drag_n_s2_m2=10)
    size_m = float(re.search(r"--period 600 and --size (\S+)", refusal(FigureEight(100, 8), vehicle).remedy)[1])
    assert not refusal(FigureEight(size_m, 600), vehicle) and refusal(FigureEight(size_m + 0.1, 600), vehicle)
