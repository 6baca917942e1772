"""A linked program for a microcontroller."""

import io
from dataclasses import dataclass

from flightrt.embedded import require

_WRITABLE, _ALLOCATED = 1, 2  # ELF section flags


@dataclass(frozen=True)
class Segment:
    """Bytes to be programmed. Initialised variables are among them, at their place in flash."""

    address: int
    data: bytes


@dataclass(frozen=True)
class Image:
    elf: bytes
    segments: tuple[Segment, ...]
    variables: tuple[range, ...]
    """The addresses of each section in RAM."""
    symbols: dict[str, int]
    """Addresses. That of a function is odd, which marks it as Thumb code."""

    @property
    def origin(self) -> int:
        return self.segments[0].address

    @property
    def binary(self) -> bytes:
        """The contents of flash from `origin` on, with any gaps erased."""
        content = b""
        for segment in self.segments:
            content = content.ljust(segment.address - self.origin, b"\xff") + segment.data
        return content

    @property
    def flash_bytes(self) -> int:
        return sum(len(segment.data) for segment in self.segments)

    @property
    def ram_bytes(self) -> int:
        """Without the stack, unless the linker script gives that a section."""
        return sum(map(len, self.variables))


def read_image(elf: bytes) -> Image:
    file = require("elftools.elf.elffile").ELFFile(io.BytesIO(elf))
    sections = [section for section in file.iter_sections() if section["sh_flags"] & _ALLOCATED and section["sh_size"]]
    # By section, because a linker may put the file's own headers in a segment too.
    segments = [
        Segment(load["p_paddr"] + section["sh_offset"] - load["p_offset"], section.data())
        for load in file.iter_segments("PT_LOAD")
        for section in sections
        if section["sh_type"] != "SHT_NOBITS" and load.section_in_segment(section)
    ]
    variables = [range(s["sh_addr"], s["sh_addr"] + s["sh_size"]) for s in sections if s["sh_flags"] & _WRITABLE]
    symbols = {symbol.name: symbol["st_value"] for symbol in file.get_section_by_name(".symtab").iter_symbols()}
    return Image(elf, tuple(sorted(segments, key=lambda segment: segment.address)), tuple(variables), symbols)
