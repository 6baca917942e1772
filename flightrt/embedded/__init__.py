"""Cross-compiling for boards, and running the result under emulation.

The packages of the `embedded` extra are imported through `require`, and only when they are needed.
"""

import importlib
from typing import Any

from flightrt.errors import InputError

INSTALL = "Run `pip install 'flightrt[embedded]'`"


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"Code for a microcontroller needs {module.partition('.')[0]}", INSTALL) from None
