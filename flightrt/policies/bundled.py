"""The actors that come with flightrt."""

import os
from pathlib import Path

from flightrt.errors import InputError

BUNDLED = Path(__file__).parent / "actors"
"""Its folders hold the actors of earlier releases, which their logs need for a replay."""


def find_policy(name: str | os.PathLike[str]) -> Path:
    """The path of a policy. A bare name that is no file in the current folder means the bundled one."""
    path = Path(name)
    if os.path.lexists(path) or os.fspath(name) != path.name:
        return path
    bundled = {actor.name: actor for actor in sorted(BUNDLED.glob("*.onnx"))}
    if path.name not in bundled:
        raise InputError(
            f"The policy file {path} does not exist", f"Check the path, or name a bundled actor: {', '.join(bundled)}"
        )
    return bundled[path.name]
