"""Reading a pickle as plain data. Nothing that it names is imported or called."""

import math
import pickletools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from flightrt.config import brief
from flightrt.errors import InputError

# Arrays are one instruction each, so the largest real checkpoints take some tens of thousands.
MAX_INSTRUCTIONS = 1_000_000
_MAX_DEPTH = 64

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLE_SIZES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|STRING|UNICODE|BYTES|BYTEARRAY)\d?")
_NUMBER_TYPE = re.compile(r"b1|[iu][1248]|f[248]")


@dataclass(frozen=True)
class Name:
    """A class or a function that a pickle refers to."""

    module: str
    name: str

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


@dataclass(eq=False, repr=False)
class StandIn:
    """What `maker(*args)` would have made, with the state and the items that it would have been given."""

    maker: Any
    args: tuple[Any, ...]
    state: Any = None
    items: dict[Any, Any] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """The maker's bare name, which outlasts moves between modules (gym, gymnasium; numpy 1, 2)."""
        return self.maker.name if isinstance(self.maker, Name) else ""


def load_pickle(stream: IO[bytes], persistent_ids: list[Any] | None = None) -> Any:
    """The next pickle in `stream`: containers and scalars as themselves, the rest as Name and StandIn.

    `persistent_ids` collects its references to data outside it.
    """
    machine, start = _Machine([] if persistent_ids is None else persistent_ids), stream.tell()
    for opcode, argument, _ in islice(pickletools.genops(stream), MAX_INSTRUCTIONS):
        if opcode.name == "STOP":
            _check_bulk(machine.containers, MAX_INSTRUCTIONS + 4 * (stream.tell() - start))
            return machine.stack.pop()
        machine.step(opcode.name, argument)
    raise ValueError(f"a pickle is past the limit of {MAX_INSTRUCTIONS:,} instructions")


def _check_bulk(containers: list[Any], limit: int) -> None:
    """A few bytes can nest or repeat a part without end, and printing, hashing or copying it would then not end."""
    known: dict[int, tuple[int, int]] = {}

    def measure(value: Any, level: int) -> tuple[int, int]:
        """Its size with every repeat written out, and its depth. A StandIn hides its parts from all three."""
        if not isinstance(value, tuple | list | dict):
            return 1 + len(value) if isinstance(value, str | bytes | bytearray) else 1, 0
        if id(value) not in known and level <= _MAX_DEPTH:
            parts = [measure(part, level + 1) for part in (chain(*value.items()) if type(value) is dict else value)]
            known[id(value)] = 1 + sum(size for size, _ in parts), 1 + max((depth for _, depth in parts), default=0)
        size, depth = known.get(id(value), (0, level))
        if size > limit or depth > _MAX_DEPTH:
            raise ValueError("a pickle nests or repeats its parts past any real one")
        return size, depth

    for container in containers:
        measure(container, 0)


@contextmanager
def refusing_damage(path: Path, kind: str) -> Iterator[None]:
    """Refuse `path` if what it holds does not have the structure that the code inside expects."""
    try:
        with np.errstate(all="ignore"):  # a weight that comes out as NaN or infinity is refused where it is used
            yield
    except InputError as error:
        raise InputError(brief(error.cause, 1000), error.remedy) from error.__cause__
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"{path} is damaged, or is not a {kind} ({detail[:200]})", f"Save or copy the {kind} again"
        ) from error


def name_of(value: Any) -> str:
    """What to call a class or function, whether it was pickled by reference or with its code."""
    if isinstance(value, Name):
        return str(value)
    if not isinstance(value, StandIn):
        return type(value).__name__
    if value.kind == "_make_skeleton_class":
        return str(value.args[1])
    if isinstance(value.state, tuple) and value.kind == "_make_function":
        return f"{value.state[1]['__module__']}.{value.state[1]['__qualname__']}"
    if value.kind in ("partial", "_rehydrate_skeleton_class", "_fill_function"):
        return name_of(value.args[0])
    return name_of(value.maker)


def as_mapping(value: Any) -> dict[Any, Any]:
    """The items of a dict, an OrderedDict or a flax FrozenDict, in their order."""
    if isinstance(value, dict):
        return value
    if isinstance(value, StandIn) and value.kind in ("OrderedDict", "FrozenDict", "defaultdict"):
        given = value.args[0] if value.args and value.kind != "defaultdict" else ()
        pairs = given.items() if isinstance(given, dict) else given
        return _pair_up([element for pair in pairs for element in pair]) | value.items
    raise ValueError(f"found {name_of(value)} in place of a mapping")


def as_array(value: Any) -> NDArray[Any]:
    """The numbers in a pickled numpy array, numpy scalar, JAX array or Python number."""
    if isinstance(value, int | float):
        return np.asarray(value)
    if not isinstance(value, StandIn):
        raise ValueError(f"found {name_of(value)} in place of an array")
    match value.kind, value.args:
        case "scalar", (dtype, content):
            return _view(content, dtype, (), "C")
        case "_frombuffer", (content, dtype, shape, order, *_) if order in ("C", "F"):
            return _view(content, dtype, shape, order)
        case "_frombuffer", (content, dtype, shape, "K", axes):
            return _view(content, dtype, shape, "C").transpose(axes)
        case "_reconstruct", _:
            *_, shape, dtype, fortran, content = value.state
            return _view(content, dtype, shape, "F" if fortran else "C")
        case "_reconstruct_array" | "reconstruct_device_array", (maker, args, state, *_):
            return as_array(StandIn(maker, args, state))
    raise ValueError(f"found {name_of(value)} in place of an array")


def count_elements(shape: Any) -> int:
    if len(shape) > 32 or not all(isinstance(length, int) and 0 <= length < 2**63 for length in shape):
        raise ValueError("an array has no real shape")
    return int(math.prod(shape))


def _view(content: Any, dtype: StandIn, shape: tuple[int, ...], order: Any) -> NDArray[Any]:
    code, byte_order = dtype.args[0], dtype.state[1]
    if not isinstance(code, str) or not _NUMBER_TYPE.fullmatch(code):
        raise ValueError("an array holds something other than numbers")
    if isinstance(content, StandIn) and content.kind == "encode":  # Protocol 2 has no bytes type.
        content = content.args[0].encode("latin-1")
    numbers = np.frombuffer(content, np.dtype(code).newbyteorder(byte_order))
    if numbers.size != count_elements(shape):
        raise ValueError("an array is cut off")
    return numbers.reshape(shape, order=order)


class _Machine:
    """The pickle stack machine, with every instruction that would import or call replaced by a record."""

    def __init__(self, persistent_ids: list[Any]) -> None:
        self._persistent_ids = persistent_ids
        self.stack: list[Any] = []
        self.containers: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def step(self, opcode: str, argument: Any) -> None:
        stack = self.stack
        match opcode:
            case "PROTO" | "FRAME" | "READONLY_BUFFER":
                pass
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "MARK":
                self._marks.append(len(stack))
            case "POP":
                stack.pop()
            case "POP_MARK":
                self._pop_marked()
            case "APPEND" | "APPENDS" | "ADDITEMS":
                elements = self._pop(1) if opcode == "APPEND" else self._pop_marked()
                if not isinstance(stack[-1], StandIn):  # A deque of episode statistics, say.
                    stack[-1].extend(elements)
            case "SETITEM" | "SETITEMS":
                pairs = _pair_up(self._pop(2) if opcode == "SETITEM" else self._pop_marked())
                (stack[-1].items if isinstance(stack[-1], StandIn) else stack[-1]).update(pairs)
            case "BUILD":
                state = stack.pop()
                stack[-1].state = state
            case _:
                stack.append(made := self._make(opcode, argument))
                if isinstance(made, tuple | list | dict):
                    self.containers.append(made)

    def _make(self, opcode: str, argument: Any) -> Any:
        match opcode:
            case "GET" | "BINGET" | "LONG_BINGET":
                return self._memo[argument]
            case "EMPTY_LIST" | "EMPTY_SET":
                return []
            case "EMPTY_DICT":
                return {}
            case "LIST" | "FROZENSET":
                return self._pop_marked()
            case "DICT":
                return _pair_up(self._pop_marked())
            case "TUPLE":
                return tuple(self._pop_marked())
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                return tuple(self._pop(_TUPLE_SIZES[opcode]))
            case "GLOBAL":
                return Name(*argument.split(" ", 1))
            case "STACK_GLOBAL":
                module, name = self._pop(2)
                if not (isinstance(module, str) and isinstance(name, str)):
                    raise ValueError("a pickle refers to a name that is not text")
                return Name(module, name)
            case "BINPERSID":
                self._persistent_ids.append(self.stack[-1])
                return StandIn(Name("pickle", "persistent_id"), self.stack.pop())
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                maker, args, *_ = self._pop(3 if opcode == "NEWOBJ_EX" else 2)
                return _record_call(maker, args)
        if opcode in _CONSTANTS:
            return _CONSTANTS[opcode]
        if _LITERAL.fullmatch(opcode):
            return argument
        raise ValueError(f"a pickle has the instruction {opcode}, which no trainer writes")

    def _pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _pop_marked(self) -> list[Any]:
        return self._pop(len(self.stack) - self._marks.pop())


def _record_call(maker: Any, args: tuple[Any, ...]) -> StandIn:
    # cloudpickle hands a function its name in a second call, whose result it discards.
    if isinstance(maker, Name) and maker.name == "_function_setstate":
        args[0].state = args[1]
    return StandIn(maker, args)


def _pair_up(flat: list[Any]) -> dict[Any, Any]:
    # Hashing a deeply nested tuple overflows the C stack, and no key that we look up is a tuple.
    keys = (id(key) if isinstance(key, tuple) else key for key in flat[::2])
    return dict(zip(keys, flat[1::2], strict=True))
