"""A Cortex-M core with its FPU, under the Unicorn emulator. It has no interrupts, and no notion of time."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from flightrt.embedded import require
from flightrt.embedded.image import Image

_PAGE = 0x400
_SYSTEM_CONTROL = range(0xE000E000, 0xE000F000)
_RETURN = 0x1FFF0000  # where a called function returns to: the system memory of an STM32, which no image occupies


class EmulationError(RuntimeError):
    """The program did what a real core would fault on."""


class Emulator:
    """`image` in flash, and RAM wherever it has variables. `ram` adds more, which has to include the stack."""

    def __init__(self, image: Image, core: str, ram: range) -> None:
        self.image, self._ram = image, ram
        self._api, self._arm = require("unicorn"), require("unicorn.arm_const")
        self._core = self._api.Uc(self._api.UC_ARCH_ARM, self._api.UC_MODE_THUMB)
        self._core.ctl_set_cpu_model(getattr(self._arm, f"UC_CPU_ARM_{core.upper().replace('-', '_')}"))
        self._pages: set[int] = set()
        for region in (ram, *image.variables):
            self._map(region, self._api.UC_PROT_READ | self._api.UC_PROT_WRITE)
        for region in (range(image.origin, image.origin + len(image.binary)), range(_RETURN, _RETURN + 2)):
            self._map(region, self._api.UC_PROT_READ | self._api.UC_PROT_EXEC)
        self.write(image.origin, image.binary)
        self._started = False

    def map_io(self, address: int, size: int, read: Callable[[int], int], write: Callable[[int, int], None]) -> None:
        """Send accesses to these whole kilobytes to `read(offset)` and `write(offset, value)`."""
        self._core.mmio_map(
            address,
            size,
            lambda _core, offset, _size, _data: read(offset),
            None,
            lambda _core, offset, _size, value, _data: write(offset, value),
            None,
        )
        self._pages.update(range(address, address + size, _PAGE))

    def on_entry(self, symbol: str, callback: Callable[[], None]) -> None:
        """Call back whenever the function `symbol` starts. Other code runs no slower for it. Set it before running."""
        address = self.image.symbols[symbol] & ~1
        self._core.hook_add(self._api.UC_HOOK_CODE, lambda *_: callback(), begin=address, end=address)

    @contextmanager
    def tracing(self, callback: Callable[[Any, int, int, Any], None]) -> Iterator[None]:
        """Meanwhile, call `callback(_, address, size, _)` before each straight run of instructions. This is slow."""
        hook = self._core.hook_add(self._api.UC_HOOK_BLOCK, callback)
        self._core.ctl_flush_tb()  # code that was translated earlier knows nothing of the hook
        try:
            yield
        finally:
            self._core.hook_del(hook)
            self._core.ctl_flush_tb()

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._core.mem_read(address, size))

    def write(self, address: int, data: bytes) -> None:
        self._core.mem_write(address, data)

    def reset(self) -> None:
        """Take the stack and the first instruction from the vector table. RAM keeps its contents, as on a board."""
        stack, start = struct.unpack("<II", self.read(self.image.origin, 8))
        self._core.reg_write(self._arm.UC_ARM_REG_XPSR, 1 << 24)  # Thumb, and outside any IT block
        self._core.reg_write(self._arm.UC_ARM_REG_SP, stack)
        self._core.reg_write(self._arm.UC_ARM_REG_PC, start)
        self._started = True

    def run(self) -> None:
        """Go on, from reset at first, until the program executes WFI or a callback calls `stop`."""
        if not self._started:
            self.reset()
        self._execute(self._core.reg_read(self._arm.UC_ARM_REG_PC))

    def stop(self) -> None:
        """End `run`. From an I/O callback, the access may be made again on resuming, so WFI is the better way."""
        self._core.emu_stop()

    def call(self, symbol: str, *arguments: int) -> int:
        """Call a function of up to four integers or pointers, on a fresh stack. No start-up code runs first."""
        for index, value in enumerate(arguments):
            self._core.reg_write(getattr(self._arm, f"UC_ARM_REG_R{index}"), value)
        self._core.reg_write(self._arm.UC_ARM_REG_SP, self._ram.stop)
        self._core.reg_write(self._arm.UC_ARM_REG_LR, _RETURN | 1)
        self._execute(self.image.symbols[symbol])
        return int(self._core.reg_read(self._arm.UC_ARM_REG_R0))

    def _execute(self, start: int) -> None:
        # Start-up code switches on the FPU and the caches there. Unless `map_io` took the place, that has no effect.
        self._map(_SYSTEM_CONTROL, self._api.UC_PROT_READ | self._api.UC_PROT_WRITE)
        try:
            self._core.emu_start(start | 1, _RETURN)
        except self._api.UcError as error:
            place = self._core.reg_read(self._arm.UC_ARM_REG_PC)
            raise EmulationError(f"The emulated core faulted near {place:#010x}: {error}") from None

    def _map(self, region: range, rights: int) -> None:
        """Map those pages of `region` that are still free."""
        start = None
        for page in range(region.start - region.start % _PAGE, region.stop + _PAGE, _PAGE):
            if page < region.stop and page not in self._pages:
                self._pages.add(page)
                start = page if start is None else start
            elif start is not None:
                self._core.mem_map(start, page - start, rights)
                start = None
