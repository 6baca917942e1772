"""A user's reward function, compiled with numba where it can be."""

import hashlib
import sys
import traceback
import warnings
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from inspect import getclosurevars
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flightrt.config import MAX_FILE_BYTES, brief
from flightrt.errors import InputError
from flightrt.files import read_file
from flightrt.packages import BrokenPackageError, MissingPackageError, import_installed, require_extra
from flightrt.training.envs.reward import States

type RewardFunction = Callable[[Any], float]

_CHECKED_STATES = 1000
_REMEDY = "Define `reward(state)`, which returns one finite number; docs/training.md lists what `state` has"


@dataclass(frozen=True)
class RewardFile:
    """It holds its source, so that every worker runs the text that the digest is of."""

    path: Path
    source: bytes

    @staticmethod
    def read(path: Path) -> RewardFile:
        return RewardFile(path.absolute(), read_file(path, "reward", MAX_FILE_BYTES))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source).hexdigest()[:12]

    def load(self) -> RewardFunction:
        """Run the file. As a script can, it may import the modules beside it."""
        name = f"flightrt_reward_{self.digest}"
        sys.modules[name] = module = ModuleType(name)
        module.__file__ = str(self.path)
        if str(self.path.parent) not in sys.path:
            sys.path.append(str(self.path.parent))
        try:
            exec(compile(self.source, self.path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise InputError(f"Cannot run {self.path.name}: {_describe(error, str(self.path))}", _REMEDY) from error
        function: RewardFunction | None = vars(module).get("reward")
        if not callable(function):
            raise InputError(f"{self.path.name} has no function named reward", _REMEDY)
        return function


class OwnReward:
    """`function` of each of many states, which have the type of `like`. `warn` is told why it is not compiled."""

    def __init__(self, function: RewardFunction, like: States, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._function = function = getattr(function, "py_func", function)  # numba's own decorator leaves it there
        self._state: Any = namedtuple("State", like.dtype.names or ())  # type: ignore[misc]
        self._compiled: Callable[..., None] | None = None
        self._unchecked = _CHECKED_STATES
        try:
            require_extra("compiling it", "numba", "numba")
            import_installed("numba")
            self._compiled = _compile(function, like)
        except (MissingPackageError, BrokenPackageError) as error:
            cause = f"{error.cause[0].lower()}{error.cause[1:]}. {error.remedy}"
        except Exception as error:  # numba has many ways to refuse
            lines = (line for line in str(error).splitlines() if line.strip() and not line.startswith("Failed in"))
            cause = f"numba cannot compile it: {brief(next(lines, type(error).__name__).strip(' .:'))}"
        if not self._compiled:
            self._stay_plain(cause)

    def __call__(self, states: States) -> NDArray[np.float64]:
        rewards = np.empty(len(states))
        try:
            # A copy, since a function may well work in place on the arrays that it is given.
            (self._compiled or self._interpret)(states.copy(), rewards)
            if self._compiled and self._unchecked > 0:
                self._check_compiled(states, rewards)
        except Exception as error:
            file = getattr(getattr(self._function, "__code__", None), "co_filename", "")
            raise InputError(f"The reward failed: {_describe(error, file)}", _REMEDY) from error
        if not np.isfinite(rewards).all():
            index = np.isfinite(rewards).argmin()
            place = states["position_w"][index].round(2).tolist()
            raise InputError(f"The reward is {rewards[index]} for a vehicle at {place}", _REMEDY)
        return rewards

    def _stay_plain(self, cause: str) -> None:
        self._compiled = None
        self._warn(f"The reward runs as plain Python, which is slower, since {cause}.")

    def _check_compiled(self, states: States, rewards: NDArray[np.float64]) -> None:
        """Python has the last word. In numba a whole number to a negative power is 0, for one, and may overflow."""
        compiled = rewards.copy()
        self._interpret(states.copy(), rewards)
        self._unchecked -= len(states)
        agrees = np.isclose(compiled, rewards, rtol=1e-6, atol=1e-9, equal_nan=True)
        if agrees.all():
            rewards[:] = compiled  # so that no result depends on which states were checked
        else:
            index = agrees.argmin()
            self._stay_plain(f"numba gives {compiled[index]:.7g} where Python gives {rewards[index]:.7g}")

    def _interpret(self, states: States, rewards: NDArray[np.float64]) -> None:
        columns = (states[name] for name in self._state._fields)
        # A flag stays numpy's, as it is when compiled: `~` makes a negative number of Python's.
        rows = zip(*(c if c.ndim > 1 or c.dtype == bool else c.tolist() for c in columns), strict=True)
        rewards[:] = [float(self._function(self._state._make(row))) for row in rows]


def _compile(function: RewardFunction, like: States) -> Callable[..., None]:
    import numba
    from numba.extending import register_jitable

    if not isinstance(function, FunctionType):
        raise TypeError("it is not a plain function")
    for helper in _helpers(function, set()):
        register_jitable(boundscheck=True)(helper)
    one = numba.njit(function, boundscheck=True)

    def each(states: States, rewards: NDArray[np.float64]) -> None:
        for index in range(len(states)):
            rewards[index] = one(states[index])

    with warnings.catch_warnings(action="ignore", category=numba.NumbaPerformanceWarning):
        compiled: Callable[..., None] = numba.njit(numba.void(numba.from_dtype(like.dtype)[:], numba.float64[:]))(each)
    return compiled


def _helpers(function: FunctionType, found: set[FunctionType]) -> set[FunctionType]:
    """The plain functions that it calls by name, which numba would otherwise want a decorator on."""
    names = getclosurevars(function)
    for value in (*names.globals.values(), *names.nonlocals.values()):
        if isinstance(value, FunctionType) and value not in found and not value.__module__.startswith("numpy"):
            found.add(value)
            _helpers(value, found)
    return found


def _describe(error: BaseException, file: str) -> str:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    words = brief(traceback.format_exception_only(error)[-1].strip().rstrip("."))
    line = lines[-1] if lines else getattr(error, "lineno", None)
    return words + (f" (line {line})" if line else "")
