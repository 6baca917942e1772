"""Opt-in: FLIGHTRT_PX4 and FLIGHTRT_ARDUCOPTER give the paths of the SITL programs."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from flightrt.firmware_interface.mavlink.releases import Autopilot
from tests.autopilots.launch import PROGRAMS, Namespace, Sitl


@pytest.fixture(params=list(Autopilot), ids=str)
def autopilot(request):
    """A test runs once for each. To choose, parametrise it with "px4" or "ardupilot"."""
    return request.param


@pytest.fixture
def launch(autopilot, tmp_path_factory):
    """`launch(wind=, seed=, parameters=, airframe=)` gives a `Sitl` that is still booting."""
    kind = Autopilot(autopilot)
    variable = PROGRAMS[kind]
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to the path of the SITL program")
    program = Path(os.environ[variable]).resolve()
    if not program.is_file() or program.is_relative_to("/tmp"):
        pytest.fail(f"{variable} must name a program outside /tmp, and is {program}")
    with ExitStack() as stack:
        yield lambda **options: Sitl(
            stack.enter_context(Namespace(tmp_path_factory.mktemp(kind))), kind, program, **options
        )
