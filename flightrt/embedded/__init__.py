"""Cross-compiling for boards, and running the result under emulation.

The packages of the `embedded` extra are imported through `require`, and only when they are needed.
"""

from typing import Any

from flightrt.packages import import_installed, require_extra


def require(module: str) -> Any:
    require_embedded(module.partition(".")[0])
    return import_installed(module)


def require_embedded(package: str) -> None:
    require_extra("Code for a board", "embedded", package)
