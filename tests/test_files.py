import errno
import os
from itertools import count

import pytest

from flightrt.errors import InputError
from flightrt.files import write_files

FULL = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("error", [FULL, KeyboardInterrupt()], ids=["full", "ctrl-c"])
def test_a_set_of_files_is_replaced_whole_or_not_at_all_whichever_step_fails(tmp_path, monkeypatch, call, error):
    old, working = {"a": b"old a", "b": b"old b", "gone": b"old"}, getattr(os, call)
    for name, content in old.items():
        (tmp_path / name).write_bytes(content)
    new = {"a": b"new a", "added": b"new", "b": b"new b"}
    for failing in count():

        def fail_once(*arguments, calls=count(), failing=failing):  # noqa: B008
            if next(calls) == failing:
                raise error
            return working(*arguments)

        monkeypatch.setattr(os, call, fail_once)
        try:
            write_files({tmp_path / name: content for name, content in (new | {"gone": None}).items()})
        except InputError, KeyboardInterrupt:
            assert contents(tmp_path) == old
        else:
            break
    assert failing >= 3 and contents(tmp_path) == new


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    write_files({tmp_path / "link": b"new"})
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_bytes() == b"new"
