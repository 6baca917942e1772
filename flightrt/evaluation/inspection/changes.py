"""The difference between two contracts, as the lines of TOML that a user must change."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from flightrt.policies.contract import Contract


@dataclass(frozen=True)
class Change:
    place: str
    """`format`, `action`, or `observation[n]`, counted from 0."""
    was: str | None
    now: str | None
    """These two are TOML: a whole term, or a line with its key. None means that there is no such line."""


def changes_between(old: Contract, new: Contract) -> Iterator[Change]:
    if old.format != new.format:
        yield Change("format", f"format = {old.format}", f"format = {new.format}")
    for index, (was, now) in enumerate(zip(old.observation, new.observation, strict=True)):
        if was != now:
            yield Change(f"observation[{index}]", _toml(was), _toml(now))
    before, after = _lines(old.action), _lines(new.action)
    for key in before | after:
        if before.get(key) != after.get(key):
            yield Change("action", before.get(key), after.get(key))


def _lines(table: BaseModel) -> dict[str, str]:
    """Of the keys that are not at their defaults."""
    fields = type(table).model_fields
    return {key: f"{key} = {_toml(value)}" for key, value in table if value != fields[key].default}


def _toml(value: Any) -> str:
    if isinstance(value, BaseModel):
        return f"{{ {', '.join(_lines(value).values())} }}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return repr(value).removesuffix(".0") if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
