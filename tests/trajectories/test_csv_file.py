import numpy as np
import pytest

from flightrt import InputError
from flightrt.trajectories.csv_file import read_trajectory

CLEAN = "t,x,y,z,yaw\n0,0,0,1.5,0\n1.5,0.25,-1,1.5,0.5\n3,1,-1,2,1\n"
SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "a title": "My path, take 2\n\n" + CLEAN,
    "capitals": CLEAN.upper(),
    "blank rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "from Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "quoted": "".join(",".join(f'"{cell}"' for cell in row.split(",")) + "\n" for row in CLEAN.split()),
    "comments": "# t, x, y, z\n" + CLEAN.replace("\n3,", "\n#\n#pause\n3,"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "numpy's header": "# " + CLEAN,
    "other columns": 'note,z,Time,y,x,x_dot,heading\n"a, b",1.5,7,0,0,9,0\n,1.5,8.5,-1,.25,9,.5\nc,2,10,-1,1,9,1\n',
    "units": "t (ms),x [mm],y_cm,z / m,yaw (°)\n0,0,0,1.5,0\n1500,250,-100,1.5,28.64789\n3000,1000,-100,2,57.29578\n",
}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    return read_trajectory(tmp_path / "a.csv")


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_it_is_really_saved_gives_the_same_path(tmp_path, form):
    path = read(tmp_path, SAVED[form])
    expected = [[0, 0, 0, 1.5, 0], [1.5, 0.25, -1, 1.5, 0.5], [3, 1, -1, 2, 1]]
    np.testing.assert_allclose(np.column_stack([path.times_s, path.points]), expected, atol=1e-6)


def test_rows_with_no_time_are_waypoints(tmp_path):
    path = read(tmp_path, "x,y,z\n0,0,1\n1,0,1\n")
    assert (path.times_s, path.headings_rad, path.positions_w.tolist()) == (None, None, [[0, 0, 1], [1, 0, 1]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN + "\n3,1,1,1,1\n", "row 6 repeats the time"),
        (CLEAN + "2,1,1,1,1\n", "row 5 goes back in time"),
        (CLEAN + "4,1000,0,1500,0\n", "row 5 is over 200 m away, so it may be in millimetres"),
        (CLEAN + "4,1,1,1,90\n", "row 5 has a heading that seems to be in degrees"),
        (CLEAN + "4,nan,1,1,1\n", "row 5 has a value that is not finite"),
        (CLEAN + "4,1,,1,1\n5,1,1,1,1\n", "row 5 is not one number for each column"),
        (CLEAN + "#N/A,1,1,1,1\n", "row 5 is not one number"),
        (CLEAN + "4,1,5,1,1,1\n", "decimal commas needs semicolons"),
        (CLEAN + "20000,1,1,1,1\n", "row 5 comes over 4 hours after"),
        (CLEAN.replace("t,", "seconds,"), "'seconds' may be meant for it"),
        (CLEAN.replace("x,", "x (ft),"), "Give x in one of: m, cm, mm"),
        (CLEAN.replace("yaw", "Yaw angle"), "name it yaw or yaw_deg"),
        ("t (ms)\tx\ty\tz\n0\t0\t0\t1\n1,000\t1\t0\t1.5\n", "may separate thousands"),
        (CLEAN.replace("yaw", "X"), "two columns for x"),
        (CLEAN.partition("\n")[2], "no header"),
        ("t,x,y,z\n0,0,0,1\n", "1 rows of points"),
    ],
)
def test_a_bad_file_is_refused_by_its_row(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, text)


def test_utf_16_is_named(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        read(tmp_path, CLEAN, "utf-16")
