"""Running a torch module with its Gaussian noise at zero."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from flightrt.errors import InputError

_STANDARD_DRAWS = {"randn", "randn_like"}
_GAUSSIAN_DRAWS = {"normal", "normal_"}
_RANDOM_ONLY_IN_TRAINING = re.compile("dropout|attention|rnn|lstm|gru|rrelu")
_ZEROS: dict[str, Callable[..., torch.Tensor]] = {
    "randn": torch.zeros,
    "randn_like": torch.zeros_like,
    "zeros": torch.zeros,
    "zeros_like": torch.zeros_like,
}
_SUMS = {"add", "add_", "sub", "sub_"}
_PRODUCTS = {"mul", "mul_", "matmul", "bmm"}
_REARRANGEMENTS = {
    *("to", "type", "type_as", "float", "cpu", "cuda", "detach", "clone", "requires_grad_"),
    *("squeeze", "unsqueeze", "view", "view_as", "reshape", "expand", "expand_as", "__getitem__"),
}


def _mean_of_draw(args: Sequence[Any], kwargs: Mapping[str, Any], *, in_place: bool) -> Any:
    given = args[1:] if in_place else args
    return given[0] if given else kwargs.get("mean", 0.0)


def _version(tensor: torch.Tensor) -> int:
    """How often the tensor has been written to. Inference mode keeps no count, which leaves it to the parity check."""
    return 0 if tensor.is_inference() else tensor._version


def _unless_same_shape(broadcast: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    return source if broadcast.shape == source.shape else broadcast


class SilencedKernels(TorchDispatchMode):
    """The module's own arithmetic in full, with each Gaussian draw at its mean: the reference for parity.

    Any other draw has no zero to go to, and is refused.
    """

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        result = func(*args, **kwargs)
        if name in _STANDARD_DRAWS:
            return result.zero_()
        if name in _GAUSSIAN_DRAWS:
            return result.zero_().add_(_mean_of_draw(args, kwargs, in_place=name == "normal_"))
        if torch.Tag.nondeterministic_seeded in func.tags and not _RANDOM_ONLY_IN_TRAINING.search(name):
            raise InputError(
                f"The module draws random numbers with {name}, which has no zero to set its noise to",
                "Export a method that returns the deterministic action, by passing `method`",
            )
        return result

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise torch imports its compiler on the first call, which takes seconds.
        return False


class SilencedTrace(TorchFunctionMode):
    """For tracing: `mean + std * noise` gives `mean` itself, so that the branch for `std` falls dead.

    Left in, it would cost time on every tick, and an overflowing `std` times zero would be NaN.
    """

    def __init__(self) -> None:
        super().__init__()
        # Holding a tensor keeps its id from being reused, and its version shows any later write to it.
        self._zeros: dict[int, tuple[torch.Tensor, int]] = {}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = dict(kwargs or {})
        name = getattr(func, "__name__", "")
        if name in _ZEROS:
            kwargs.pop("generator", None)
            return self._mark(_ZEROS[name](*args, **kwargs))
        if name == "tensor" and args and isinstance(args[0], int | float) and args[0] == 0:
            return self._mark(func(*args, **kwargs))  # The mean of Normal(0, 1).
        if name in _GAUSSIAN_DRAWS:
            return self._draw(args, kwargs, in_place=name == "normal_")
        if len(args) == 2 and not kwargs and name in _SUMS:
            if self._adds_nothing(args[1], to=args[0]):
                return args[0] if name.endswith("_") else args[0].clone()
            if name == "add" and self._adds_nothing(args[0], to=args[1]):
                return args[1].clone()

        if name == "addcmul" and any(map(self._is_zero, args[1:])):
            product = self._mark(args[1] * args[2])
            return args[0].clone() if self._adds_nothing(product, to=args[0]) else args[0] + product

        factors = args if name in _PRODUCTS else args[:1] if name in _REARRANGEMENTS else ()
        is_zero = any(map(self._is_zero, factors))
        # A broadcast that changes nothing would still tie the mean to the shape of `std`. It gets clones,
        # because it returns its argument, which the tracer would from then on take for the result.
        if name == "broadcast_tensors":
            return tuple(map(_unless_same_shape, func(*(tensor.clone() for tensor in args)), args, strict=True))
        if name == "expand":
            result = _unless_same_shape(func(args[0].clone(), *args[1:], **kwargs), args[0])
        else:
            result = func(*args, **kwargs)
        return self._mark(result) if is_zero and isinstance(result, torch.Tensor) else result

    def _draw(self, args: Sequence[Any], kwargs: dict[str, Any], *, in_place: bool) -> Any:
        mean = _mean_of_draw(args, kwargs, in_place=in_place)
        if in_place:
            zero = args[0].zero_()
        else:
            given = dict(zip(("mean", "std", "size"), args, strict=False)) | kwargs
            spread = given.get("std")
            if isinstance(spread, torch.Tensor):
                zero = torch.zeros_like(spread)
            elif isinstance(mean, torch.Tensor):
                zero = torch.zeros_like(mean)
            else:
                zero = torch.zeros(given["size"], device=given.get("device"))
        self._mark(zero)
        # While tracing, torch.distributions spells standard noise as normal(zeros, ones).
        if self._is_zero(mean) or (not isinstance(mean, torch.Tensor) and mean == 0):
            return zero
        if in_place:
            return zero.add_(mean)
        return mean.clone() if self._adds_nothing(zero, to=mean) else mean + zero

    def _mark(self, zero: torch.Tensor) -> torch.Tensor:
        self._zeros[id(zero)] = zero, _version(zero)
        return zero

    def _is_zero(self, value: Any) -> bool:
        return id(value) in self._zeros and self._zeros[id(value)][1] == _version(value)

    def _adds_nothing(self, term: Any, to: Any) -> bool:
        return self._is_zero(term) and isinstance(to, torch.Tensor) and (to + term).shape == to.shape
