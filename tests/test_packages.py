import pickle
import socket
import sys
from importlib import import_module
from pathlib import Path

import pytest

from flightrt import InputError
from flightrt.cluster import _release, _run, connect
from flightrt.embedded import require
from flightrt.packages import import_failure, require_extra

BREAKAGES = {
    "import absent_helper": "No module named 'absent_helper'",
    "from os import newer_name": "cannot import name 'newer_name'",
    "import ctypes; ctypes.CDLL('libabsent.so.9')": "libabsent.so.9",
    "import math; math.removed": "has no attribute 'removed'",
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a package of this source ahead of the real one."""
    folder = tmp_path / "site"
    folder.mkdir()

    def install(package, source):
        (folder / package).mkdir()
        (folder / package / "__init__.py").write_text(source)
        monkeypatch.syspath_prepend(folder)
        for module in {package, *(name for name in sys.modules if name.startswith(f"{package}."))}:
            monkeypatch.setitem(sys.modules, module, None)  # so that whatever takes its place is undone too
            del sys.modules[module]

    return install


def test_only_the_absent_packages_are_named_with_their_extra():
    with pytest.raises(ImportError, match=r"^Flying needs absent, of the `wings` extra.*flightrt\[wings\]"):
        require_extra("Flying", "wings", "numpy", "absent")


@pytest.mark.parametrize(("source", "words"), BREAKAGES.items())
def test_a_broken_package_of_an_extra_shows_its_own_error(install, source, words):
    install("capstone", source)
    with pytest.raises(InputError, match=r"Importing capstone \d.*, which is installed") as raised:
        require("capstone")
    assert words in raised.value.cause and "flightrt[" not in str(raised.value)


def test_a_package_too_old_to_have_a_module_is_not_called_missing(install):
    install("unicorn", "")
    with pytest.raises(InputError, match=r"which is installed.*No module named 'unicorn\.arm64_const'"):
        require("unicorn.arm64_const")


@pytest.mark.parametrize(("source", "words"), [*BREAKAGES.items(), ("", "cannot import name")])
def test_a_command_shows_a_broken_package_s_error_in_one_line(cli, install, monkeypatch, source, words):
    install("pyulog", source)
    monkeypatch.delitem(sys.modules, "flightrt.identification.readers.ulog", raising=False)
    Path("a.ulg").write_bytes(b"ULog\x01\x12\x35\x01" + bytes(64))
    status, _, errors = cli("identify", "a.ulg", "--mass", "1", "-o", "a.toml")
    assert status == 2 and errors.count("\n") == 1 and "Importing pyulog" in errors and words in errors


def test_a_profile_goes_on_without_a_broken_emulator_and_gives_its_error(cli, install):
    install("unicorn", "import absent_helper")
    status, out, _ = cli("profile", "--target", "jetson", "--json")
    assert status == 0 and "No module named 'absent_helper'" in out and "flightrt[embedded]" not in out


def test_a_broken_cluster_client_is_not_blamed_on_the_cluster(install):
    install("dask", "")
    install("distributed", "import absent_helper")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"dask://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(InputError, match=r"^Importing distributed.*absent_helper"), connect(address):
            pass


def test_a_worker_s_broken_package_is_not_called_missing(install, monkeypatch):
    monkeypatch.setattr("os.environ", {})  # a worker sets its own
    install("cracked", "import cracked.core")
    _, error = pickle.loads(_run(pickle.dumps((__import__, "cracked")), _release()))
    assert "Importing cracked, which is installed" in error.cause and "cracked.core" in error.cause


@pytest.mark.parametrize("source", ["import flightrt.absent", "from flightrt.errors import absent", "1 / 0"])
def test_a_fault_of_our_own_is_not_blamed_on_a_package(source):
    with pytest.raises((ImportError, ZeroDivisionError)) as raised:
        exec(source, {})
    assert import_failure(raised.value) is None


def test_importing_the_environment_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    monkeypatch.delitem(sys.modules, "flightrt.training", raising=False)
    with pytest.raises(ImportError, match=r"flightrt\[train\]"):
        import_module("flightrt.training")
