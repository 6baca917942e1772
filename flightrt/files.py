"""Reading users' files within a size limit, and writing ours whole or not at all."""

import errno
import os
import stat
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from flightrt.errors import InputError, disk_remedy

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def read_file(path: Path, kind: str, limit_bytes: int, count: int = -1) -> bytes:
    """The bytes of `path`, or the first `count`. `kind` says what it should be, for example "policy"."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file", f"Give the path of the {kind} file itself")
        size = path.stat().st_size
        if size > limit_bytes:
            raise InputError(
                f"{path} holds {size / 2**20:,.1f} MiB, past the {kind} limit of {limit_bytes / 2**20:g} MiB",
                f"Check that this is the {kind} you meant",
            )
        with path.open("rb") as stream:
            content = stream.read(count)
    except FileNotFoundError:
        raise InputError(f"The {kind} file {path} does not exist", "Check the path") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}", "Check the path and its permissions") from None
    if not content:
        raise InputError(f"{path} is empty", f"Save or copy the {kind} again")
    if content.startswith(_LFS_POINTER):
        raise InputError(f"{path} is a Git LFS pointer, not the {kind}", "Run `git lfs pull` in its repository")
    return content


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, it raises for a file that cannot be looked at, and so never takes that for missing."""
    try:
        return bool(path.stat())
    except FileNotFoundError, NotADirectoryError:
        return False


def check_writable(path: Path) -> Path:
    """Refuse a place that cannot be written, before the work starts. Gives the file behind any links."""
    with _writing(path):
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(path.stat().st_mode):
                raise InputError(f"{path} is not a regular file", "Give the name of a file to write")
        target = Path(os.path.realpath(path))  # `resolve` raises RuntimeError for a loop of links
        if not os.access(next(folder for folder in target.parents if folder.exists()), os.W_OK | os.X_OK):
            raise OSError(errno.EACCES, "Its folder cannot be written to")
    return target


def write_file(path: Path, content: bytes) -> None:
    """Put `content` at `path` in one step, so that a failure leaves what was there."""
    write_files({path: content})


def write_files(contents: Mapping[Path, bytes | None]) -> None:
    """Replace a set of files that belong together, all or none. None removes one."""
    targets = {path: check_writable(path) for path in contents}
    with ExitStack() as tidy, ExitStack() as undo:
        staged = {}
        for path, content in contents.items():
            if content is not None:
                with _writing(path):
                    targets[path].parent.mkdir(parents=True, exist_ok=True)
                    staged[path] = _spare_name(targets[path])
                    tidy.callback(_discard, staged[path])
                    _write_through(staged[path], content)
        # Every old file steps aside first, so that not even a power cut leaves old beside new.
        aside = []
        for path, target in targets.items() if len(targets) > 1 or not staged else ():
            with _writing(path):
                if target.exists():
                    aside.append(_spare_name(target))
                    undo.callback(_put_back, aside[-1], target)
                    target.replace(aside[-1])
                else:
                    undo.callback(_discard, target)
        for path, partial in staged.items():
            with _writing(path):
                partial.replace(targets[path])
        undo.pop_all()
        for old in aside:
            _discard(old)


def _spare_name(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex}.partial")


def _write_through(path: Path, content: bytes) -> None:
    with path.open("xb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def _put_back(old: Path, target: Path) -> None:
    with suppress(FileNotFoundError):  # it never left
        old.replace(target)


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}", f"{disk_remedy(error)}, or choose another place"
        ) from None
