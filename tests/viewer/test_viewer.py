"""Films of a log, and the viewer. They need OSMesa, and Xvfb with Mesa."""

import ctypes.util
import json
import shutil
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import psutil
import pytest
from PIL import Image, ImageGrab

from flightrt.control.route_config import FigureEight, RouteConfig
from flightrt.flight.config import FlightConfig
from flightrt.flight.run import run_flight
from flightrt.runtime.injection import Injection
from flightrt.sim_bridge.scenario import Scenario
from flightrt.viewer.shots import ACTOR_RGB, PAPER_RGB, PID_RGB

needs_gl = pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="libosmesa6 is not installed")


@pytest.fixture(scope="module")
def log(sac, crazyflie, tmp_path_factory):
    path, crash = tmp_path_factory.mktemp("film") / "flight.mcap", (Injection.parse("crash@3"),)
    config = FlightConfig(
        sac, crazyflie, Scenario(spawn_m=0), duration_s=5, injections=crash, route=RouteConfig(figure=FigureEight())
    )
    run_flight(config, lockstep=True, log=path)
    return path


@pytest.fixture(autouse=True)
def headless(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)


def pixels_of(rgb, image):
    """How many have that colour, in any light."""
    pixels = np.asarray(image, float).reshape(-1, 3) + 1
    return int((pixels @ rgb / np.linalg.norm(pixels, axis=1) / np.linalg.norm(rgb) > 0.995).sum())


@needs_gl
def test_a_gif_shows_who_flies_with_no_display(cli, log):
    status, output, _ = cli("render", log, "-o", "a.gif", "--speed", 10, "--json")
    assert (status, json.loads(output)["frames"], list(Path().iterdir())) == (0, 10, [Path("a.gif")])
    with Image.open("a.gif") as gif:
        assert (gif.size, gif.n_frames, gif.info["duration"]) == ((640, 360), 10, 50)
        first = gif.convert("RGB")
        gif.seek(9)
        last = gif.convert("RGB")
    close_up, flight = (520, 0, 640, 120), (0, 60, 520, 360)
    assert pixels_of(ACTOR_RGB, first.crop(close_up)) > 500 and not pixels_of(PID_RGB, first.crop(flight))
    assert pixels_of(PID_RGB, last.crop(close_up)) > 500
    assert min(pixels_of(rgb, last.crop(flight)) for rgb in (ACTOR_RGB, PID_RGB)) > 200  # the trail
    assert pixels_of(PAPER_RGB, last) > 0.9 * 640 * 360


@pytest.mark.heavy
@needs_gl
def test_a_video_plays_a_part_of_a_log_that_was_cut_short(cli, log):
    whole = log.read_bytes()
    summary_start = int.from_bytes(whole[-28:-20], "little")
    Path("cut.mcap").write_bytes(whole[: summary_start - 20])  # after the last chunk, wherever the chunks happen to end
    status, output, _ = cli("render", "cut.mcap", "-o", "a.mp4", "--from", 3.1, "--to", 3.39, "--width", 321)
    with closing(imageio_ffmpeg.read_frames("a.mp4")) as reader:
        facts, *frames = reader
    assert (status, facts["size"], facts["fps"], len(frames)) == (0, (320, 180), 30, 9) and "not closed" in output
    assert pixels_of(PID_RGB, np.frombuffer(frames[0], np.uint8)) > 100


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-o a.avi", ".gif or .mp4"),
        ("-o kept.gif/a.gif", "Cannot write"),
        ("-o kept.gif --from 9", "no state from 9 s"),
        ("-o kept.gif --from 2 --to 1", "a later --to"),
        ("-o kept.gif --speed nan", "--speed from"),
        ("-o kept.gif --speed 0.01", "Choose a part"),
        ("-o kept.gif --width 99999", "--width from"),
    ],
)
def test_a_bad_request_is_refused_and_loses_no_file(cli, log, options, words):
    Path("kept.gif").write_text("old")
    status, _, errors = cli("render", log, *options.split())
    assert (status, Path("kept.gif").read_text()) == (2, "old") and words in errors


def test_rendering_names_the_extra_that_it_needs(cli, log, monkeypatch):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    assert "flightrt[video]" in cli("render", log, "-o", "a.mp4")[2]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can be without a display")
def test_with_nothing_to_draw_on_it_says_what_to_do(cli, log, monkeypatch):
    status, output, errors = cli("run", "--view")
    assert (status, output) == (2, "") and "needs a display" in errors
    monkeypatch.setenv("MUJOCO_GL", "glfw")
    status, _, errors = cli("render", log, "-o", "a.gif")
    assert (status, list(Path().iterdir())) == (2, []) and "libosmesa6" in errors and errors.count("\n") == 1
    monkeypatch.setenv("DISPLAY", "not a display")
    status, _, errors = cli("run", "--view", "--policy", "pid", "--log", "a.mcap")
    assert (status, list(Path().iterdir())) == (2, []) and "could not open a window" in errors


@pytest.fixture
def display(monkeypatch):
    if not (shutil.which("Xvfb") and ctypes.util.find_library("GL")):
        pytest.skip("xvfb and libgl1 are not installed")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "640x480x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            monkeypatch.setenv("DISPLAY", name := f":{int(server.stdout.readline())}")
            yield name
        finally:
            server.terminate()


@pytest.mark.heavy
@pytest.mark.parametrize("ending", ["the viewer", "the command"])
def test_the_viewer_shows_the_flight_can_end_alone_and_does_not_outlive_it(display, tmp_path, ending):
    command = [sys.executable, "-m", "flightrt", "run", "--view", "--policy", "pid", "--duration", "1000", "--json"]
    with subprocess.Popen([*command, "--rate", "100"], stdout=subprocess.PIPE, cwd=tmp_path) as flight:
        try:
            give_up_s = time.monotonic() + 240
            while pixels_of(PID_RGB, ImageGrab.grab(xdisplay=display)) < 50:
                assert flight.poll() is None and time.monotonic() < give_up_s
                time.sleep(0.3)
            (viewer,) = psutil.Process(flight.pid).children()
            (viewer if ending == "the viewer" else flight).kill()
            while viewer.is_running() and viewer.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < give_up_s
                time.sleep(0.05)
            if ending == "the viewer":
                time.sleep(0.2)
                flight.terminate()
                assert json.loads(flight.stdout.read())["stopped"] and flight.wait() == 0
        finally:
            flight.kill()
