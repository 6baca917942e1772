"""The errors that users are meant to see."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input, with its cause and its remedy. The command line prints it and exits with status 2."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}."


class Refused(Exception):
    """The flight cannot start or go on, and this says why. The flight's summary gives it as its failure."""


@contextmanager
def python_spelling() -> Iterator[None]:
    """For a Python entry point: a remedy names its keyword arguments, and not the command's options."""

    def keyword(option: re.Match[str]) -> str:
        return option[1].replace("-", "_") + "=" if option[1] else option[0]  # a quoted command stays one

    try:
        yield
    except InputError as error:
        error.args = error.cause, error.remedy = tuple(
            re.sub(r"`[^`]*`|(?<!\S)--([a-z][a-z-]*)(?: (?=\d))?", keyword, text)
            for text in (error.cause, error.remedy)
        )
        raise


def disk_remedy(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "Make room on the disk"
    return "Check the path and its permissions"


def one_line(error: Exception) -> str:
    """A library's message, fit to end a cause."""
    return " ".join(str(error).split()).rstrip(".")
