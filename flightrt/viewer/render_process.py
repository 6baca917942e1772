"""A child process that uses OpenGL. A missing or broken driver can end a process in any way, so ours has none."""

import importlib
import os
import select
import sys
from contextlib import ExitStack, closing

from flightrt.runtime.child import Child, shared_memory

_PATIENCE_S = 60.0


class RenderProcess:
    """Runs `paint(pipe, *args)` of this package's `module`, under MuJoCo's OpenGL `backend`."""

    def __init__(
        self, module: str, backend: str, *args: object, descriptors: tuple[int, ...] = (), python: str = sys.executable
    ) -> None:
        with ExitStack() as undo:
            self._errors = shared_memory(0)
            undo.callback(os.close, self._errors)
            self._pipe, far_end = os.pipe()
            undo.callback(os.close, self._pipe)
            try:
                passed = [far_end, self._errors, *descriptors]
                child = Child(_paint, module, backend, far_end, self._errors, args, descriptors=passed, python=python)
            finally:
                os.close(far_end)
            undo.enter_context(closing(child))
            self.close = undo.pop_all().close

    def read(self, size: int) -> bytes | None:
        """None if it has ended or hung."""
        data = bytearray()
        while len(data) < size:
            is_ready = select.select([self._pipe], [], [], _PATIENCE_S)[0]
            if not (is_ready and (part := os.read(self._pipe, size - len(data)))):
                return None
            data += part
        return bytes(data)

    def last_words(self) -> str:
        text = os.pread(self._errors, 2000, max(os.fstat(self._errors).st_size - 2000, 0)).decode(errors="replace")
        lines = [line.strip() for line in text.splitlines() if line.strip() and "Press Enter" not in line]
        return lines[-1].rstrip(".") if lines else "it gave no reason"


def _paint(module: str, backend: str, pipe: int, errors: int, args: tuple[object, ...]) -> None:
    for stream in (sys.stdout, sys.stderr):
        os.dup2(errors, stream.fileno())
    os.environ["MUJOCO_GL"] = backend  # MuJoCo reads it as it is imported
    os.environ.pop("PYOPENGL_PLATFORM", None)
    import mujoco

    mujoco.set_mju_user_warning(print)  # it would otherwise leave a file in the user's folder
    importlib.import_module(f"{__package__}.{module}").paint(pipe, *args)
