"""Object code, placed in this process's memory and linked to it, without LLVM.

Importing LLVM takes as long as a whole cached load may. The code is an ELF object of the large code model, in which an
address is a plain 64-bit number, so there are few kinds of relocation: see the x86-64 psABI and Arm's AAELF64.
"""

import ctypes
import mmap
import os
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from flightrt.errors import InputError

_SYMBOL_TABLE, _RELOCATIONS, _PROGRAM_BITS, _ALLOCATED = 2, 4, 1, 2
_ALIGNMENT = 64  # of the widest vector
_X86_64_ADDRESS, _ARM_JUMP, _ARM_CALL = 1, 282, 283
_ARM_QUARTERS = {264: 0, 266: 16, 268: 32, 269: 48}  # MOVW_UABS_G0_NC to G3, and the bit at which each starts


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class ObjectFile:
    def __init__(self, content: bytes) -> None:
        self._content = content
        table, entry_size, count = struct.unpack_from("<40xQ10xHH", content)
        self._sections = [
            _Section(*struct.unpack_from("<IIQQQQIIQQ", content, table + n * entry_size)) for n in range(count)
        ]
        self._starts: dict[int, int] = {}
        self.size = 0
        for number, section in enumerate(self._sections):
            if section.kind == _PROGRAM_BITS and section.flags & _ALLOCATED:
                self._starts[number] = self.size + -self.size % max(section.alignment, 1)
                self.size = self._starts[number] + section.size

    def link(self, base: int, resolve: Callable[[str], int]) -> tuple[bytearray, dict[str, int]]:
        """The bytes to put at `base`, and each symbol's address. `resolve` gives those that it does not define."""
        image = bytearray(self.size)
        for number, start in self._starts.items():
            image[start : start + self._sections[number].size] = self._bytes(self._sections[number])
        symbols = list(self._symbols(base, resolve))
        for section in self._sections:
            if section.kind == _RELOCATIONS and section.info in self._starts:
                for offset, kind, symbol, addend in struct.iter_unpack("<QIIq", self._bytes(section)):
                    _relocate(image, self._starts[section.info] + offset, kind, symbols[symbol][1] + addend, base)
        return image, dict(symbols)

    def _symbols(self, base: int, resolve: Callable[[str], int]) -> Iterator[tuple[str, int]]:
        (table,) = (section for section in self._sections if section.kind == _SYMBOL_TABLE)
        names = self._bytes(self._sections[table.link])
        for start, number, value in struct.iter_unpack("<I2xHQ8x", self._bytes(table)):
            name = names[start : names.index(0, start)].decode()
            if number in self._starts:
                yield name, base + self._starts[number] + value
            else:
                yield name, resolve(name) if name and not number else value

    def _bytes(self, section: _Section) -> bytes:
        return self._content[section.offset : section.offset + section.size]


def _relocate(image: bytearray, place: int, kind: int, address: int, base: int) -> None:
    distance = address - (base + place)
    if kind == _X86_64_ADDRESS:
        struct.pack_into("<Q", image, place, address)
        return
    if kind in _ARM_QUARTERS:
        field = (address >> _ARM_QUARTERS[kind] & 0xFFFF) << 5
    elif kind in (_ARM_JUMP, _ARM_CALL) and abs(distance) < 2**27:
        field = distance >> 2 & 0x3FFFFFF
    else:
        raise NotImplementedError(f"Cannot apply an ELF relocation of type {kind} over {distance} bytes")
    struct.pack_into("<I", image, place, struct.unpack_from("<I", image, place)[0] | field)


class LoadedCode:
    """Object files, side by side. They stay loaded for as long as this object lives."""

    def __init__(self, contents: Sequence[bytes], resolve: Callable[[str], int]) -> None:
        files, starts, size = [*map(ObjectFile, contents)], [], 0
        for file in files:
            starts.append(size + -size % _ALIGNMENT)
            size = starts[-1] + file.size
        self._pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        base = ctypes.addressof(ctypes.c_char.from_buffer(self._pages))
        self._addresses: dict[str, int] = {}
        for file, start in zip(files, starts, strict=True):
            self._pages[start : start + file.size], addresses = file.link(base + start, resolve)
            self._addresses |= addresses
        libc, span = ctypes.CDLL(None, use_errno=True), (ctypes.c_void_p(base), ctypes.c_size_t(size))
        if libc.mprotect(*span, mmap.PROT_READ | mmap.PROT_EXEC):
            raise InputError(
                f"This process may not run code that it has compiled: {os.strerror(ctypes.get_errno())}",
                "Turn off MemoryDenyWriteExecute in its systemd unit, or allow it execmem under SELinux",
            )
        # Linux brings Arm's instruction cache up to date when a page first becomes executable. Apple asks for this.
        if sys.platform == "darwin":
            libc.sys_icache_invalidate(*span)

    def address(self, name: str) -> int:
        return self._addresses[name]
