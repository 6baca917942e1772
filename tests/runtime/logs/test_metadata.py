from dataclasses import asdict, astuple
from pathlib import Path

import pytest

from flightrt.control.law_config import read_law
from flightrt.control.route_config import RouteConfig
from flightrt.errors import InputError
from flightrt.flight.config import FlightConfig
from flightrt.flight.recording import flight_metadata
from flightrt.runtime.logs.metadata import LogMetadata, encode_metadata, parse_metadata

LAW = read_law({"pid": {"position_per_s": 2}, "envelopes": {"actor": {"height_m": 0.5}, "outer": {"height_m": 2}}})
SINCE_0_1_0 = ("gains", "hand_back_envelope", "outer_envelope")


@pytest.fixture
def config(sac, crazyflie):
    return FlightConfig(sac, crazyflie, rules=LAW.rules(), gains=LAW.gains, route=RouteConfig(goto=(1, 0, 2)))


def test_what_is_written_is_read_back(config):
    written = flight_metadata(config, True, None)
    read = parse_metadata(encode_metadata(written), "a.mcap")
    assert dict(read) == dict(written)
    assert (read.gains, read.goto) == (asdict(LAW.gains), (1, 0, 2))
    assert (read.hand_back_envelope, read.outer_envelope) == (
        astuple(LAW.rules().hand_back),
        astuple(LAW.rules().outer),
    )


def test_a_log_without_the_later_keys_opens(config):
    text = encode_metadata(flight_metadata(config, True, None))
    read = parse_metadata({key: value for key, value in text.items() if key not in SINCE_0_1_0}, "a.mcap")
    assert [getattr(read, key) for key in SINCE_0_1_0] == [None] * 3


def test_only_the_simulator_has_wind_a_seed_and_flaws(config):
    class Mine: ...

    simulated, linked = (encode_metadata(flight_metadata(config, False, link)) for link in (None, Mine()))
    assert (
        simulated.keys() - linked.keys() == {"wind", "seed", "degraded", "realistic"}
        and linked["link"] == "python:Mine"
    )


def test_a_name_that_is_not_utf_8_is_escaped(sac, crazyflie):
    config = FlightConfig(sac, crazyflie, label="caf\udce9.onnx")
    assert encode_metadata(flight_metadata(config, True, None))["policy"] == "caf\\udce9.onnx"


@pytest.mark.parametrize("text", ["", "{", "[" * 100_000, "[1, 2]", "[NaN, 1, 1, 1]", '"[1, 1, 1, 1]"'], ids=len)
def test_a_damaged_value_is_refused_by_its_key(config, text):
    with pytest.raises(InputError, match=r"damaged in a\.mcap: outer_envelope"):
        parse_metadata(encode_metadata(flight_metadata(config, True, None)) | {"outer_envelope": text}, "a.mcap")


def test_the_manual_names_every_key():
    manual = (Path(__file__).parents[3] / "docs/logs.md").read_text()
    assert [key for key in LogMetadata.model_fields if f"`{key}`" not in manual] == []
