import pytest

from flightrt.errors import InputError
from flightrt.vehicle.airframe import BUILT_IN, find_airframe

X500 = (BUILT_IN / "x500.toml").read_text()


def test_the_crazyflie_is_the_protocol_s(crazyflie):
    assert (crazyflie.mass_kg, crazyflie.drag_n_s2_m2) == (0.027, 0.003)
    assert crazyflie.inertia_kg_m2 == (2.3951e-5, 2.3951e-5, 3.2347e-5)
    assert tuple(crazyflie.rotors.model_dump().values()) == (0.0325, 0.0325, 0.0875, 0.006, 0.03, 1)
    assert crazyflie.thrust_to_weight == pytest.approx(1.32, abs=0.005)


@pytest.mark.parametrize(
    "content",
    [
        X500.replace("\n", "\r\n").encode(),
        X500.encode("utf-8-sig"),
        X500.replace("mass_kg = 2.0", "mass_kg = 2").encode(),
        X500.replace("format = 1\n", "").replace('name = "x500"\n', "").encode(),
    ],
    ids=["crlf", "byte-order mark", "integer", "no name or format"],
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, content):
    (path := tmp_path / "x500.toml").write_bytes(content)
    assert find_airframe(path) == find_airframe("x500")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (X500.replace("mass_kg = 2.0", "mass_kg = 3.4").encode(), "lift 1.03 times"),
        (X500.replace("mass_kg = 2.0", "mass_kg = 2000").encode(), "mass_kg is 2000"),
        (X500.replace("mass_kg = 2.0", "mass_kg = true").encode(), "mass_kg is True"),
        (X500.replace("mass_kg = 2.0", "mass_kg = 2,0").encode(), "line 5"),
        (X500.replace("mass_kg", "mass").encode(), "did you mean mass_kg"),
        (X500.replace("lag_s = 0.025", "lag_s = 25").encode(), "rotors.lag_s is 25"),
        (X500.replace("lag_s = 0.025", "").encode(), "rotors.lag_s is missing"),
        (X500.replace("0.040]", "0.4]").encode(), "no body can have"),
        (X500.replace('"x500"', '"a\\u001b[2J"').encode(), "name: it holds the control character U.001B"),
        (X500.replace("mass_kg =", "mass_kg\xa0=").encode(), r"line 5.*'mass_kg\\xa0= 2.0'"),
        (f"```toml\n{X500}```".encode(), "'```toml'"),
        (X500.replace("2.0", "2" * 5000).encode(), "not valid TOML"),
        (X500.encode("utf-16"), "not UTF-8"),
        (b"", "is empty"),
        (b"#" * 2**21, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    (path := tmp_path / "mine.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        find_airframe(path)


def test_a_file_without_a_name_may_be_called_anything(tmp_path):
    (path := tmp_path / f"\t{'q' * 99}.toml").write_text(X500.replace('name = "x500"', ""))
    assert find_airframe(path).name == "q" * 60


def test_an_unknown_name_lists_the_built_in_ones():
    with pytest.raises(InputError, match=r"crazyflie, .*x500"):
        find_airframe("crazyfly")
