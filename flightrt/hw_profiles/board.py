"""Board files: what a computer that flies has to offer, and where each figure is from."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from flightrt.config import Config, Name, Sentence, find_toml, name_after, read_toml, validate

BUILT_IN = Path(__file__).parent / "boards"
MANUAL = "docs/profiling.md"

Core = Literal[
    "cortex-m4",
    "cortex-m7",
    "xtensa-lx7",
    "other-microcontroller",
    "cortex-a53",
    "cortex-a55",
    "cortex-a57",
    "cortex-a72",
    "cortex-a76",
    "cortex-a78ae",
]
CCore = Literal["portable", "cortex-m4", "cortex-m7"]

# The lower bound catches a size in kilobytes.
_Total = Annotated[int, Field(strict=True, ge=8192, le=2**40)]
_Free = Annotated[int, Field(strict=True, ge=0)]


class Board(Config):
    format: Literal[1] = 1
    name: Name
    title: Name
    core: Core
    clock_hz: float = Field(strict=True, ge=1e6, le=1e10)
    flash_bytes: _Total | None = None
    """What an application may fill. None on a Linux board."""
    flash_free_bytes: _Free | None = None
    """What the usual flight firmware leaves. None if that is unknown."""
    ram_bytes: _Total
    ram_free_bytes: _Free | None = None
    weights_in_ram: bool = Field(default=False, strict=True)
    """Whether the usual linker script copies constants to RAM, so that they count against both memories."""
    compatible: tuple[Name, ...] = ()
    """A Linux computer is this board if its device tree's compatible list contains any of these."""
    airframes: tuple[Name, ...] = ()
    """The built-in airframes that this board is part of, the commonest first."""
    notes: tuple[Sentence, ...] = ()
    sources: tuple[Sentence, ...] = ()

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.is_microcontroller and self.flash_bytes is None:
            raise ValueError("flash_bytes is missing, and a microcontroller needs it")
        for memory, total, free in (
            ("flash", self.flash_bytes, self.flash_free_bytes),
            ("ram", self.ram_bytes, self.ram_free_bytes),
        ):
            if free is not None and free > (total or 0):
                raise ValueError(f"{memory}_free_bytes = {free} is more than {memory}_bytes = {total or 0}")
        return self

    @property
    def is_microcontroller(self) -> bool:
        return not self.core.startswith("cortex-a")

    @property
    def has_dot_product(self) -> bool:
        """Whether its core has Armv8.2's SDOT."""
        return self.core in ("cortex-a55", "cortex-a76", "cortex-a78ae")

    @property
    def c_core(self) -> CCore:
        """Which kernels the generated C uses."""
        return self.core if self.core == "cortex-m4" or self.core == "cortex-m7" else "portable"

    @property
    def description(self) -> str:
        return f"{self.title}: {self.core} at {self.clock_hz / 1e6:,.0f} MHz"


def board_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def find_board(name: str | os.PathLike[str]) -> Board:
    """A built-in board by name, or one from a TOML file."""
    path = find_toml(name, BUILT_IN, "board")
    content = {"name": name_after(path), **read_toml(path, "board")}
    return validate(Board, {"title": content["name"], **content}, str(path), MANUAL)
