"""A gain in a loop whose disturbance is as large as its set-point."""

from types import SimpleNamespace

import numpy as np
import pytest

from flightrt.identification.estimates import Gaussian
from flightrt.identification.moments import Equation, solve
from flightrt.identification.segments import STEP_S, Sampled
from flightrt.identification.spectra import Instrument, find_spectra

GAIN, FEEDBACK = 2.0, 1.0


def closed_loop(seed, asked_size=1.0):
    asked, disturbance = np.random.default_rng(seed).normal(size=(2, 6000)) * [[asked_size], [2.0]]
    command = (asked - FEEDBACK * disturbance) / (1 + FEEDBACK * GAIN)
    response = GAIN * command + disturbance
    segment = SimpleNamespace(excitation=Sampled(asked[:, None] * 3, STEP_S), asked_turning_b=None)
    return find_spectra([segment], [[Sampled(response, STEP_S), Sampled(command, STEP_S)]], 0, manoeuvre=np.inf)


def fit_gain(spectra, sign=1):
    equation = Equation(spectra, lambda parameters, s: np.full((1, len(s)), sign * np.exp(parameters["log_gain"])))
    return solve({"log_gain": Gaussian(0.0, 1.0)}, {"loop": equation})


def test_an_instrument_finds_the_gain_that_feedback_hides():
    """A regression gives 0.8 here. The interval should hold the truth about nine times in ten."""
    spectra = [closed_loop(seed, asked_size=2.5) for seed in range(40)]
    gains = np.exp([fit_gain(each).draws("gain")["log_gain"] for each in spectra])
    low, high = np.quantile(gains, [0.05, 0.95], axis=1)
    assert {each.instrument for each in spectra} == {Instrument.EXCITATION}
    assert np.median(gains) == pytest.approx(GAIN, rel=0.05)
    assert ((low < GAIN) & (high > GAIN)).mean() >= 0.8 and np.median(high / low) < 1.4


def test_a_weak_instrument_is_not_used():
    assert [closed_loop(seed, asked_size=0.02) for seed in range(10)] == [None] * 10


def test_an_equation_that_the_model_cannot_meet_leaves_the_prior():
    posterior = fit_gain(closed_loop(0, asked_size=10), sign=-1)
    assert not posterior.equations and not posterior.measures("log_gain")
    assert posterior.best == {"log_gain": 0.0}
