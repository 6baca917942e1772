"""Machine code on disk, so that loading a policy again needs neither onnx nor LLVM, and the law is generated once.

An entry is named by a digest of everything that its code depends on. Whatever goes wrong here, it is compiled anew.
"""

import marshal
import os
import stat
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from numpy._core import _multiarray_umath  # type: ignore[attr-defined, unused-ignore]

from flightrt.compiler.native import CompiledNetwork
from flightrt.compiler.policy_bytes import PolicyBytes
from flightrt.errors import InputError
from flightrt.files import write_file
from flightrt.version import IMPORTED_NS, __version__

LIMIT_BYTES = 256 * 2**20
ACTOR, ROUTINE = ".actor", ".routine"
_PACKAGE = Path(__file__).parents[1]
_SOURCES = ("compiler", "tracing", "runtime/backends")
_LIBRARIES = ("llvmlite", "ml_dtypes", "numpy", "onnx")
_PROCESSORS = Path("/proc/cpuinfo")
_PROCESSOR_FIELDS = (b"vendor_id", b"cpu family", b"model", b"flags", b"Features", b"CPU ")
_DIGEST_BYTES = sha256().digest_size


class CompiledPolicy(NamedTuple):
    network: CompiledNetwork
    metadata: dict[str, str]


class Cache:
    """The folder, for the toolchain as it is now. An entry is asked for by its suffix and by its source."""

    def __init__(self) -> None:
        self.is_on = False
        with suppress(OSError, RuntimeError):  # the second is for a user without a home
            if (folder := _private_folder()) and (toolchain := _toolchain()):
                self.is_on, self._folder, self._toolchain = True, folder, toolchain

    def _path(self, suffix: str, source: bytes) -> Path:
        return self._folder / f"{_digest(self._toolchain, source).hex()}{suffix}"

    def read(self, suffix: str, source: bytes) -> bytes | None:
        if not self.is_on:
            return None
        path = self._path(suffix, source)
        try:
            with path.open("rb") as stream:
                is_ours = os.fstat(stream.fileno()).st_uid == os.geteuid()
                checksum, body = stream.read(_DIGEST_BYTES), stream.read()
        except OSError:
            return None
        if not is_ours or checksum != _digest(path.name.encode(), body):
            return None
        with suppress(OSError):
            os.utime(path)
        return body

    def write(self, suffix: str, bodies: Mapping[bytes, bytes]) -> None:
        """`bodies` are by their sources."""
        with suppress(OSError, InputError):
            # Compiling imports more of flightrt, which may have been replaced since the toolchain was read.
            if self.is_on and bodies and _toolchain():
                for source, body in bodies.items():
                    path = self._path(suffix, source)
                    write_file(path, _digest(path.name.encode(), body) + body)
                _evict(self._folder)


class CacheEntry:
    """The place of one policy in the cache."""

    def __init__(self, policy: PolicyBytes) -> None:
        self._policy, self._cache = policy, Cache()

    def read(self) -> CompiledPolicy | None:
        if (body := self._cache.read(ACTOR, self._policy.content)) is None:
            return None
        network, metadata, weights = marshal.loads(body)
        with suppress(OSError, InputError):
            if all(_digest(self._policy.weights(location)) == digest for location, digest in weights.items()):
                return CompiledPolicy(CompiledNetwork(*network), metadata)
        return None

    def write(self, compiled: CompiledPolicy) -> None:
        if self._cache.is_on and len(compiled.network.constants) <= LIMIT_BYTES // 4:
            weights = {location: _digest(content) for location, content in self._policy.external.items()}
            body = marshal.dumps((tuple(compiled.network), compiled.metadata, weights))
            self._cache.write(ACTOR, {self._policy.content: body})


def _private_folder() -> Path | None:
    """Entries are run as code, so nobody else may reach them."""
    root = os.environ.get("FLIGHTRT_CACHE_DIR")
    if root is None:
        caches = Path(os.environ.get("XDG_CACHE_HOME", ""))
        if not caches.is_absolute():
            if Path.home().stat().st_uid != os.geteuid():  # as under sudo
                return None
            caches = Path.home() / ".cache"
        root = str(caches / "flightrt")
    if not root:
        return None
    folder = Path(root, "actors")
    folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    status = folder.stat()
    return folder if status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO) else None


def _toolchain() -> bytes | None:
    """A digest of the compiler and the processor, or None if the code on disk may not be the code that is running."""
    sources = sorted(source for part in _SOURCES for source in (_PACKAGE / part).rglob("*.py"))
    libraries = [Path(spec.origin) for name in _LIBRARIES if (spec := find_spec(name)) and spec.origin]
    changes_ns = [file.stat().st_ctime_ns for file in (*sources, *libraries)]
    if not sources or any(IMPORTED_NS <= change_ns <= time.time_ns() for change_ns in changes_ns):
        return None
    installed = [(str(file), file.stat().st_mtime_ns) for file in libraries], _releases(libraries)
    facts = repr((__version__, sys.version, sys.abiflags, installed, list(_processor())))
    return _digest(facts.encode(), *(source.read_bytes() for source in sources))


def _releases(libraries: list[Path]) -> list[str]:
    """The names of their records of installation. `importlib.metadata` would take longer than the whole load."""
    names = (entry.name for folder in {file.parents[1] for file in libraries} for entry in os.scandir(folder))
    return sorted(name for name in names if name.partition("-")[0] in _LIBRARIES)


def _processor() -> Iterator[object]:
    """Its first core as Linux describes it, and as numpy finds it, which differ under an emulator."""
    yield _multiarray_umath.__cpu_features__
    with _PROCESSORS.open("rb") as lines:
        for line in lines:
            if line.isspace():
                return
            if line.startswith(_PROCESSOR_FIELDS):
                yield line


def _digest(*parts: bytes) -> bytes:
    return sha256(b"".join(sha256(part).digest() for part in parts)).digest()


def _evict(folder: Path) -> None:
    """Keep the most recently used that fit. What a killed writer left behind ages out with the rest."""
    files = [(path.stat(), path) for path in folder.iterdir() if path.suffix in (ACTOR, ROUTINE, ".partial")]
    room = LIMIT_BYTES
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)
