"""Fly trained quadcopter actors in a fixed-rate loop, on compiled code, with a PID on hot standby."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from flightrt.errors import InputError

if TYPE_CHECKING:
    from flightrt.export.torch_modules.actor import export_actor
    from flightrt.runtime.backends.backend import Backend

__all__ = ["InputError", "export_actor", "load_actor"]

# ONNX Runtime otherwise starts a thread that reports to its maker, and a flight has no time to give it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def load_actor(path: str | os.PathLike[str], backend: str = "native") -> Backend:
    """The network in the ONNX file at `path`, or in the bundled one of that name, ready to call.

    `actor(observation)` takes any real array or list. One sample gives a new 1-D float32 array, and several
    give a row each. Recurrent state carries over between samples until `actor.reset()`.
    """
    from flightrt.compiler.onnx_file import read_model
    from flightrt.policies.bundled import find_policy
    from flightrt.runtime.backends.backend import make_backend

    return make_backend(read_model(find_policy(path)), backend)


def __getattr__(name: str) -> object:
    # Imported on first use, so that `import flightrt` does not load onnx.
    if name == "export_actor":
        from flightrt.export.torch_modules.actor import export_actor

        return export_actor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
