"""Compiling the kernels with Numba, and the two things that it lacks: explicit SIMD vectors and prefetching."""

import logging
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

from brushcam.imaging import vectors

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "nnan", "nsz"}}
_INDEX = ir.IntType(32)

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


class _VectorType(types.Type):
    def __init__(self, dtype: Any, lane_count: int) -> None:
        super().__init__(f"Vector({dtype}, {lane_count})")
        self.dtype, self.lane_count = dtype, lane_count


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.lane_count))


def _define_function(function: Any, infer_type: Callable[..., Any], *argument_types: Any) -> Callable[[Any], Any]:
    """Return a decorator for the code generator of `function`. `infer_type` returns None for other arguments."""
    type_callable(function)(lambda _: infer_type)
    return lower_builtin(function, *argument_types)


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any, vector_type: Any = None) -> Any:
    """The first two arguments are an array and an offset. With `NUMBA_BOUNDSCHECK=1`, the whole vector is checked."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    if vector_type and context.enable_boundscheck:
        for index in (offset, builder.add(offset, offset.type(vector_type.count - 1))):
            with builder.if_then(builder.icmp_unsigned(">=", index, array.nitems)):
                context.call_conv.return_user_exc(builder, IndexError, ("a vector is out of bounds",))
    pointer = builder.gep(array.data, [offset])
    return builder.bitcast(pointer, vector_type.as_pointer()) if vector_type else pointer


def _infer_load(array: Any, offset: Any, lane_count: Any) -> Any:
    return _VectorType(array.dtype, lane_count.literal_value) if isinstance(lane_count, types.Literal) else None


@_define_function(vectors.load_vector, _infer_load, types.Array, types.Integer, types.Integer)
def _generate_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector_type = context.get_value_type(signature.return_type)
    return builder.load(_get_pointer(context, builder, signature, arguments, vector_type), typ=vector_type, align=1)


def _infer_store(array: Any, offset: Any, vector: Any) -> Any:
    return types.void if array.dtype == vector.dtype else None


@_define_function(vectors.store_vector, _infer_store, types.Array, types.Integer, _VectorType)
def _generate_store(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    builder.store(arguments[2], _get_pointer(context, builder, signature, arguments, arguments[2].type), align=1)


@_define_function(vectors.prefetch_line, lambda array, offset: types.void, types.Array, types.Integer)
def _generate_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    pointer = builder.bitcast(_get_pointer(context, builder, signature, arguments), ir.PointerType())
    _call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *map(_INDEX, (0, 3, 1)))


def _infer_cast(vector: Any, dtype: Any) -> Any:
    return _VectorType(dtype.dtype, vector.lane_count)


@_define_function(vectors.cast_vector, _infer_cast, _VectorType, types.NumberClass)
def _generate_cast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    source, target = signature.args[0].dtype, signature.return_type.dtype
    extend = builder.sext if source.signed else builder.zext
    convert = builder.trunc if target.bitwidth < source.bitwidth else extend
    return convert(arguments[0], context.get_value_type(signature.return_type))


def _infer_join(first: Any, second: Any) -> Any:
    return _VectorType(first.dtype, 2 * first.lane_count) if first == second else None


@_define_function(vectors.join_vectors, _infer_join, _VectorType, _VectorType)
def _generate_join(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    lane_count = signature.return_type.lane_count
    return builder.shuffle_vector(*arguments, ir.VectorType(_INDEX, lane_count)(list(range(lane_count))))


def _infer_selection(vector: Any, indices: Any) -> Any:
    return _VectorType(vector.dtype, len(indices))


@_define_function(vectors.select_lanes, _infer_selection, _VectorType, types.BaseTuple)
def _generate_selection(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """LLVM folds these instructions into one shuffle."""
    result = context.get_value_type(signature.return_type)(ir.Undefined)
    for lane, index in enumerate(cgutils.unpack_tuple(builder, arguments[1])):
        result = builder.insert_element(result, builder.extract_element(arguments[0], index), _INDEX(lane))
    return result


@_define_function(vectors.sum_lanes, lambda vector: vector.dtype, _VectorType)
def _generate_sum(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (vector,), element = arguments, arguments[0].type.element
    name = f"llvm.vector.reduce.fadd.v{vector.type.count}{element.intrinsic_name}"
    return _call_intrinsic(builder, name, element, element(0), vector, fastmath=["reassoc"])


@_define_function(np.sqrt, lambda vector: vector if isinstance(vector, _VectorType) else None, _VectorType)
def _generate_sqrt(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = arguments[0].type
    return _call_intrinsic(builder, f"llvm.sqrt.v{kind.count}{kind.element.intrinsic_name}", kind, *arguments)


def _call_intrinsic(builder: Any, name: str, return_type: Any, *arguments: Any, **options: Any) -> Any:
    function_type = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments, **options)


def _generate_arithmetic(name: str, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (vector, other), dtype = arguments, signature.return_type.dtype
    if not isinstance(signature.args[1], _VectorType):
        other = builder.insert_element(vector, context.cast(builder, other, signature.args[1], dtype), _INDEX(0))
        other = builder.shuffle_vector(other, other, ir.VectorType(_INDEX, vector.type.count)(None))
    if isinstance(dtype, types.Float):
        if name in ("<", ">"):
            return builder.select(builder.fcmp_ordered(name, vector, other), vector, other)
        return getattr(builder, f"f{name}")(vector, other, flags=["contract"])
    if name in ("<", ">"):
        compare = builder.icmp_signed if dtype.signed else builder.icmp_unsigned
        return builder.select(compare(name, vector, other), vector, other)
    return getattr(builder, "lshr" if name == "ashr" and not dtype.signed else name)(vector, other)


def _infer_arithmetic(left: Any, right: Any) -> Any:
    return left if isinstance(left, _VectorType) and (right == left or isinstance(right, types.Number)) else None


_INSTRUCTIONS = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.rshift: "ashr",
    np.minimum: "<",
    np.maximum: ">",
}
for _function, _name in _INSTRUCTIONS.items():
    _define_function(_function, _infer_arithmetic, _VectorType, types.Any)(partial(_generate_arithmetic, _name))
