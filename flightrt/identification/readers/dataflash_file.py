"""The messages of a DataFlash file as arrays, with no Python object for each."""

import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pymavlink.DFReader import FORMAT_TO_STRUCT, DFFormat

from flightrt.identification.signals import Series

_SYNC, _HEADER_BYTES = (0xA3, 0x95), 3
_FMT = re.compile(rb"\xa3\x95\x80(.)(.)([\w\0]{4})([A-Za-z\0]{16})([ -~\0]{64})", re.DOTALL)
_FMT_TYPE, _FMT_BYTES = 0x80, 89
_CHUNK_BYTES = 2**24


class DataFlash:
    """pymavlink's own index stops at the first damaged message, so this one is made with numpy."""

    def __init__(self, path: Path) -> None:
        self._bytes = data = np.fromfile(path, np.uint8)
        chunks = range(0, max(len(data) - 2, 1), _CHUNK_BYTES)
        starts = np.concatenate([at + np.flatnonzero(data[:-2][at : at + _CHUNK_BYTES] == _SYNC[0]) for at in chunks])
        starts = starts[data[starts + 1] == _SYNC[1]]
        types, lengths = data[starts + 2], np.zeros(256, np.int64)
        self._formats: dict[str, DFFormat] = {}
        for start in starts[types == _FMT_TYPE].tolist():
            if form := _format(data[start : start + _FMT_BYTES].tobytes()):
                self._formats[form.name], lengths[form.type] = form, form.len
        lengths[_FMT_TYPE] = _FMT_BYTES
        # The sync bytes also occur inside messages. A true message has another just before it and just after it.
        ends = starts + lengths[types]
        nexts = np.minimum(np.searchsorted(starts, ends), len(starts) - 1)
        leads = (starts[nexts] == ends) & (ends > starts)
        follows = np.zeros_like(leads)
        follows[nexts[leads]] = True
        is_whole = follows & (leads | (ends == len(data)))
        self._starts, self._types = starts[is_whole], types[is_whole]
        self.is_damaged = bool((follows & ~leads)[:-2].any())

    def messages(self, name: str, columns: list[str]) -> list[NDArray[Any]] | None:
        """Those columns of each message of that name, or None if the log has none."""
        form = self._formats.get(name)
        if form is None or not set(columns) <= set(form.columns):
            return None
        if not len(starts := self._starts[self._types == form.type]):
            return None
        arrays = []
        for column in columns:
            index = form.columns.index(column)
            code, scale, _ = FORMAT_TO_STRUCT[form.format[index]]
            kind = np.dtype(f"S{code[:-1]}" if code.endswith("s") else f"<{code}")
            everywhere = np.ndarray(len(self._bytes) - kind.itemsize + 1, kind, self._bytes, strides=1)
            values = everywhere[starts + _HEADER_BYTES + _size(form.format[:index])]
            arrays.append(values * scale if scale else values)
        return arrays

    def series(self, name: str, columns: list[str], instance: tuple[str, int] | None = None) -> Series | None:
        """`instance` names the column that tells several sensors apart, where this release has it, and the one."""
        for clock, per_second in (("TimeUS", 1e6), ("TimeMS", 1e3)):
            if found := self.messages(name, [clock, *columns]):
                if instance and (which := self.messages(name, [instance[0]])):
                    found = [column[which[0] == instance[1]] for column in found]
                return Series.of(found[0] / per_second, found[1:]) if len(found[0]) else None
        return None

    def texts(self, name: str, column: str) -> list[str]:
        found = self.messages(name, [column])
        return [_text(raw) for raw in found[0]] if found else []


def _text(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode("ascii", errors="replace")


def _size(codes: str) -> int:
    return struct.calcsize("<" + "".join(FORMAT_TO_STRUCT[code][0] for code in codes))


def _format(message: bytes) -> DFFormat | None:
    """None for a damaged one."""
    if not (match := _FMT.fullmatch(message)):
        return None
    name, codes, columns = map(_text, match.groups()[2:])
    if not set(codes) <= FORMAT_TO_STRUCT.keys() or _HEADER_BYTES + _size(codes) != ord(match[2]):
        return None
    return DFFormat(ord(match[1]), name, ord(match[2]), codes, ",".join(columns.split(",")[: len(codes)]))
