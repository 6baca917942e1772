"""Seeded random networks, which mix every kind of step and stay well conditioned."""

import math

import numpy as np

from tests.compiler.models import Sketch

_UNARY = {
    **dict.fromkeys(("Abs", "Atan", "Cos", "Elu", "Erf", "HardSigmoid", "LeakyRelu", "Neg", "Relu"), 9),
    **dict.fromkeys(("Selu", "Sigmoid", "Sin", "Softplus", "Softsign", "Tanh"), 9),
    "Celu": 12,
    "HardSwish": 14,
    "Mish": 18,
    "Gelu": 20,
}


class _Grower:
    """Each move takes a value and its shape, and gives another. None leaves the shape empty."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.op = Sketch(opset=9 + seed % 15)
        self.pool = []

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def weights(self, *shape, fan_in=1):
        return self.rng.normal(size=shape) / math.sqrt(fan_in)

    def with_list(self, operator, x, name, values, since, **attributes):
        """An operator whose list moved from an attribute to an input in the opset `since`."""
        if self.op.opset >= since:
            return self.op(operator, x, np.array(values), **attributes)
        return self.op(operator, x, **{name: list(values)}, **attributes)

    def flat(self, x, shape):
        return self.op("Reshape", x, [1, -1]), (1, math.prod(shape))

    def gemm(self, x, shape):
        x, (_, inputs) = self.flat(x, shape)
        outputs, transposed = int(self.rng.integers(1, self.choose([9, 150]))), self.choose([0, 1])
        matrix = self.weights(inputs, outputs, fan_in=inputs)
        y = self.op("Gemm", x, matrix.T if transposed else matrix, self.weights(outputs), transB=transposed, beta=0.5)
        return self.op("Relu", y) if self.choose([0, 1]) else y, (1, outputs)

    def matmul(self, x, shape):
        if math.prod(shape[:-1]) > 6:
            return self.gemm(x, shape)
        outputs = int(self.rng.integers(1, 40))
        return self.op("MatMul", x, self.weights(shape[-1], outputs, fan_in=shape[-1])), (*shape[:-1], outputs)

    def attend(self, x, shape):
        if len(shape) != 2 or shape[0] > 12:
            return x, shape
        y = self.op("Tanh", x)
        scores = self.op("Div", self.op("MatMul", y, self.op("Transpose", y)), float(shape[1]))
        return self.op("MatMul", self.op("Softmax", scores, axis=1), x), shape

    def activate(self, x, shape):
        return self.op(self.choose([name for name, since in _UNARY.items() if since <= self.op.opset]), x), shape

    def combine(self, x, shape):
        broadcast = [self.choose([1, size]) for size in shape[self.rng.integers(len(shape) + 1) :]]
        others = [self.weights(*broadcast)] + [self.op("Tanh", y) for y, other in self.pool if other == shape]
        pair = (x, self.choose(others))[:: self.choose([1, -1])]
        return self.op(self.choose(["Add", "Sub", "Mul", "Max", "Min"]), *pair), shape

    def clip(self, x, shape):
        clipped = self.op("Clip", x, "", 0.7) if self.op.opset >= 11 else self.op("Clip", x, min=-0.5, max=0.7)
        return self.op("Where", self.op("Less", x, 0.0), self.op("Pow", self.op("Tanh", x), 2.0), clipped), shape

    def fold(self, x, shape):
        size = math.prod(shape)
        rows = self.choose([n for n in range(1, 13) if size % n == 0])
        return self.op("Reshape", x, [rows, -1]), (rows, size // rows)

    def transpose(self, x, shape):
        order = self.rng.permutation(len(shape)).tolist()
        return self.op("Transpose", x, perm=order), tuple(shape[axis] for axis in order)

    def unsqueeze(self, x, shape):
        wider = self.with_list("Unsqueeze", x, "axes", [len(shape) + 1, 0], 13)
        return self.with_list("Squeeze", wider, "axes", [len(shape) + 1], 13), (1, *shape)

    def cut(self, x, shape):
        if shape[-1] < 3:
            return x, shape
        axis, first = len(shape) - 1, int(self.rng.integers(1, shape[-1] - 1))
        if self.op.opset >= 10 and self.choose([0, 1]):
            step = self.choose([1, 2, -1])
            part = self.op("Slice", x, [first], [1000 * step], [axis], [step])
            return part, (*shape[:-1], len(range(shape[-1])[first::step]))
        parts = self.with_list("Split", x, "split", [first, shape[-1] - first], 13, axis=axis, outputs=2)
        return parts[1], (*shape[:-1], shape[-1] - first)

    def gather(self, x, shape):
        indices = self.rng.integers(shape[-1], size=self.rng.integers(1, 50))
        return self.op("Gather", x, indices, axis=len(shape) - 1), (*shape[:-1], len(indices))

    def join(self, x, shape):
        (a, (_, m)), (b, (_, n)) = self.flat(x, shape), self.flat(*self.choose(self.pool))
        return self.op("Concat", a, self.weights(1, 3), b, axis=1), (1, m + 3 + n)

    def reduce(self, x, shape):
        axis, kind = int(self.rng.integers(len(shape))), self.choose(["Mean", "Max", "Min", "LogSumExp"])
        return self.op("Sub", x, self.with_list(f"Reduce{kind}", x, "axes", [axis], 18)), shape

    def normalize(self, x, shape):
        if self.op.opset >= 17 and self.choose([0, 1]):
            return self.op("LayerNormalization", x, self.weights(shape[-1]), epsilon=0.1), shape
        return self.op(self.choose(["Softmax", "LogSoftmax"]), x, axis=int(self.rng.integers(len(shape)))), shape


def random_model(seed):
    g = _Grower(seed)
    for index in range(g.choose([1, 1, 2, 3])):
        size = int(g.rng.integers(2, 40))
        g.pool.append((g.op.input(f"sensor{index}", "batch", size), (1, size)))
    moves = [g.gemm, g.gemm, g.matmul, g.attend, g.activate, g.activate, g.combine, g.combine, g.clip, g.fold, g.fold]
    moves += [g.transpose, g.unsqueeze, g.cut, g.gather, g.join, g.reduce, g.normalize]
    for _ in range(g.rng.integers(5, 16)):
        g.pool.append(g.choose(moves)(*g.choose(g.pool[-2:])))
    return g.op.model(action=g.gemm(*g.join(*g.pool[-1]))[0])
