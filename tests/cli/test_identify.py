import json
import os
import tomllib
from pathlib import Path

import numpy as np
import pytest

from flightrt.vehicle.airframe import BUILT_IN, find_airframe
from tests.made_up_logs import (
    HOVER,
    LATITUDE_DEG,
    LONGITUDE_DEG,
    SERIAL,
    arducopter_log,
    csv_text,
    made_up_flight,
    px4_log,
)
from tests.pages import Parsed

FLIGHT = made_up_flight(airborne_s=24.0)
WRITTEN = "-o", "mine.toml", "--report", "mine.html"
PROMISED = {"thrust_to_weight", "rotor_lag_s", "roll_inertia_kg_m2", "pitch_inertia_kg_m2", "rate_half_rise_s"}


def saved(name, content):
    Path(name).write_bytes(content)
    return name


def arrays(value):
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from arrays(part)


def test_the_file_the_json_and_the_report_agree(cli):
    status, out, _ = cli("identify", saved("a.ulg", px4_log(FLIGHT)), "--mass", 1.4, *WRITTEN, "--json")
    values, airframe = json.loads(out)["values"], find_airframe("mine.toml")
    assert status == 0 and PROMISED | {"drag_per_s"} <= values.keys()
    assert (airframe.name, airframe.mass_kg, airframe.intervals.model_dump()) == ("mine", 1.4, values)
    assert values["hover_signal"]["value"] == pytest.approx(HOVER, rel=0.02)
    lines = {line.partition(" = ")[0]: line for line in Path("mine.toml").read_text().splitlines()}
    assert lines["mass_kg"].endswith("# given") and lines["lag_s"].endswith(f"# {values['rotor_lag_s']['basis']}")
    report = Parsed(Path("mine.html").read_text(encoding="utf-8"))
    assert f"{values['hover_signal']['value']:.3g}" in report.text and "Step in yaw" in report.text
    position = json.loads(out)["predictions"]["position"]
    assert f"{position['baseline_error']:.3g}" in report.text and "position, x, m" in report.text
    assert all(advice["remedy"] in report.text for advice in json.loads(out)["advice"])


@pytest.mark.parametrize("write", [px4_log, arducopter_log, lambda flight: csv_text(flight).encode()])
def test_no_place_or_serial_number_leaves_a_log(cli, write):
    status, out, _ = cli("identify", saved("flight", write(FLIGHT)), *WRITTEN)
    report = Parsed(Path("mine.html").read_text(encoding="utf-8"))
    text = out + Path("mine.toml").read_text() + report.text
    secrets = LATITUDE_DEG, LONGITUDE_DEG, *FLIGHT.position[0, :2]
    assert status == 0 and SERIAL[10:22] not in text
    assert not any(f"{abs(secret):.7f}"[:6] in text for secret in secrets)
    plotted = np.concatenate(list(arrays(report.data)))
    assert np.nanmax(abs(plotted)) < 1000 and not np.isin(np.float32(secrets), np.float32(plotted)).any()


def test_a_files_name_stays_text(cli):
    name = os.fsdecode(b'<img src=x>"\n[rotors]\x1b[31m\xff.csv')
    output = 'a"\\ <b>.toml'
    status, out, _ = cli("identify", saved(name, csv_text(FLIGHT).encode()), "-o", output, "--report", "mine.html")
    report = Parsed(Path("mine.html").read_text(encoding="utf-8"))
    assert status == 0 and "\x1b[31m" not in out and not report.all("img") and not report.all("b")
    assert "<img src=x>" in report.text and tomllib.loads(Path(output).read_text())["name"] == 'a"\\ <b>'


def test_several_logs_fit_together_and_a_useless_one_is_named(cli):
    logs = [saved(name, px4_log(FLIGHT)) for name in ("a.ulg", "b.ulg")]
    status, out, _ = cli(
        "identify", *logs, "a.ulg", saved("c.ulg", px4_log(FLIGHT, {"MAV_TYPE": 1})), *WRITTEN, "--json"
    )
    result = json.loads(out)
    assert status == 0 and [log["name"] for log in result["logs"]] == logs
    assert result["fitted_s"] > 35 and result["skipped"] == ["c.ulg is the log of a plane."]


def test_a_file_that_a_person_wrote_or_edited_is_kept_and_an_untouched_one_is_replaced(cli):
    log, mine = saved("a.csv", csv_text(made_up_flight()).encode()), Path("mine.toml")
    written = (BUILT_IN / "x500.toml").read_bytes() + b"# weighed with the camera\n"
    mine.write_bytes(written)
    status, out, _ = cli("identify", log, "--airframe", mine, "-o", mine)
    assert status == 0 and "mine.earlier-1.toml" in out and find_airframe(mine).intervals
    assert json.loads(cli("identify", log, "--mass", 2, "-o", mine, "--json")[1])["earlier"] is None
    mine.write_bytes(edited := mine.read_bytes().replace(b"mass_kg = 2.0", b"mass_kg = 2.1"))
    assert json.loads(cli("identify", log, "-o", mine, "--json")[1])["earlier"] == "mine.earlier-2.toml"
    assert [path.read_bytes() for path in sorted(Path().glob("*earlier*"))] == [written, edited]


def test_logs_that_give_no_airframe_end_with_status_1_and_write_nothing(cli):
    grounded = FLIGHT.only(~FLIGHT.is_flying[:, 0])
    Path("mine.toml").write_text("earlier")
    status, out, err = cli("identify", saved("a.BIN", arducopter_log(grounded)), *WRITTEN, "--json")
    assert status == 1 and "never left the ground" in err and json.loads(out)["reason"] in err
    assert Path("mine.toml").read_text() == "earlier" and not Path("mine.html").exists()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (("missing.ulg", "-o", "mine.toml"), "does not exist"),
        (("-o", "a.ulg"), "End its name with .toml"),
        (("-o", "link.toml"), "would replace a.ulg"),
        (("-o", "mine.toml", "--report", "mine.txt"), "ends in .html"),
        (("-o", "mine.toml", "--mass", "1400"), "kilograms"),
        (("-o", "mine.toml", "--mass", "0"), "kilograms"),
        (("-o", "mine.toml", "--mass", "nan"), "kilograms"),
        (("-o", "mine.toml", "--airframe", "x5000"), "no airframe or file called x5000"),
    ],
)
def test_bad_input_ends_with_status_2(cli, arguments, reason):
    content = px4_log(FLIGHT)
    Path("link.toml").symlink_to(saved("a.ulg", content))
    status, _, err = cli("identify", "a.ulg", *arguments)
    assert status == 2 and reason in err
    assert Path("a.ulg").read_bytes() == content and not Path("mine.toml").exists()
