"""What the folders of runs and of studies share: a lock, a JSON record, and the refusal of anyone else's work."""

import fcntl
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from flightrt.config import Config, validate
from flightrt.errors import InputError
from flightrt.files import read_file, write_file
from flightrt.training.config import TrainConfig, as_first_version

ELSEWHERE = "Give -o another folder"


class Record(Config):
    format: Literal[1, 2] = 2
    config: TrainConfig = Field(alias="recipe")

    @model_validator(mode="before")
    @classmethod
    def _format_1_is_of_the_first_task(cls, content: Any) -> Any:
        if isinstance(content, dict) and content.get("format") == 1 and isinstance(content.get("recipe"), dict):
            return content | {"recipe": content["recipe"] | {"version": 1}}
        return content

    def write(self, path: Path, indent: int | None = None) -> None:
        write_file(path, self.model_dump_json(indent=indent, by_alias=True, exclude_none=True).encode())


def read_record[R: Record](model: type[R], path: Path, kind: str, limit_bytes: int, manual: str) -> R:
    text = read_file(path, kind, limit_bytes)
    try:
        content = json.loads(text)
    except ValueError, RecursionError:
        raise InputError(f"{path} is damaged, or is not a {kind}", ELSEWHERE) from None
    return validate(model, content, str(path), manual)


def has_record(path: Path, outputs: Iterable[Path]) -> bool:
    """Without a record at `path`, any of `outputs` is someone else's, and is refused."""
    if os.path.lexists(path):
        return True
    for output in outputs:
        if os.path.lexists(output):
            raise InputError(f"{output} already exists", f"{ELSEWHERE}, or move that away")
    return False


def check_same(folder: Path, kind: str, found: Mapping[str, Any], wanted: Mapping[str, Any], to_resume: str) -> None:
    """Refuse to carry on the work in `folder` under other settings than it began with."""
    wanted = as_first_version(wanted, found) if found["version"] == 1 else wanted
    if changed := [key for key in wanted if wanted[key] != found[key]]:
        raise InputError(f"{folder} holds a {kind} with another {', '.join(changed)}", f"{ELSEWHERE}, or {to_resume}")


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """One command at a time. Makes the folder if need be. The lock goes with the process, however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"Cannot use the folder {folder}: {error.strerror}", ELSEWHERE) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another command is training in {folder}", ELSEWHERE) from None
        yield
    finally:
        os.close(descriptor)
