import gc
import os
import signal
import sys
from contextlib import ExitStack

import pytest

from flightrt.cli import main
from flightrt.policies.policy import load_policy
from flightrt.runtime.actor import Actor
from flightrt.vehicle.airframe import find_airframe
from tests.rehearsing import Bench


def pytest_sessionstart():
    """Under nohup or `&`, the commands that tests start would inherit an ignored signal, and never end at it."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)  # a handler is not inherited


def pytest_ignore_collect(collection_path, config):
    """A file of heavy tests alone is not imported only to be deselected, since its peer may be slow or absent."""
    if config.option.markexpr == "not heavy" and collection_path.match("test_*.py"):
        return "pytestmark = pytest.mark.heavy" in collection_path.read_text(encoding="utf-8").splitlines() or None
    return None


def pytest_configure():
    os.environ["FLIGHTRT_CACHE_DIR"] = ""


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all of torch, JAX and the collected tests


@pytest.fixture(scope="session")
def sac():
    return Actor.load(load_policy("sac.onnx"), "native")


@pytest.fixture(autouse=True)
def shared_actor_is_left_as_it_was(request):
    """A change would fail some later test, and only in the runs that give both to one worker."""
    model = request.getfixturevalue("sac").model if "sac" in request.fixturenames else None
    before = model and model.SerializeToString()
    yield
    assert not model or model.SerializeToString() == before, "The test changed the network of the `sac` fixture"


@pytest.fixture(scope="session")
def crazyflie():
    return find_airframe("crazyflie")


@pytest.fixture
def cli(monkeypatch, capfd, tmp_path):
    """Runs the command in this process, in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["flightrt", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code or 0, *capfd.readouterr()

    return run


@pytest.fixture(params=["px4", "ardupilot"])
def kind(request):
    return request.param


@pytest.fixture
def bench(kind):
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Bench(kind, *arguments, **options))
