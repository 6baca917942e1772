"""The configuration that a trainer leaves beside its checkpoints: finding it, and reading it as plain data."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from flightrt.errors import InputError, one_line
from flightrt.export.checkpoints.pickles import load_pickle, refusing_damage
from flightrt.files import read_file

MAX_CONFIGURATION_BYTES = 256 * 2**10
_MAX_KEYS = 1_000
_MAX_NEIGHBOURS = 32

# What Isaac Lab, Genesis, Sample Factory, phoenix-drone-simulation and Hydra write into the folder of a run.
_RECORDS = ("params/agent.yaml", "cfgs.pkl", "config.json", "cfg.json", "config.yaml", ".hydra/config.yaml")
_CHECKPOINT_FOLDER = re.compile(r"nn|checkpoints?(_p\d+)?|milestones|torch_save")
_ABSENT: tuple[Any, ...] = (None, "", "None", {}, [])


@dataclass(frozen=True)
class Configuration:
    """A part of a configuration file. Keys are dotted paths into it."""

    path: Path
    tree: Any
    whole: Any = None
    """The tree of the whole file, if this is a part that `around` found."""

    def section(self, key: str) -> Configuration:
        tree = self.tree
        for part in key.split("."):
            tree = tree.get(part) if isinstance(tree, dict) else None
        return Configuration(self.path, tree)

    def has(self, key: str) -> bool:
        return self.section(key).tree not in _ABSENT

    def get[T](self, key: str, kind: type[T], default: T) -> T:
        value = self.section(key).tree
        if value in _ABSENT:
            return default
        # YAML 1.1 takes 1e-8 for text.
        with suppress(ValueError):
            value = float(value) if kind is float and isinstance(value, str | int) else value
        if not isinstance(value, kind):
            raise InputError(
                f"In {self.path}, {key} is not of type {kind.__name__}",
                "Give --config the configuration that this run was trained with",
            )
        return value

    def around(self, key: str, depth: int = 2) -> Configuration | None:
        """The part that has `key`: this one, or one a level or two down, where frameworks keep a trainer's."""
        if self.has(key):
            return self
        parts = self.tree.values() if isinstance(self.tree, dict) else self.tree
        for part in islice(parts, 100) if depth and isinstance(self.tree, dict | list | tuple) else ():
            if found := Configuration(self.path, part, self.whole or self.tree).around(key, depth - 1):
                return found
        return None


class _PlainLoader(yaml.SafeLoader):
    """Python's tags, which Isaac Lab writes for tuples and slices, give the plain data under them."""

    def untagged(self, _: str, node: yaml.Node) -> Any:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node)
        return self.construct_sequence(node) if isinstance(node, yaml.SequenceNode) else node.value

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        if len(node.value) > _MAX_KEYS:  # In a chain of merges, the work grows as its square.
            raise ValueError(f"a mapping has more than {_MAX_KEYS:,} keys")


_PlainLoader.add_multi_constructor("", _PlainLoader.untagged)


def read_configuration(path: Path) -> Configuration:
    return _parse(path, read_file(path, "configuration", MAX_CONFIGURATION_BYTES))


def recorded_configurations(checkpoint: Path) -> Iterator[Configuration]:
    """Those under the names that trainers write them by."""
    for path in (folder / name for folder in _run_folders(checkpoint) for name in _RECORDS):
        if path.is_file():
            yield read_configuration(path)


def neighbouring_configurations(checkpoint: Path) -> Iterator[Configuration]:
    """The YAML and JSON files of the run under any name. One that cannot be read is taken for something else."""
    paths = (path for folder in _run_folders(checkpoint) for path in sorted(folder.glob("*")))
    for path in islice((path for path in paths if path.suffix in (".yaml", ".yml", ".json")), _MAX_NEIGHBOURS):
        with suppress(InputError):
            content = read_file(path, "configuration", MAX_CONFIGURATION_BYTES)
            if re.search(rb"activation|nonlinearity|network_cfg", content):
                yield _parse(path, content)


def _run_folders(checkpoint: Path) -> list[Path]:
    folders = [checkpoint.parent.resolve()]
    while _CHECKPOINT_FOLDER.fullmatch(folders[-1].name):
        folders.append(folders[-1].parent)
    return folders


def _parse(path: Path, content: bytes) -> Configuration:
    with refusing_damage(path, "configuration"):
        if path.suffix == ".pkl":
            return Configuration(path, load_pickle(io.BytesIO(content)))
        if path.suffix == ".json":
            return Configuration(path, json.loads(content))
        try:
            return Configuration(path, yaml.load(content, _PlainLoader))
        except yaml.YAMLError as error:
            raise ValueError(one_line(error)) from error
