"""A SIMD vector type for kernels, and `traced`, which inlines plain arithmetic into them.

A double-double is a complex number (real = high part, imaginary = low part) when it is a scalar,
and a pair of vectors when it is a vector. Traced functions see either as a pair.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8 if numba.config.CPU_NAME is None and binding.get_host_cpu_features().get("avx512f") else 4

intrinsic: Any = numba.extending.intrinsic  # its stubs count the typing context as an argument
_DOUBLE, _INT = ir.DoubleType(), ir.IntType(32)
_VECTOR = ir.VectorType(_DOUBLE, LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float64x{LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


vector_type = _VectorType()
_vector_pair = types.UniTuple(vector_type, 2)


def _gather(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.Constant(_VECTOR, None)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _INT(lane))
    return vector


class Value:
    """A float or a vector while a function is traced: its operators emit instructions."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw

    def emit(self, instruction: Callable[..., Any], *others: Any) -> "Value":
        if self.builder is None:  # a dry run, to learn the type of the result
            return self
        return Value(self.builder, instruction(self.builder, self.raw, *map(self.operand, others)))

    def operand(self, other: Any) -> Any:
        if isinstance(other, Value):
            return other.raw
        return ir.Constant(self.raw.type, [other] * LANES if self.raw.type == _VECTOR else other)

    def call(self, name: str, *others: Any) -> "Value":
        def instruction(builder: Any, *operands: Any) -> Any:
            kind = operands[0].type
            symbol = f"llvm.{name}.{f'v{LANES}' if kind == _VECTOR else ''}f64"
            prototype = ir.FunctionType(kind, [kind] * len(operands))
            return builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), operands)

        return self.emit(instruction, *others)

    def pick(self, comparison: str, other: Any) -> "Value":
        return self.emit(lambda to, a, b: to.select(to.fcmp_ordered(comparison, a, b), a, b), other)

    def shuffle(self, other: "Value", lanes: list[int]) -> "Value":
        """The given lanes of this vector followed by the other."""
        mask = ir.Constant(ir.VectorType(_INT, LANES), lanes)
        return self.emit(lambda to, a, b: to.shuffle_vector(a, b, mask), other)

    def __add__(self, other: Any) -> "Value":
        return self.emit(ir.IRBuilder.fadd, other)

    def __sub__(self, other: Any) -> "Value":
        return self.emit(ir.IRBuilder.fsub, other)

    def __mul__(self, other: Any) -> "Value":
        return self.emit(ir.IRBuilder.fmul, other)

    def __truediv__(self, other: Any) -> "Value":
        return self.emit(ir.IRBuilder.fdiv, other)

    def __neg__(self) -> "Value":
        return self.emit(ir.IRBuilder.fneg)


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call `function`, on scalars or vectors, as straight-line inline code.

    It costs no compilation of its own, which keeps the first run short.
    """

    def is_pair(kind: Any) -> bool:
        return kind in (types.complex128, _vector_pair)

    @functools.wraps(function)
    def result_type(*kinds: Any) -> Any:
        dry = Value(None, None)
        pair = isinstance(function(*((dry, dry) if is_pair(kind) else dry for kind in kinds)), tuple)
        if vector_type in kinds or _vector_pair in kinds:
            return _vector_pair if pair else vector_type
        return types.complex128 if pair else types.float64

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def wrap(raw: Any) -> Value:
            spread = signature.return_type in (vector_type, _vector_pair) and raw.type != _VECTOR
            return Value(builder, _gather(builder, [raw] * LANES) if spread else raw)

        def unpack(raw: Any, kind: Any) -> Any:
            if is_pair(kind):
                return wrap(builder.extract_value(raw, 0)), wrap(builder.extract_value(raw, 1))
            return wrap(raw if kind == vector_type else context.cast(builder, raw, kind, types.float64))

        result = function(*map(unpack, arguments, signature.args))
        if not isinstance(result, tuple):
            return result.raw
        pair = ir.Constant(context.get_value_type(signature.return_type), None)
        return builder.insert_value(builder.insert_value(pair, result[0].raw, 0), result[1].raw, 1)

    type_callable(function)(lambda context: result_type)
    lower_builtin(function, types.VarArg(types.Any))(lower)
    return function


@traced
def fma(a: Any, b: Any, c: Any) -> Any:
    """a b + c, rounded once."""
    return a.call("fma", b, c)


@traced
def plus(a: Any, b: Any) -> Any:
    return a + b


@traced
def times(a: Any, b: Any) -> Any:
    return a * b


@traced
def least(a: Any, b: Any) -> Any:
    return a.pick("<", b)


@traced
def greatest(a: Any, b: Any) -> Any:
    return a.pick(">", b)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return vector_type(types.float64), lambda _c, builder, _s, args: _gather(builder, [args[0]] * LANES)


def _across_lanes(operation: Callable[[Value, Value], Value]) -> Any:
    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        lanes = [Value(builder, builder.extract_element(arguments[0], _INT(i))) for i in range(LANES)]
        while half := len(lanes) // 2:
            lanes = list(map(operation, lanes[:half], lanes[half:]))
        return lanes[0].raw

    return intrinsic(lambda _, vector: (types.float64(vector_type), lower))


lane_sum, lane_min, lane_max = map(_across_lanes, (plus, least, greatest))


def vector_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of array[row, column], for a C-ordered array, as a pointer to a vector."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = builder.add(builder.mul(arguments[1], builder.extract_value(array.shape, 1)), arguments[2])
    return builder.bitcast(builder.gep(array.data, [offset]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + LANES]."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(vector_at(context, builder, signature, arguments), align=8)

    return vector_type(array, types.intp, types.intp), lower


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """array[row, column : column + LANES] = vector."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], vector_at(context, builder, signature, arguments), align=8)

    return types.none(array, types.intp, types.intp, vector_type), lower


def _peek(context: Any, builder: Any, address: Any, dtype: Any) -> Any:
    pointer = builder.inttoptr(address, context.get_value_type(dtype).as_pointer())
    return context.cast(builder, builder.load(pointer, align=1), dtype, types.float64)


@intrinsic
def peek(_: Any, address: Any, dtype: Any) -> Any:
    """The number of type `dtype` at a raw address, as a float64."""

    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _peek(context, builder, arguments[0], dtype.dtype)

    return types.float64(types.intp, dtype), lower


@intrinsic
def peek_lanes(_: Any, address: Any, stride: Any, dtype: Any) -> Any:
    """A vector of the numbers at address, address + stride, ..."""

    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first, step, _ = arguments
        places = [builder.add(first, builder.mul(step, step.type(lane))) for lane in range(LANES)]
        return _gather(builder, [_peek(context, builder, place, dtype.dtype) for place in places])

    return vector_type(types.intp, types.intp, dtype), lower


@intrinsic
def peek_vector(_: Any, address: Any) -> Any:
    """The adjacent float64 values at a raw address."""

    def lower(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _VECTOR.as_pointer()), align=1)

    return vector_type(types.intp), lower


@intrinsic
def address_of(_: Any, array: Any, row: Any, column: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(vector_at(context, builder, signature, arguments), arguments[1].type)

    return types.intp(array, types.intp, types.intp), lower


def emit_prefetch(builder: Any, address: Any) -> None:
    prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(address, cgutils.voidptr_t), _INT(0), _INT(2), _INT(1)])


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start to bring an address into the cache. Any address is safe."""
    return types.none(types.intp), lambda _c, builder, _s, args: emit_prefetch(builder, args[0])
