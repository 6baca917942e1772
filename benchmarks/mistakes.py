"""Seeded mistakes in the contracts of actors that fly, and whether a mend undoes one.

Nothing here comes from the search. Terms, axes, orders and factors are drawn at random, so a mistake may be one that
the search has no entry for, and a factor is never one of its own.
"""

import json
from dataclasses import dataclass, replace

import numpy as np
import onnx

from flightrt.policies.contract import Contract
from flightrt.policies.policy import Policy

KINDS = ("quaternion order", "frame", "sign", "motor order", "scale", "activation")
_OPERATORS = {"relu": "Relu", "tanh": "Tanh", "elu": "Elu"}
_STATE = {"position_error", "absolute_position", "ahead", "velocity", "absolute_velocity", "rates"}
_STATE |= {"up", "projected_gravity", "euler", "quaternion", "rotation_matrix"}


@dataclass(frozen=True)
class Case:
    actor: str
    kind: str
    words: str
    right: Contract
    wrong: Policy
    activation: str | None = None
    """The right one, if that is the mistake."""


def draw_cases(policies, seed):
    """Without end. The kinds take turns, each on an actor drawn from those that can have it."""
    random, makers = np.random.default_rng(seed), dict(zip(KINDS, _MAKERS, strict=True))
    while True:
        for kind, make in makers.items():
            words = None
            while not words:
                policy = policies[name := _one(random, sorted(policies))]
                content, model = json.loads(policy.contract.model_dump_json(exclude_none=True)), onnx.ModelProto()
                model.CopyFrom(policy.model)
                words = make(random, content, model, policy.contract)
                try:
                    contract = Contract.model_validate(content | {"examples": []})
                except ValueError:
                    words = None
            activation = words.split()[-1] if kind == "activation" else None
            yield Case(name, kind, words, policy.contract, replace(policy, model=model, contract=contract), activation)


def _one(random, choices):
    return choices[random.integers(len(choices))]


def _term(random, content, contract):
    """One of those that hold the vehicle's state, with its width."""
    index = _one(random, [at for at, term in enumerate(contract.observation) if term.quantity in _STATE])
    return content["observation"][index], contract.width(contract.observation[index])


def _multiply(table, key, factors):
    table[key] = np.multiply(table[key], factors).tolist()


def _shuffled(random, items):
    while (order := random.permutation(len(items)).tolist()) == sorted(order):
        pass
    return [items[at] for at in order]


def _quaternion_order(random, content, model, contract):
    terms, way = [term for term in content["observation"] if term["quantity"] == "quaternion"], _one(random, [1, -1])
    for term in terms:
        term["elements"] = np.roll(term.get("elements", range(4)), way).tolist()
    return terms and f"elements = {terms[0]['elements']}"


def _frame(random, content, model, contract):
    term, width = _term(random, content, contract)
    elements = term.get("elements", range(width))
    if term["quantity"] == "rotation_matrix":
        term["elements"] = [3 * (at % 3) + at // 3 for at in elements]
        return "rotation_matrix transposed"
    if "frame" in term and random.random() < 0.5:
        term["frame"] = "body" if term["frame"] == "world" else "world"
        return f"{term['quantity']} in the {term['frame']} frame"
    if "frame" in term and any(at % 3 for at in elements):
        _multiply(term, "scale", [-1 if at % 3 else 1 for at in elements])
        return f"{term['quantity']} with y right and z down"
    return None


def _sign(random, content, model, contract):
    if contract.action.tops_key and random.random() < 0.3:
        tops = content["action"][key := contract.action.tops_key]
        tops[axis := random.integers(len(tops))] *= -1
        return f"{key}[{axis}] reversed"
    term, width = _term(random, content, contract)
    if width != 3 or random.random() < 0.4:
        _multiply(term, "scale", -1)
        return f"{term['quantity']} reversed"
    _multiply(term, "scale", np.where(np.arange(3) == (axis := random.integers(3)), -1, 1))
    return f"{term['quantity']}[{axis}] reversed"


def _motor_order(random, content, model, contract):
    if contract.action.names_rotors:
        content["action"]["outputs"] = _shuffled(random, contract.action.outputs)
        return ", ".join(content["action"]["outputs"])
    return None


def _scale(random, content, model, contract):
    size, action = random.uniform(0, 1), content["action"]
    way, place = _one(random, [1, -1]), _one(random, ["term", "term", "thrust", contract.action.tops_key])
    factor = round(float((1.5 * 3**size if place == "thrust" else 3 * 30**size) ** way), 4)
    if place == "term":
        term, _ = _term(random, content, contract)
        _multiply(term, "scale", factor)
        return f"{term['quantity']} times {factor:.3g}"
    if place in action:
        _multiply(*((action["thrust"], "range") if place == "thrust" else (action, place)), factor)
        return f"{place} times {factor:.3g}"
    return None


def _activation(random, content, model, contract):
    last = max(at for at, node in enumerate(model.graph.node) if node.op_type in ("Gemm", "MatMul"))
    nodes = [node for node in model.graph.node[:last] if node.op_type in _OPERATORS.values()]
    if nodes:
        (right,) = (name for name, operator in _OPERATORS.items() if operator == nodes[0].op_type)
        wrong = _one(random, [name for name in _OPERATORS if name != right])
        for node in nodes:
            node.op_type = _OPERATORS[wrong]
            del node.attribute[:]
        return f"{wrong} for {right}"
    return None


_MAKERS = (_quaternion_order, _frame, _sign, _motor_order, _scale, _activation)


def is_right_mend(case, contract, activation):
    """It gives the right contract back. A wrong scale need only come within a factor of 2, and nothing else move."""
    if activation != case.activation:
        return False
    for right, wrong, mended in zip(*map(_meanings, (case.right, case.wrong.contract, contract)), strict=True):
        (words, numbers), (found_words, found) = right, mended
        is_loose = case.kind == "scale" and not np.allclose(numbers, wrong[1])
        if words != found_words or np.shape(numbers) != np.shape(found):
            return False
        low, high = np.sort(np.outer([0.5, 2] if is_loose else [0.999, 1.001], numbers), axis=0)
        if not np.all((low <= found) & (found <= high)):
            return False
    return True


def _meanings(contract):
    """For each part, what must be equal and its numbers, however they were written."""
    for term in contract.observation:
        width = contract.width(term)
        rest = term.model_dump(exclude={"scale", "elements"})
        yield (rest, list(term.elements or range(width))), np.broadcast_to(term.scale, width)
    action = contract.action
    yield (action.outputs, action.bounds, action.frame, action.squash), np.array([*action.tops.values()])
    yield action.thrust and action.thrust.unit, np.array(action.thrust.range if action.thrust else [])
