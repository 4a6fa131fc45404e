"""Blocks of vectors that stay in registers. They are unrolled here, as their shape depends on the machine."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from truefit.core.kernels.simd import LANES, Value, emit_prefetch, fma, intrinsic, vector_at, vector_type

ROWS = 3  # ROWS x LANES sums, ROWS operands and one more fit in the registers of AVX2, AVX-512 and NEON
_pair_type = types.UniTuple(vector_type, 2)


def _lane_sums(vectors: list[Value]) -> Value:
    """The vector whose lane i is the sum of the lanes of vectors[i]."""
    while half := len(vectors) // 2:
        low = [lane for lane in range(2 * LANES) if lane % (2 * half) < half]
        high = [lane + half for lane in low]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [a.shuffle(b, low) + a.shuffle(b, high) for a, b in pairs]
    return vectors[0]


@intrinsic
def dot_products(_: Any, tile: Any, j: Any, k: Any, count: Any, ahead: Any) -> Any:
    """ROWS vectors: lane b of vector a is Σᵢ tile[j + a, i] tile[k + b, i], over `count` places.

    Meanwhile it prefetches `count` float64 values from the address `ahead`.
    """

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, first_j, first_k, stop, address = arguments
        index = stop.type

        def read(pointer: Any) -> Value:
            return Value(builder, builder.load(pointer, align=8))

        def column(first: Any, offset: int, i: Any) -> Value:
            return read(vector_at(context, builder, signature, (array, builder.add(first, index(offset)), i)))

        zero = context.get_constant_null(vector_type)
        sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(LANES)] for _ in range(ROWS)]
        with cgutils.for_range_slice(builder, index(0), stop, index(LANES)) as (i, _):
            emit_prefetch(builder, builder.add(address, builder.mul(i, index(8))))
            left = [column(first_j, a, i) for a in range(ROWS)]
            for b in range(LANES):
                right = column(first_k, b, i)
                for a in range(ROWS):
                    builder.store(fma(left[a], right, read(sums[a][b])).raw, sums[a][b])
        totals = [_lane_sums(list(map(read, row))).raw for row in sums]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(vector_type, ROWS)(tile, *[types.intp] * 4), lower


def _halves(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Pointers to the two vectors that hold LANES adjacent double-doubles."""
    first = vector_at(context, builder, signature, arguments)
    return [first, builder.gep(first, [ir.IntType(32)(1)])]


@intrinsic
def load_pairs(_: Any, array: Any, row: Any, column: Any) -> Any:
    """The double-doubles array[row, column : column + LANES], as a pair of vectors."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        places = _halves(context, builder, signature, arguments)
        a, b = (Value(builder, builder.load(place, align=8)) for place in places)
        parts = [a.shuffle(b, list(range(part, 2 * LANES, 2))).raw for part in (0, 1)]
        return context.make_tuple(builder, _pair_type, parts)

    return _pair_type(array, types.intp, types.intp), lower


@intrinsic
def store_pairs(_: Any, array: Any, row: Any, column: Any, pair: Any) -> Any:
    """array[row, column : column + LANES] = a pair of vectors, as double-doubles."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        hi, lo = (Value(builder, part) for part in cgutils.unpack_tuple(builder, arguments[3]))
        for half, place in enumerate(_halves(context, builder, signature, arguments)):
            lanes = [(half * LANES + lane) // 2 + lane % 2 * LANES for lane in range(LANES)]
            builder.store(hi.shuffle(lo, lanes).raw, place, align=8)

    return types.none(array, types.intp, types.intp, _pair_type), lower


@intrinsic
def peek_transposed(_: Any, address: Any, stride: Any) -> Any:
    """LANES vectors: lane b of vector a is the float64 at address + 8 a + stride b."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (origin, step), pointer = arguments, context.get_value_type(vector_type).as_pointer()
        rows = [builder.add(origin, builder.mul(step, step.type(b))) for b in range(LANES)]
        vectors = [Value(builder, builder.load(builder.inttoptr(row, pointer), align=1)) for row in rows]
        for bit in (1 << power for power in range(LANES.bit_length() - 1)):  # swap this bit of a and b
            low = [lane - bit + LANES if lane & bit else lane for lane in range(LANES)]
            high = [lane + bit for lane in low]
            vectors = [
                vectors[b & ~bit].shuffle(vectors[b | bit], high if b & bit else low) for b in range(LANES)
            ]
        return context.make_tuple(builder, signature.return_type, [vector.raw for vector in vectors])

    return types.UniTuple(vector_type, LANES)(types.intp, types.intp), lower
