"""Matrix products, and the quantise and dequantise nodes that turn them into integer ones."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from flightrt.compiler.frontend.builder import GraphBuilder, Tensor, UnsupportedError, Value
from flightrt.compiler.graph import Reduction
from flightrt.tracing.scalar import clip, round_even

_QUANTIZED_TYPES = (np.int8, np.uint8, np.int16, np.uint16)


@dataclass(frozen=True)
class Dequantized:
    """`real = integers * scale`, where the integers fit int8 if they are constant, and otherwise int16."""

    real: Value
    integers: Value
    scale: NDArray[Any]  # of the same rank

    @property
    def ndim(self) -> int:
        return self.real.ndim

    def transpose(self, axes: tuple[int, ...]) -> Dequantized:
        return Dequantized(self.real.transpose(axes), self.integers.transpose(axes), self.scale.transpose(axes))


def real(value: Any) -> Any:
    return value.real if isinstance(value, Dequantized) else value


def quantize_linear(
    builder: GraphBuilder,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Value:
    dtype = helper.tensor_dtype_to_np_dtype(output_dtype or TensorProto.UINT8) if zero is None else zero.dtype
    if dtype not in _QUANTIZED_TYPES or block_size:
        raise UnsupportedError("quantises in blocks, or to something other than 8 or 16-bit integers")
    bounds = float(np.iinfo(dtype).min), float(np.iinfo(dtype).max)
    scale, zero = _parameters(x, scale, zero, axis)
    # Division would be most of a small layer's time on a microcontroller.
    return builder.map(
        lambda x, gain, zero: clip(round_even(x * gain) + zero, *bounds), x, 1 / scale, zero, dtype=dtype
    )


def dequantize_linear(
    builder: GraphBuilder,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value | Dequantized:
    if x.dtype not in (*_QUANTIZED_TYPES, np.int32) or block_size:
        raise UnsupportedError("dequantises in blocks, or from something other than 8, 16 or 32-bit integers")
    scale, zero = _parameters(x, scale, zero, axis)
    if isinstance(x, Tensor):
        integers = builder.map(lambda x, zero: x - zero, x, zero)
        result = builder.map(lambda x, scale: x * scale, integers, scale)
        fits = x.dtype.itemsize == 1 or (x.dtype == np.int16 and not zero.any())
        return Dequantized(result, integers, scale) if fits else result
    centred = x - zero
    constant = np.asarray(centred * scale, np.float32)
    narrow = centred.astype(np.int8)
    return Dequantized(constant, narrow, scale) if (narrow == centred).all() else constant


def _parameters(x: Value, scale: Value, zero: Value | None, axis: int) -> tuple[NDArray[Any], NDArray[Any]]:
    if isinstance(scale, Tensor) or isinstance(zero, Tensor):
        raise UnsupportedError("takes its scale from the observation")
    shape = [1] * x.ndim
    if scale.size > 1:
        shape[axis] = scale.size
    zero = np.zeros(scale.shape) if zero is None else zero
    return scale.astype(np.float64).reshape(shape), zero.astype(np.int32).reshape(shape)


def gemm(
    builder: GraphBuilder,
    a: Value | Dequantized,
    b: Value | Dequantized,
    c: Value | Dequantized | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    product = matmul(builder, _swap(a) if transA else a, _swap(b) if transB else b)
    bias = np.zeros(()) if c is None or beta == 0 else real(c)
    return builder.map(lambda product, bias: alpha * product + beta * bias, product, bias)


def matmul(builder: GraphBuilder, a: Value | Dequantized, b: Value | Dequantized) -> Value:
    if isinstance(a, Dequantized) and isinstance(b, Dequantized):
        x, weights = a.integers, b.integers
        # The scales can leave the sum only if they are the same for all of its terms.
        uniform = weights.ndim == 2 and a.scale.shape[-1] == b.scale.shape[0] == 1
        if uniform and isinstance(x, Tensor) and not isinstance(weights, Tensor):
            sums = builder.dense(x, weights.T)
            return builder.map(lambda total, scale: total * scale, sums, a.scale * b.scale[0])
    return _real_product(builder, real(a), real(b))


def _real_product(builder: GraphBuilder, a: Value, b: Value) -> Value:
    if b.ndim == 1:
        return _real_product(builder, a, b[:, None])[..., 0]
    if a.ndim == 1:
        return _real_product(builder, a[None], b)[..., 0, :]
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} do not fit")
    if not a.size or not b.size:
        return np.asarray(np.zeros(a.shape, np.float32) @ np.zeros(b.shape, np.float32))
    if not isinstance(b, Tensor):
        if not isinstance(a, Tensor):
            return np.asarray(a @ b)
        if b.size == b.shape[-2] * b.shape[-1]:
            product = builder.dense(a, b.reshape(b.shape[-2:]).T.astype(np.float32, copy=False))
            return product[(None,) * max(b.ndim - a.ndim, 0)]
    elif not isinstance(a, Tensor) and a.ndim == 2:
        return _swap(_real_product(builder, _swap(b), a.T))
    terms = builder.map(lambda a, b: a * b, a[..., :, None, :], _swap(b)[..., None, :, :])
    return builder.reduce(Reduction.SUM, terms, (-1,))[..., 0]


def _swap[Operand: Value | Dequantized](x: Operand) -> Operand:
    """Exchange the last two axes, if there are two."""
    axes = tuple(range(x.ndim))
    return cast(Operand, x.transpose(axes[:-2] + axes[-2:][::-1]))
