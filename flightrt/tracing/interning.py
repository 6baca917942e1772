"""A cache for things of which there must be only one."""

from collections.abc import Callable
from functools import wraps


def interned[*A, R](make: Callable[[*A], R]) -> Callable[[*A], R]:
    """Like `functools.cache`, which gives two threads that miss together a result each, and keeps only one of them."""
    kept: dict[tuple[*A], R] = {}

    @wraps(make)
    def get(*arguments: *A) -> R:
        try:
            return kept[arguments]
        except KeyError:
            pass
        return kept.setdefault(arguments, make(*arguments))

    return get
