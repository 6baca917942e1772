"""Rewrites that make a graph cheaper, and leave its results as they are."""

from collections import defaultdict
from dataclasses import replace
from typing import cast

from flightrt.compiler.graph import Graph, Map, Span, Step, Vector
from flightrt.tracing.scalar import Expr, Op, Scalar, in_order


def simplify(graph: Graph) -> Graph:
    return _fuse_maps(_drop_unused(graph))


def _drop_unused(graph: Graph) -> Graph:
    needed = {span.vector for span in graph.results}
    kept = []
    for step in reversed(graph.steps):
        if step.target in needed:
            kept.append(step)
            needed.update(span.vector for span in step.reads)
    return replace(graph, steps=tuple(reversed(kept)))


def _fuse_maps(graph: Graph) -> Graph:
    """Compute a map inside a later one, where that one alone needs it, and element for element."""
    # For each vector, the maps that its readers end up in. None stands for a reader that needs it in memory.
    readers: dict[Vector, set[Map | None]] = defaultdict(set)
    for span in graph.results:
        readers[span.vector].add(None)
    absorbed: set[Step] = set()
    for step in reversed(graph.steps):
        host = None
        if isinstance(step, Map):
            host = (next(iter(readers[step.target])) if len(readers[step.target]) == 1 else None) or step
            if host is not step:
                absorbed.add(step)
        for span in step.reads:
            aligned = span == span.vector.whole and span.size == step.target.size
            readers[span.vector].add(host if aligned else None)

    bodies: dict[Span, Scalar] = {}
    steps: list[Step] = []
    for step in graph.steps:
        if not isinstance(step, Map):
            steps.append(step)
        elif step in absorbed:
            bodies[step.target.whole] = _substitute(step.body, bodies)
        else:
            steps.append(Map(step.target, _substitute(step.body, bodies)))
    return replace(graph, steps=tuple(steps))


def _substitute(body: Scalar, bodies: dict[Span, Scalar]) -> Scalar:
    rebuilt: dict[Scalar, Scalar] = {}
    for expr in in_order([body]):
        if expr.op is Op.INPUT:
            rebuilt[expr] = bodies.get(cast(Span, expr.source), expr)
        else:
            rebuilt[expr] = Expr(expr.op, tuple(rebuilt.get(arg, arg) for arg in expr.args))
    return rebuilt.get(body, body)
