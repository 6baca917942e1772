"""A vehicle against the intervals in its airframe file."""

import pytest

from flightrt.flight.config import FlightConfig
from flightrt.flight.offboard_options import Role
from flightrt.flight.summary import summarize
from flightrt.sim_bridge.mismatch import ModelMismatch
from flightrt.sim_bridge.scenario import Scenario, Wind
from flightrt.vehicle.airframe import RateLoop
from tests.rehearsing import X500
from tests.wrong_files import fly_on, identified

FILE = identified(X500)
HEAVIER = X500.model_copy(update={"mass_kg": 2.3})
SLOWER = X500.model_copy(update={"rate_loop": RateLoop(gain_per_s=7)})


@pytest.mark.parametrize(
    ("truth", "mass", "words"), [(X500, 1, []), (X500, 1.15, ["more thrust"]), (SLOWER, 1, ["rate loop"])]
)
def test_the_summary_says_what_has_changed(truth, mass, words):
    config = FlightConfig(None, FILE, Scenario(Wind.COMPOSITE, mismatch=ModelMismatch(mass_factor=mass)), duration_s=10)
    changes = summarize(config, fly_on(truth, config), "nowhere", True).changes
    assert len(changes) == len(words)
    assert all(word in change and "--excite" in change for word, change in zip(words, changes, strict=True))


@pytest.mark.parametrize("kind", ["px4"])
@pytest.mark.parametrize("truth", [X500, HEAVIER], ids=["same", "heavier"])
def test_it_is_said_before_the_vehicle_is_taken_over(bench, truth):
    rig = bench(airframe=truth).prepare().take_off()
    assert rig.fly(None, Role.ENGAGE, 0.1, airframe=FILE).completed
    assert ["more thrust" in words for words in rig.said if "identified" in words] == [True] * (truth is HEAVIER)


def test_another_frame_in_the_autopilot_s_parameters_fails_pre_flight(bench, kind):
    rig = bench().prepare()
    rig.autopilot.parameters |= {"CA_ROTOR0_KM": -0.016} if kind == "px4" else {"FRAME_TYPE": 0}
    rig.fly(None, Role.WATCH, 0.1, airframe=FILE)
    assert list(rig.failed_checks()) == ["Frame"]
