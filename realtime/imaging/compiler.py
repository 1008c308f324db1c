"""Compiling the kernels with Numba, and the two things that it lacks: explicit SIMD vectors and prefetching."""

import logging
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import event
from numba.core.cgutils import get_or_insert_function
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

from brushcam.imaging.intrinsics import PIXEL_COUNT, load_lanes, prefetch_line, store_lanes

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nnan", "nsz"}}
_LANE_COUNT = 16  # LLVM would split a vector of 12 into scalars
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), _LANE_COUNT), ir.VectorType(ir.IntType(32), _LANE_COUNT)
_BYTES = ir.VectorType(ir.IntType(8), 3 * PIXEL_COUNT)

logger = logging.getLogger(__name__)


def create_kernel(function: Callable[..., None], new_subroutines: list[Callable[..., Any]]) -> Callable[..., None]:
    """Empties `new_subroutines`."""
    while new_subroutines:
        register_jitable(**_OPTIONS)(new_subroutines.pop())
    kernel = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # if neither the package nor the user's cache directory is writable
        kernel.enable_caching()
    return kernel


class _CompilationNotice(event.Listener):
    is_shown = False

    def on_start(self, start: event.Event) -> None:
        if not self.is_shown and start.data["dispatcher"].py_func.__module__.startswith("brushcam."):
            self.is_shown = True
            logger.info("compiling for this CPU, once; it takes several seconds")

    def on_end(self, end: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))
type_callable(load_lanes)(lambda _: lambda address: _LANES)
type_callable(store_lanes)(lambda _: lambda address, lanes: types.void)
type_callable(prefetch_line)(lambda _: lambda address: types.void)


@lower_builtin(load_lanes, types.intp)
def _generate_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    levels = builder.load(builder.inttoptr(arguments[0], _BYTES.as_pointer()), align=1)
    return _resize_vector(builder, builder.uitofp(levels, ir.VectorType(ir.FloatType(), _BYTES.count)), _LANE_COUNT)


@lower_builtin(store_lanes, types.intp, _LANES)
def _generate_store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    levels = builder.fptosi(builder.fadd(arguments[1], _FLOATS(0.5)), _INTEGERS)
    for comparison, limit in (("<", _INTEGERS(0)), (">", _INTEGERS(255))):
        levels = builder.select(builder.icmp_signed(comparison, levels, limit), limit, levels)
    levels = _resize_vector(builder, builder.trunc(levels, ir.VectorType(_BYTES.element, _LANE_COUNT)), _BYTES.count)
    builder.store(levels, builder.inttoptr(arguments[0], _BYTES.as_pointer()), align=1)


@lower_builtin(prefetch_line, types.intp)
def _generate_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    pointer, flags = builder.inttoptr(arguments[0], ir.PointerType()), map(_INTEGERS.element, (0, 3, 1))
    function_type = ir.FunctionType(ir.VoidType(), [pointer.type, *[_INTEGERS.element] * 3])
    builder.call(get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0"), [pointer, *flags])


def _generate_arithmetic(instruction: str, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The right operand is a vector or a number."""
    vector, other = arguments
    if signature.args[1] != _LANES:
        scalar = context.cast(builder, other, signature.args[1], types.float32)
        other = builder.insert_element(vector, scalar, _INTEGERS.element(0))
        other = builder.shuffle_vector(other, other, _INTEGERS(0))
    return getattr(builder, instruction)(vector, other, flags=["contract"])


def _resize_vector(builder: Any, vector: Any, count: int) -> Any:
    """Drop the last lanes, or append zeros."""
    return builder.shuffle_vector(vector, vector.type(0), ir.VectorType(_INTEGERS.element, count)(list(range(count))))


for _function, _instruction in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    type_callable(_function)(lambda _: lambda left, right: _LANES if left == _LANES else None)
    lower_builtin(_function, _LANES, types.Any)(partial(_generate_arithmetic, _instruction))
