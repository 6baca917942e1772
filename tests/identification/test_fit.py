from dataclasses import astuple, fields, replace
from functools import cache

import numpy as np
import pytest

import flightrt
from flightrt.errors import InputError
from flightrt.identification.airframe import rotor_figures
from flightrt.identification.airframe_file import airframe_toml
from flightrt.identification.fit import identify
from flightrt.identification.frame import gather_known
from flightrt.identification.result import NoAirframe
from flightrt.identification.rotors import fit_rotors
from flightrt.identification.segments import find_spans, to_segments
from flightrt.identification.signals import Frame, Series
from flightrt.identification.steady import fit_hover
from flightrt.vehicle.airframe import Airframe, RateLoop, find_airframe
from flightrt.vehicle.allocation import named_layout
from tests.hidden_vehicles import ARDUCOPTER_RATES, PX4_RATES, Hidden, fly_autopilot, fly_realistic, thinned

pytestmark = pytest.mark.heavy

SEED = 2  # an X500
ROTORS = "thrust_to_weight", "rotor_lag_s", "roll_inertia_kg_m2", "pitch_inertia_kg_m2"
autopilot = cache(fly_autopilot)


@cache
def excited():
    return fly_realistic(SEED, excite=True)


@cache
def identified():
    flight, mass_kg, _ = excited()
    return identify([flight], mass_kg, None)


def changed(flight, **signals):
    """Each keyword changes the values of one signal, or takes it out."""
    (stretch,) = flight.stretches
    parts = {
        name: change and Series(getattr(stretch, name).times_s, change(getattr(stretch, name).values))
        for name, change in signals.items()
    }
    return replace(flight, stretches=(replace(stretch, **parts),))


def first(flight, duration_s):
    (stretch,) = flight.stretches
    logged = {part.name: series for part in fields(stretch) if (series := getattr(stretch, part.name))}
    cut = {name: series.between(0, duration_s) for name, series in logged.items()}
    return replace(flight, stretches=(replace(stretch, **cut),))


def bases(found, *names):
    return {found.values[name].basis for name in names}


def assert_holds(found, truth, names):
    assert [name for name in names if not found.values[name].low <= truth[name] <= found.values[name].high] == []


def assert_every_assumption_has_advice(found):
    advised = {name for advice in found.advice for name in advice.quantities}
    assert advised == {name for name, interval in found.values.items() if interval.basis == "assumed"}


def test_an_excited_flight_measures_the_vehicle():
    found, truth = identified(), excited()[2]
    for name in (*ROTORS, "rate_half_rise_s", "curve"):
        assert found.values[name].value == pytest.approx(truth[name], rel=0.06), name
        assert found.values[name].basis == "measured"
    assert_holds(found, truth, truth)
    assert_every_assumption_has_advice(found)


def test_the_airframe_has_the_figures_of_its_intervals_and_flies():
    airframe, values = identified().airframe, identified().values
    assert airframe.thrust_to_weight == pytest.approx(values["thrust_to_weight"].value, rel=2e-3)
    assert airframe.inertia[:2] == (values["roll_inertia_kg_m2"].value, values["pitch_inertia_kg_m2"].value)
    assert airframe.rotors.lag_s == values["rotor_lag_s"].value
    assert flightrt.fly(policy="pid", airframe=airframe, duration=4, spawn=0.3, lockstep=True).ok


def test_step_responses_are_half_done_at_their_half_rise():
    assert [step.axis for step in identified().step_responses] == ["roll", "pitch", "yaw"]
    for step in identified().step_responses:
        assert np.interp(step.half_rise_s.value, step.times_s, step.response) == pytest.approx(0.5, abs=0.05)
        assert (step.low <= step.high).all()


def test_only_a_vehicles_own_rate_loop_sets_its_gain():
    flight, mass_kg, _ = autopilot(4, "sticks")
    found = identify([flight], mass_kg, None)
    assert found.airframe.rate_half_rise_s == pytest.approx(found.values["rate_half_rise_s"].value, rel=1e-3)
    assert identified().airframe.rate_loop.gain_per_s is None


def test_a_heavy_vehicles_assumed_rate_loop_is_the_one_in_its_intervals():
    flight = replace(first(autopilot(SEED, "quiet hover")[0], 4), frame=Frame())
    found = identify([flight], 22.0, None)
    assert bases(found, "rate_half_rise_s") == {"assumed"}
    assert found.airframe.rate_half_rise_s == pytest.approx(found.values["rate_half_rise_s"].value, rel=0.15)


def test_a_gain_that_the_flight_did_not_set_is_marked_as_given():
    start = identified().airframe.model_copy(update={"rate_loop": RateLoop(gain_per_s=12.0)})
    assert b"gain_per_s = 12.0  # given" in airframe_toml(start, ["a.mcap"], start)


def test_a_loop_too_quick_for_a_proportional_one_gets_a_gain_that_still_flies():
    flight, mass_kg, _ = excited()
    found = identify([replace(flight, frame=replace(flight.frame, has_own_rate_loop=False))], mass_kg, None)
    assert (
        found.values["rate_half_rise_s"].high < found.airframe.rate_half_rise_s < identified().airframe.rate_half_rise_s
    )
    assert flightrt.fly(policy="pid", airframe=found.airframe, duration=4, spawn=0.3, lockstep=True).ok


def test_a_start_that_is_wrong_by_two_does_not_sway_a_measurement():
    (flight, mass_kg, _), content = excited(), Hidden.draw(SEED).airframe.model_dump(exclude_none=True)
    content["inertia_kg_m2"] = [each / 2 for each in content["inertia_kg_m2"]]
    content["rotors"]["lag_s"] *= 2
    found = identify([flight], mass_kg, Airframe.model_validate(content))
    for name in ROTORS:
        assert found.values[name].value == pytest.approx(identified().values[name].value, rel=0.02)


@pytest.mark.parametrize("unknown", ["mass_kg", "arm_m"])
def test_inertia_is_assumed_without_the_mass_or_the_arms(unknown):
    flight, mass_kg, truth = excited()
    if unknown == "arm_m":
        flight = replace(flight, frame=Frame(named_layout("x", 1.414)))
    found = identify([flight], None if unknown == "mass_kg" else mass_kg, None)
    assert bases(found, unknown, "roll_inertia_kg_m2", "pitch_inertia_kg_m2") == {"assumed"}
    assert bases(found, "roll_effectiveness_rad_s2", "rotor_lag_s", "thrust_to_weight") == {"measured"}
    assert_holds(found, truth, ROTORS)
    assert_every_assumption_has_advice(found)
    assert found.airframe.max_acceleration_rad_s2 == pytest.approx(
        identified().airframe.max_acceleration_rad_s2, rel=0.03
    )


def test_what_an_earlier_file_assumed_stays_assumed_until_it_is_corrected():
    flight, mass_kg, _ = excited()
    flight = replace(flight, frame=Frame(named_layout("x", 1.414)))
    start = identify([flight], None, None).airframe
    assert bases(identify([flight], None, start), "mass_kg", "arm_m", "roll_inertia_kg_m2") == {"assumed"}
    weighed = gather_known([flight], None, start.model_copy(update={"mass_kg": mass_kg}))
    assert weighed.mass_kg.is_measured and not weighed.arm_m.is_measured
    assert gather_known([excited()[0]], None, start).arm_m.value == pytest.approx(
        identified().airframe.allocation.arm_m
    )


def test_arms_that_no_inertia_can_suit_are_doubted():
    flight, mass_kg, _ = excited()
    found = identify([replace(flight, frame=Frame(named_layout("x", 1.2), is_to_scale=True))], mass_kg, None)
    assert "nearest possible inertia" in found.advice[0].reason
    assert found.airframe.inertia[0] > found.values["roll_inertia_kg_m2"].value


def test_motors_in_the_wrong_order_measure_no_inertia():
    flight, mass_kg, _ = excited()
    found = identify([changed(flight, rotors=lambda values: values[:, [2, 3, 0, 1]])], mass_kg, None)
    assert bases(found, "roll_inertia_kg_m2", "pitch_inertia_kg_m2") == {"assumed"}
    assert "order" in found.advice[0].remedy


def test_a_log_of_the_collective_alone_measures_thrust_and_no_torque():
    flight, mass_kg, truth = excited()
    flight = changed(flight, rotors=lambda values: values.mean(axis=1, keepdims=True).repeat(4, axis=1))
    found = identify([flight], mass_kg, None)
    assert bases(found, "roll_inertia_kg_m2", "pitch_inertia_kg_m2", "imbalance") == {"assumed"}
    assert bases(found, "rotor_lag_s", "rate_half_rise_s") == {"measured"}
    assert_holds(found, truth, ROTORS)


def test_the_motors_and_the_imu_are_enough():
    flight, mass_kg, truth = excited()
    optional = dict.fromkeys(("attitude", "velocity_w", "position_w", "rate_setpoints_b", "excitation"))
    found = identify([changed(flight, **optional)], mass_kg, None)
    assert bases(found, "rotor_lag_s", "roll_inertia_kg_m2") == {"measured"}
    assert bases(found, "rate_half_rise_s", "drag_per_s") == {"assumed"}
    assert_holds(found, truth, ROTORS)
    assert found.prediction("position") is None
    assert found.prediction("body rates").error_ratio < 0.3


@pytest.mark.parametrize("style", ["quiet hover", "gusty hover"])
@pytest.mark.parametrize("rates_hz", [PX4_RATES, ARDUCOPTER_RATES], ids=["px4", "arducopter"])
def test_feedback_in_a_hover_is_not_taken_for_the_vehicle(style, rates_hz):
    flight, mass_kg, truth = autopilot(SEED, style)
    found = identify([thinned(flight, rates_hz)], mass_kg, None)
    assert bases(found, "thrust_to_weight", "roll_inertia_kg_m2", "pitch_inertia_kg_m2") == {"assumed"}
    assert bases(found, "hover_signal", "imbalance") == {"measured"}
    assert_holds(found, truth, truth)
    assert_every_assumption_has_advice(found)


def test_sticks_measure_the_lag_through_px4s_slow_motor_log():
    flight, mass_kg, truth = autopilot(4, "sticks")
    found = identify([thinned(flight, PX4_RATES)], mass_kg, None)
    assert bases(found, "rotor_lag_s", "rate_half_rise_s") == {"measured"}
    assert_holds(found, truth, truth)


def test_a_figure_measures_drag_and_is_predicted():
    flight, mass_kg, truth = autopilot(SEED, "figure-eight")
    found = identify([thinned(flight, PX4_RATES)], mass_kg, None)
    assert bases(found, "drag_per_s") == {"measured"}
    assert found.values["drag_per_s"].value == pytest.approx(truth["drag_per_s"], abs=0.05)
    assert found.prediction("position").error_ratio < 0.3
    assert found.prediction("position").times_s.min() > 0.7 * 24


def test_logs_add_up_to_what_neither_tells_alone():
    eight, mass_kg, truth = autopilot(SEED, "figure-eight")
    found = identify([eight, excited()[0]], mass_kg, None)
    assert bases(found, "drag_per_s", *ROTORS) == {"measured"}
    assert_holds(found, truth, (*ROTORS, "drag_per_s"))


@pytest.mark.parametrize(
    ("signal", "factor", "cause"), [("rotors", 0.7, "hover signal"), ("rates_b", 1.5, "roll effectiveness")]
)
def test_logs_of_two_vehicles_with_one_frame_are_refused(signal, factor, cause):
    flight, mass_kg, _ = excited()
    with pytest.raises(NoAirframe, match=f"not of one vehicle.*{cause}"):
        identify([flight, changed(flight, **{signal: lambda values: factor * values})], mass_kg, None)


def fitted_with(**figures):
    """The rotors' figures from a fit that moved only these parameters, each to a mean and a spread."""
    flight, mass_kg, _ = excited()
    segments, known = to_segments(find_spans([flight]), [flight]), gather_known([flight], mass_kg, None)
    fit = fit_rotors(segments, known)
    means, spreads = np.transpose([figures.get(name, astuple(prior)) for name, prior in fit.priors.items()])
    fit = replace(fit, best=dict(zip(fit.priors, means, strict=True)), covariance=np.diag(spreads**2))
    found = rotor_figures(fit, fit_hover(segments, known.airframe), known, 0.002)
    return {name: figure.interval for name, figure in found.items()}


def test_a_curve_that_may_be_most_of_its_range_is_assumed():
    assert fitted_with(squareness=(0.5, 0.25))["curve"].basis == "assumed"
    beyond = fitted_with(squareness=(1.1, 0.01))["curve"]
    assert beyond.basis == "measured" and beyond.low < 0.9


def test_weak_signs_of_a_short_lag_do_not_rule_out_a_long_one():
    lag, usual = fitted_with(log_lag=(np.log(0.02), 0.45))["rotor_lag_s"], fitted_with()["rotor_lag_s"]
    assert (lag.value, lag.high) == pytest.approx((0.02, usual.high), rel=0.03) and lag.basis == "assumed"


def test_a_log_of_a_vehicle_that_leans_on_the_ground_is_left_out():
    flight, mass_kg, _ = autopilot(SEED, "quiet hover")
    grounded = changed(flight, rotors=lambda signals: signals * [0.3, 0.3, 0.8, 0.8])
    assert identify([grounded, flight], mass_kg, None).values == identify([flight], mass_kg, None).values


def test_twisted_arms_are_an_imbalance_and_no_fault():
    flight, mass_kg, _ = autopilot(SEED, "quiet hover")
    found = identify([changed(flight, rotors=lambda signals: signals * [0.5, 1, 0.5, 1])], mass_kg, None)
    assert found.values["imbalance"].low > 0.5


def test_a_prediction_reads_no_motion_from_after_its_start():
    flight, mass_kg, _ = excited()

    def later(values):
        return values + 0.5 * (np.arange(len(values)) > 0.9 * len(values))[:, None]

    moved = changed(flight, **dict.fromkeys(("rates_b", "specific_force_b", "velocity_w", "position_w"), later))
    before, after = identified().prediction("position"), identify([moved], mass_kg, None).prediction("position")
    began_earlier = before.times_s - before.horizon_s < 0.9 * 24 - 0.05
    assert abs(after.truth - before.truth)[began_earlier].max() > 0.4
    np.testing.assert_allclose(after.predicted[began_earlier], before.predicted[began_earlier], atol=1e-6)


def test_a_brief_flight_gives_an_airframe_and_no_prediction():
    flight, mass_kg, truth = autopilot(SEED, "quiet hover")
    found = identify([first(flight, 3.5)], mass_kg, None)
    assert found.predictions == ()
    assert_holds(found, truth, ROTORS)


def test_signals_that_never_change_measure_no_dynamics():
    flight, mass_kg, _ = autopilot(SEED, "quiet hover")
    steady = {part.name: lambda values: values * 0 + values[0] for part in fields(flight.stretches[0])[:10]}
    found = identify([changed(first(flight, 12), **steady)], mass_kg, None)
    assert bases(found, *ROTORS, "rate_half_rise_s", "drag_per_s") == {"assumed"}
    assert all(np.isfinite(prediction.predicted).all() for prediction in found.predictions)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda flight: [], "no stretch of 3 s"),
        (lambda flight: [first(flight, 2.0)], "no stretch of 3 s"),
        (lambda flight: [changed(flight, specific_force_b=lambda force: -force)], "reads -1 g"),
        (lambda flight: [changed(flight, rotors=lambda signals: signals * [1, 1, 0.4, 0.4])], "on the ground"),
        (lambda flight: [changed(flight, rotors=lambda signals: signals * [1, 1, 0, 1])], "Rotor 3"),
        (lambda flight: [flight, replace(flight, frame=Frame(named_layout("plus", 0.2)))], "different frames"),
        (lambda flight: [flight, replace(flight, frame=Frame(named_layout("x", 0.5), True))], "arms of"),
        (lambda flight: [flight, changed(flight, rotors=lambda each: each[:, [0, 1, 2, 3, 0, 1]])], "different frames"),
        (
            lambda flight: [changed(replace(flight, frame=Frame()), rotors=lambda each: each[:, [0, 1, 2, 3, 0]])],
            "5 rotors",
        ),
    ],
)
def test_logs_that_give_no_airframe_say_why(spoil, cause):
    with pytest.raises(NoAirframe, match=cause):
        identify(spoil(autopilot(SEED, "quiet hover")[0]), 2.0, None)


def test_a_start_or_a_mass_of_another_vehicle_is_refused():
    flight = autopilot(SEED, "quiet hover")[0]
    with pytest.raises(NoAirframe, match="4 rotors, and hexacopter has 6"):
        identify([flight], None, find_airframe("hexacopter"))
    with pytest.raises(InputError, match="kilograms"):
        identify([flight], 2000.0, None)
    with pytest.raises(InputError, match="too much for arms"):
        identify([replace(flight, frame=Frame())], 33.0, find_airframe("crazyflie"))
