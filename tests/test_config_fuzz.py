"""Damaged contracts, airframes and boards give something that works, or an InputError."""

import json
import re
import tomllib
from functools import cache
from random import Random

import pytest

from flightrt.control.compiled import trace_law
from flightrt.control.law import LawShape
from flightrt.errors import InputError
from flightrt.hw_profiles import board
from flightrt.policies.contract_files import PRESETS, find_contract, parse_contract
from flightrt.policies.policy import load_policy
from flightrt.vehicle import airframe
from tests.mutation import mutate_bytes, mutate_tree

FOLDERS = {"contract": PRESETS, "airframe": airframe.BUILT_IN, "board": board.BUILT_IN}


@cache
def texts(kind):
    if kind == "stored":
        contracts = load_policy("sac.onnx").contract.model_copy(update={"examples": ()}), find_contract("raptor")
        return [contract.model_dump_json(exclude_none=True) for contract in contracts]
    return [path.read_text() for path in sorted(FOLDERS[kind].glob("*.toml"))]


@cache
def trees(kind):
    return list(map(json.loads if kind == "stored" else tomllib.loads, texts(kind)))


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {as_toml(part)}' for key, part in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return "1979-05-27" if value is None else repr(value) if isinstance(value, float) else json.dumps(value)


def damaged(kind, random):
    text = random.choice(texts(kind))
    if random.random() < 0.2:
        return mutate_bytes(text.encode(), random)
    if random.random() < 0.03:
        number = random.choice(list(re.finditer(r"\d+", text)))
        return (text[: number.end()] + "1" * 5000 + text[number.end() :]).encode()
    tree = mutate_tree(random.choice(trees(kind)), random, trees("stored") if kind == "contract" else trees(kind))
    lines = (f'"{key}" = {as_toml(value)}' for key, value in tree.items())
    return (json.dumps(tree) if kind == "stored" else "\n".join(lines)).encode()


def works_or_is_refused(kind, random, folder):
    content, path = damaged(kind, random), folder / "damaged.toml"
    path.write_bytes(content)
    try:
        if kind == "board":
            found = board.find_board(path)
            assert "\x1b" not in found.description
        elif kind == "airframe":
            found = airframe.find_airframe(path)
            assert found.vehicle().rate_half_rise_s > 0
        else:
            found = parse_contract(content.decode(errors="replace"), "it") if kind == "stored" else find_contract(path)
            trace_law(LawShape(found, found.airframe.rotor_count))
            assert parse_contract(found.model_dump_json(exclude_none=True), "it") == found
    except InputError as error:
        assert len(str(error)) < 800
        return False
    return True


@pytest.mark.parametrize("kind", ["stored", *FOLDERS])
def test_a_damaged_file_works_or_is_refused(kind, tmp_path):
    assert {works_or_is_refused(kind, Random(seed), tmp_path) for seed in range(120)} == {True, False}
