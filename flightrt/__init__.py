"""Fly trained multirotor actors in a fixed-rate loop, on compiled code, with a PID on hot standby."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from flightrt.errors import InputError, Refused
from flightrt.version import __version__

if TYPE_CHECKING:
    from flightrt.control.controller import Controller
    from flightrt.control.interface import Command, Setpoint, State
    from flightrt.export.writing import export_actor
    from flightrt.flight.link import Link
    from flightrt.flight.run import Stop
    from flightrt.flight.setpoints.mailbox import SetpointStream
    from flightrt.flight.summary import FlightSummary
    from flightrt.runtime.backends.backend import LoadedActor
    from flightrt.runtime.link import Authority
    from flightrt.trajectories.trajectory import Trajectory
    from flightrt.workflows.run import fly

__all__ = [
    "Authority",
    "Command",
    "Controller",
    "FlightSummary",
    "InputError",
    "Link",
    "Refused",
    "Setpoint",
    "SetpointStream",
    "State",
    "Stop",
    "Trajectory",
    "__version__",
    "export_actor",
    "fly",
    "load_actor",
]

# Each is imported on first use, so that `import flightrt` loads neither numpy nor onnx.
_HOMES = {
    "Authority": "runtime.link",
    "Command": "control.interface",
    "Controller": "control.controller",
    "FlightSummary": "flight.summary",
    "Link": "flight.link",
    "Setpoint": "control.interface",
    "SetpointStream": "flight.setpoints.mailbox",
    "State": "control.interface",
    "Stop": "flight.run",
    "Trajectory": "trajectories.trajectory",
    "export_actor": "export.writing",
    "fly": "workflows.run",
}

# ONNX Runtime otherwise starts a thread that reports to its maker, and a flight has no time to give it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def load_actor(path: str | os.PathLike[str], backend: str = "native") -> LoadedActor:
    """The network in the ONNX file at `path`, or in the bundled one of that name, ready to call.

    `actor(observation)` takes any real array or list. One sample gives a new 1-D float32 array, and several
    give a row each. Recurrent state carries over between samples until `actor.reset()`. `actor.contract` says what
    the values mean, and prints in words.
    """
    from flightrt.policies.bundled import find_policy
    from flightrt.runtime.backends.backend import load_backend

    return load_backend(find_policy(path), backend)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Kept, since `flightrt.State(...)` may stand in a control loop.
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
