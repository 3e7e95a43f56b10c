"""Sixteen neighbouring frequency bins as one number.

Every bin does the same small-matrix arithmetic, so kernels are written as for one bin, on
real and complex "lanes" that compile to the processor's vector instructions. A run of
sixteen bins is a *band*. Outside kernels these are arrays of the dtypes REAL and COMPLEX;
inside, `lanes(array)` gives a view whose elements support + - * / and the functions below.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array
from numpy.typing import DTypeLike

WIDTH = 16
REAL = np.dtype([("re", np.float32, WIDTH)])
COMPLEX = np.dtype([("re", np.float32, WIDTH), ("im", np.float32, WIDTH)])
ONE_REGISTER = config.CPU_NAME is None and binding.get_host_cpu_features().get("avx512f", False)
"""Whether real lanes fit into one of the processor's registers."""
_CACHE_LINE = 64
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


def zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """An array whose elements start on cache lines: a vector that straddles two loads at half speed."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def pack(values: np.ndarray) -> np.ndarray:
    """(bands, ...) lanes from (..., bins) numbers."""
    banded = np.moveaxis(values.reshape(*values.shape[:-1], -1, WIDTH), -2, 0)
    packed = zeros(banded.shape[:-1], COMPLEX if np.iscomplexobj(values) else REAL)
    packed["re"] = banded.real
    if np.iscomplexobj(values):
        packed["im"] = banded.imag
    return packed


def unpack(packed: np.ndarray) -> np.ndarray:
    """(..., bins) numbers from (bands, ...) lanes."""
    banded = np.moveaxis(packed, 0, -1)
    values = np.empty((*banded.shape, WIDTH), np.complex64 if packed.dtype == COMPLEX else np.float32)
    values.real = banded["re"]
    if packed.dtype == COMPLEX:
        values.imag = banded["im"]
    return values.reshape(*banded.shape[:-1], -1)


class Lanes(types.Type):
    def __init__(self, parts: int) -> None:
        self.parts = parts
        super().__init__(f"Lanes{parts}")


_REAL, _COMPLEX = Lanes(1), Lanes(2)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.ArrayType(_VECTOR, kind.parts))


def _parts(context: Any, builder: Any, value: Any, kind: Any) -> list[Any]:
    """The real vector and any imaginary one. A scalar fills every lane."""
    if isinstance(kind, Lanes):
        return cgutils.unpack_tuple(builder, value, kind.parts)
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), scalar, ir.IntType(32)(0))
    return [builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))]


def _lowering(build: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_parts(context, builder, *pair) for pair in zip(values, signature.args, strict=True)]
        result = build(builder, *operands)
        return cgutils.pack_array(builder, result) if isinstance(result, list) else result

    return lower


def _product(b: Any, x: list[Any], y: list[Any]) -> list[Any]:
    if len(x) == len(y) == 2:
        return [
            b.fsub(b.fmul(x[0], y[0]), b.fmul(x[1], y[1])),
            b.fadd(b.fmul(x[0], y[1]), b.fmul(x[1], y[0])),
        ]
    return [b.fmul(p, q) for p in x for q in y]


def _operator(symbols: tuple[Any, Any], build: Callable[..., Any]) -> None:
    def typer(x: Any, y: Any) -> Lanes | None:
        return max((k for k in (x, y) if isinstance(k, Lanes)), key=lambda k: k.parts, default=None)

    scalars = (types.Boolean, types.Integer, types.Float)
    for symbol in symbols:
        type_callable(symbol)(lambda _: typer)
        for pair in [(Lanes, Lanes), *((Lanes, s) for s in scalars), *((s, Lanes) for s in scalars)]:
            lower_builtin(symbol, *pair)(_lowering(build))


_operator(
    (operator.add, operator.iadd),
    lambda b, x, y: [*map(b.fadd, x, y, strict=False), *x[len(y) :], *y[len(x) :]],
)
_operator(
    (operator.sub, operator.isub),
    lambda b, x, y: [*map(b.fsub, x, y, strict=False), *x[len(y) :], *map(b.fneg, y[len(x) :])],
)
_operator((operator.mul, operator.imul), _product)
_operator((operator.truediv, operator.itruediv), lambda b, x, y: [b.fdiv(p, *y) for p in x])


def _call(builder: Any, name: str, result: Any, *values: Any, promise: str = "reassoc") -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, values, fastmath=(promise,))


def _unary(result: Any, build: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x: (result(x), _lowering(build)))


real = _unary(_REAL, lambda b, x: x[:1])
"""The real part; of a scalar, that value in every lane."""
imag = _unary(_REAL, lambda b, x: x[1:])
as_complex = _unary(_COMPLEX, lambda b, x: [x[0], _VECTOR(None)])
conj = _unary(_COMPLEX, lambda b, x: [x[0], b.fneg(x[1])])
abs2 = _unary(_REAL, lambda b, x: [b.fadd(b.fmul(x[0], x[0]), b.fmul(x[1], x[1]))])
sqrt = _unary(_REAL, lambda b, x: [_call(b, "sqrt", _VECTOR, x[0])])
total = _unary(
    types.float32, lambda b, x: _call(b, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0), x[0])
)
"""The sum over the band."""
largest = _unary(
    types.float32, lambda b, x: _call(b, "vector.reduce.fmax", ir.FloatType(), x[0], promise="nnan")
)
"""The maximum over the band, which must hold no NaN."""
rounded = _unary(_REAL, lambda b, x: [_call(b, "rint", _VECTOR, x[0])])


def _binary(result: Any, build: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x, y: (result(x, y), _lowering(build)))


complex_of = _binary(_COMPLEX, lambda b, x, y: [*x, *y])
maximum = _binary(_REAL, lambda b, x, y: [b.select(b.fcmp_ordered(">", *x, *y), *x, *y)])
minimum = _binary(_REAL, lambda b, x, y: [b.select(b.fcmp_ordered("<", *x, *y), *x, *y)])
above = _binary(_REAL, lambda b, x, y: [b.uitofp(b.fcmp_ordered(">", *x, *y), _VECTOR)])
"""1 where the first is greater, and 0 elsewhere."""


def _frexp(b: Any, x: list[Any]) -> list[Any]:
    whole = ir.VectorType(ir.IntType(32), WIDTH)
    bits = b.bitcast(x[0], whole)
    fraction = b.bitcast(b.or_(b.and_(bits, whole(0x7FFFFF)), whole(127 << 23)), _VECTOR)
    return [fraction, b.sitofp(b.sub(b.lshr(bits, whole(23)), whole(127)), _VECTOR)]


frexp = _unary(_COMPLEX, _frexp)
"""Of a positive number: a factor from 1 to 2 as the real part, and the power of two as the imaginary."""


def _shuffling(places: list[int]) -> Any:
    halves = [ir.VectorType(ir.IntType(32), WIDTH)(half) for half in (places[:WIDTH], places[WIDTH:])]
    return _unary(_COMPLEX, lambda b, x: [b.shuffle_vector(*x, half) for half in halves])


unzipped = _shuffling([*range(0, 2 * WIDTH, 2), *range(1, 2 * WIDTH, 2)])
"""An element of `lanes(spectrum)` has real and imaginary parts by turns. This makes it a number."""
zipped = _shuffling([i // 2 + i % 2 * WIDTH for i in range(2 * WIDTH)])


def _matrix_of(kind: Lanes) -> Any:
    matrix = types.Array(kind, 2, "C")

    def build(context: Any, builder: Any, signature: Any, shape: Any) -> Any:
        itemsize = shape[0].type(kind.parts * REAL.itemsize)
        row = builder.mul(shape[1], itemsize)
        memory = context.nrt.meminfo_alloc_aligned(builder, builder.mul(shape[0], row), _CACHE_LINE)
        result = context.make_array(matrix)(context, builder)
        data = builder.bitcast(context.nrt.meminfo_data(builder, memory), result.data.type)
        populate_array(result, data, shape, [row, itemsize], itemsize, memory)
        return result._getvalue()

    return intrinsic(lambda _, rows, columns: (matrix(types.intp, types.intp), build))


real_matrix, complex_matrix = _matrix_of(_REAL), _matrix_of(_COMPLEX)
"""Uninitialised scratch space, (rows, columns)."""


@intrinsic
def run(_: Any, array: Any, start: Any) -> Any:
    """WIDTH numbers of a contiguous float32 array, from any `start`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        return cgutils.pack_array(
            builder, [builder.load(builder.bitcast(first, _VECTOR.as_pointer()), align=4)]
        )

    assert array.layout == "C" and array.dtype == types.float32
    return _REAL(array, types.intp), build


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """A kernel's REAL or COMPLEX argument as lanes, or a plain one's last axis. It borrows the memory.

    If a plain one has several rows, they must be whole bands long.
    """
    parts = {types.float32: 1, types.complex64: 2}.get(array.dtype)
    plain = parts is not None
    assert array.layout == "C" or not plain
    view = types.Array(Lanes(parts or len(array.dtype.fields)), array.ndim, array.layout, aligned=False)

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        result = context.make_array(view)(context, builder)
        data = builder.bitcast(source.data, result.data.type)
        shape, strides = (cgutils.unpack_tuple(builder, each) for each in (source.shape, source.strides))
        if plain:
            shape[-1], strides[-1] = (
                builder.udiv(shape[-1], shape[-1].type(WIDTH)),
                shape[-1].type(view.dtype.parts * REAL.itemsize),
            )
        populate_array(result, data, shape, strides, strides[-1] if plain else source.itemsize, None)
        return result._getvalue()

    return view(array), build
