"""Validated settings files, with errors that name the key."""

import difflib
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from flightrt.errors import InputError
from flightrt.files import read_file

MAX_FILE_BYTES = 2**20
MAX_NAME = 60
_JOINERS = "\u200c\u200d"  # part of ordinary spelling in Persian, in Indic scripts and in emoji


def _fits_float32(value: float) -> float:
    if abs(value) > 1e9:
        raise ValueError(f"{value:g} is too large to compute with")
    return value


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[1] - bounds[0] < 1e-6 * max(1, *map(abs, bounds)):
        raise ValueError(f"{list(bounds)} must go from low to high")
    return bounds


def _shows_as_it_is(text: str) -> str:
    for character in text:
        if unicodedata.category(character) in ("Cc", "Cf", "Cs") and character not in _JOINERS:
            raise ValueError(f"it holds the control character U+{ord(character):04X}")
    return text


# Strict, so that `true` and "1,5" are errors. Whole numbers still pass.
Number = Annotated[float, Field(strict=True), AfterValidator(_fits_float32)]
Positive = Annotated[Number, Field(ge=1e-6)]
type Range = Annotated[tuple[Number, Number], AfterValidator(_rising)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME), AfterValidator(_shows_as_it_is)]
Sentence = Annotated[str, Field(min_length=1, max_length=400), AfterValidator(_shows_as_it_is)]
UNSET: Any = Field(default=None, exclude_if=lambda value: value is None)
"""The default of a later format's key. It is left out when stored, so an earlier format is written as it was read."""


class Config(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def find_toml(name: str | os.PathLike[str], built_in: Path, kind: str) -> Path:
    """The file for `name`: one of those in the folder `built_in`, or else a path."""
    known = {path.stem: path for path in sorted(built_in.glob("*.toml"))}
    if name in known:
        return known[str(name)]
    if not os.path.lexists(name):
        raise InputError(
            f"There is no {kind} or file called {brief(os.fspath(name))}",
            f"Give the path of a TOML file, or one of: {', '.join(known)}",
        )
    return Path(name)


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    try:
        text = read_file(path, kind, MAX_FILE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text", "Save it again as UTF-8") from None
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        # Quoting the line shows what an editor does not, such as a no-break space.
        place, lines = re.search(r"\(at line (\d+), column \d+\)$", str(error)), re.split(r"\r?\n", text)
        line = f", in {lines[int(place[1]) - 1]!r:.80}" if place else ""
        raise InputError(f"{path} is not valid TOML: {brief(error)}{line}", f"Correct the {kind} file") from None


def name_after(path: Path) -> str:
    """The name of a thing whose file gives it none."""
    return "".join(filter(str.isprintable, path.stem))[:MAX_NAME]


def brief(value: object, limit: int = 300) -> str:
    """Words that quote a file, which may hold a text of any length."""
    text = str(value)
    return text if len(text) <= limit else f"{text[: limit // 2]}...{text[-limit // 4 :]}"


def validate[C: Config](model: type[C], content: Any, source: str, manual: str) -> C:
    """`content` as a `model`. `source` says where it came from, and `manual` which page describes it."""
    formats = model.model_fields["format"]
    newest = max(get_args(formats.annotation), default=formats.default)
    written = content.get("format") if isinstance(content, dict) else None
    if isinstance(written, int) and written > newest:
        raise InputError(
            f"{source} is in format {brief(written)}, and this flightrt reads up to format {newest}",
            "Upgrade flightrt",
        )
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key also leaves one missing, and the misspelling is the cause.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(
            f"{source}: {brief(_describe(first, model))}", f"Correct it; {manual} lists the keys"
        ) from None


def _describe(problem: Mapping[str, Any], model: type[Config]) -> str:
    # Where a number or a list would do, the location also names the type that was tried.
    parts = (part for part in problem["loc"] if not str(part).startswith(("function-", "tuple[")))
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(problem["loc"][-1]), set(_keys(model)), n=1)
        if close == [problem["loc"][-1]]:
            return f"the key {key} is in the wrong table"
        return f"unknown key {key}" + (f" (did you mean {close[0]}?)" if close else "")
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] == "value_error":
        return f"{key + ': ' if key else ''}{problem['ctx']['error']}"
    message = problem["msg"][0].lower() + problem["msg"][1:]
    return f"{key or 'the content'} is {problem['input']!r:.60}, but {message}"


def _keys(model: type[Config]) -> Iterator[str]:
    schema = model.model_json_schema()
    for table in (schema, *schema.get("$defs", {}).values()):
        yield from table.get("properties", ())
