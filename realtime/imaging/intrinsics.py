"""Two things that kernels need and Numba lacks: explicit SIMD vectors, and prefetching.

`load_lanes` returns four RGB pixels as one vector of float32, which can be the left operand of +, - and *.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, overload, register_model

PIXEL_COUNT = 4
_LANE_COUNT = 16  # LLVM would split a vector of 12 into scalars
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), _LANE_COUNT), ir.VectorType(ir.IntType(32), _LANE_COUNT)
_BYTES = ir.VectorType(ir.IntType(8), 3 * PIXEL_COUNT)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _resize_vector(builder: Any, vector: Any, count: int) -> Any:
    """Drop the last lanes, or append zeros."""
    indices = ir.VectorType(_INTEGERS.element, count)(list(range(count)))
    return builder.shuffle_vector(vector, vector.type(0), indices)


@intrinsic
def load_lanes(_: Any, address: Any) -> Any:
    """Read uint8 pixels at an `address` in memory, which is not checked."""

    def generate_code(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        levels = builder.load(builder.inttoptr(arguments[0], _BYTES.as_pointer()), align=1)
        return _resize_vector(builder, builder.uitofp(levels, ir.VectorType(ir.FloatType(), _BYTES.count)), _LANE_COUNT)

    return _LANES(types.intp), generate_code


@intrinsic
def store_lanes(_: Any, address: Any, lanes: Any) -> Any:
    """The inverse of `load_lanes`. It rounds and saturates."""

    def generate_code(_: Any, builder: Any, signature: Any, arguments: Any) -> None:
        levels = builder.fptosi(builder.fadd(arguments[1], _FLOATS(0.5)), _INTEGERS)
        for comparison, limit in (("<", _INTEGERS(0)), (">", _INTEGERS(255))):
            levels = builder.select(builder.icmp_signed(comparison, levels, limit), limit, levels)
        levels = builder.trunc(levels, ir.VectorType(_BYTES.element, _LANE_COUNT))
        pointer = builder.inttoptr(arguments[0], _BYTES.as_pointer())
        builder.store(_resize_vector(builder, levels, _BYTES.count), pointer, align=1)

    return types.void(types.intp, lanes), generate_code


@intrinsic
def prefetch_line(_: Any, address: Any) -> Any:
    """Start to load the cache line at `address`, which may be invalid."""

    def generate_code(_: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flags = builder.inttoptr(arguments[0], ir.PointerType()), map(_INTEGERS.element, (0, 3, 1))
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, *[_INTEGERS.element] * 3])
        builder.call(get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0"), [pointer, *flags])

    return types.void(types.intp), generate_code


def _define_operator(function: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply_instruction(_: Any, left: Any, right: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector, other = arguments
            if right != _LANES:
                other = builder.insert_element(vector, other, _INTEGERS.element(0))
                other = builder.shuffle_vector(other, other, _INTEGERS(0))
            return getattr(builder, instruction)(vector, other, flags=["contract"])

        return _LANES(_LANES, _LANES if right == _LANES else types.float32), generate_code

    overload(function)(
        lambda left, right: (lambda left, right: apply_instruction(left, right)) if left == _LANES else None
    )


for _operator in ((operator.add, "fadd"), (operator.sub, "fsub"), (operator.mul, "fmul")):
    _define_operator(*_operator)
