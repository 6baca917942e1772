import json
import math
import re
from dataclasses import fields
from pathlib import Path

import pytest

from flightrt.control.law_config import LawConfig, read_law
from flightrt.control.pid import Gains
from flightrt.control.supervisor import Rules
from flightrt.errors import InputError
from flightrt.runtime.log_reader import read_log

FILE = "format = 1\n[pid]\nposition_per_s = 1.25\n[envelopes.actor]\ntilt_deg = 40\ndistance_m = 0.1\n"


def test_nothing_given_means_the_law_s_own_values():
    assert (read_law(None).gains, read_law({}).rules()) == (Gains(), Rules())


def test_every_gain_can_be_set_and_the_manual_gives_its_default():
    manual = (Path(__file__).parents[2] / "docs" / "safety.md").read_text()
    assert list(LawConfig().pid.model_dump()) == [gain.name for gain in fields(Gains)]
    for gain in fields(Gains):
        assert getattr(read_law({"pid": {gain.name: gain.default / 2}}).gains, gain.name) == gain.default / 2
        assert re.search(rf"`{gain.name}` \| {gain.default:g} \|", manual)


def test_the_hand_back_envelope_shrinks_with_the_actor_s_unless_it_is_given():
    rules = read_law({"envelopes": {"actor": {"tilt_deg": 40, "height_m": 1}, "hand_back": {"rate_rad_s": 2}}}).rules()
    assert math.degrees(rules.actor.tilt_rad) == pytest.approx(40)
    assert math.degrees(rules.hand_back.tilt_rad) == pytest.approx(25)
    assert (rules.hand_back.rate_rad_s, rules.hand_back.height_m) == (2, 0.25)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"pid": {"positon_per_s": 2}}, "did you mean position_per_s"),
        ({"pid": {"position_per_s": -2}}, "pid.position_per_s is -2"),
        ({"pid": {"max_lean": math.nan}}, "pid.max_lean is nan"),
        ({"envelopes": {"actor": {"tilt_deg": 1.4}}}, "envelopes.actor.tilt_deg is 1.4"),
        ({"envelopes": {"actor": {"tilt_deg": 130}}}, "is 130, and must be under envelopes.outer.tilt_deg, 120"),
        ({"envelopes": {"hand_back": {"height_m": 0.6}}}, "must be under envelopes.actor.height_m"),
        ({"format": 2}, "Upgrade flightrt"),
    ],
)
def test_bad_values_are_refused_by_name(given, words):
    with pytest.raises(InputError, match=words):
        read_law(given)


def test_a_file_reaches_the_flight_its_log_and_the_c(cli):
    Path("law.toml").write_text(FILE)
    flight = "run", "--wind", "composite", "--lockstep", "--duration", 5, "--json"
    assert not json.loads(cli(*flight)[1])["takeovers"]
    assert json.loads(cli(*flight, "--law", "law.toml", "--log", "a.mcap")[1])["takeovers"]
    assert read_log("a.mcap").facts.envelope == pytest.approx((math.radians(40), 12, 0.6, 0.1))
    assert cli("compile", "sac.onnx", "--target", "crazyflie", "-o", "c", "--law", "law.toml")[0] == 0
    source = Path("c/policy_law.c").read_text()
    assert ".settings.gains.position_per_s = 1.25f" in source and ".settings.rules.actor.distance_m = 0.1f" in source
