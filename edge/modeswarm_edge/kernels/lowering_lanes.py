"""Tells numba how to compile `lanes`: as LLVM's vectors, which LLVM fits to each processor's registers."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model, type_callable

from modeswarm_edge.kernels import lanes

WORD, INDEX = ir.IntType(64), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"vector_{width}_{dtype}")


class Span(types.Type):
    """A slice of lanes is held as its start."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"span_{width}")


class Spans(types.SimpleIteratorType):
    """A loop over slices is held as the address of its next start, and its end."""

    def __init__(self, width: int) -> None:
        super().__init__(f"spans_{width}", Span(width))


def hold_as(kind: type, value_type: Callable[[Any, Any], Any]) -> None:
    """Say which LLVM type holds the values of one of our numba types."""
    register_model(kind)(lambda manager, each: models.PrimitiveModel(manager, each, value_type(manager, each)))


hold_as(Vector, lambda manager, kind: ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.width))
hold_as(Span, lambda *_: WORD)
hold_as(Spans, lambda *_: ir.LiteralStructType([WORD.as_pointer(), WORD]))


def repeat(builder: Any, value: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(INDEX, width)(None))


def lane_places(builder: Any, start: Any, width: int) -> Any:
    return builder.add(repeat(builder, start, width), ir.VectorType(start.type, width)(list(range(width))))


def call(builder: Any, intrinsic: str, result: Any, *arguments: Any) -> Any:
    """Call the form of an LLVM intrinsic that fits these arguments. LLVM completes its name."""
    kind = ir.FunctionType(result, [each.type for each in arguments])
    vector = next(each for each in (result, *kind.args) if isinstance(each, ir.VectorType))
    name = f"llvm.{intrinsic}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def convert(context: Any, builder: Any, value: Any, kind: Any, to: Vector) -> Any:
    """Make a vector of floats from another vector, or any vector from one number."""
    if not isinstance(kind, Vector):
        return repeat(builder, context.cast(builder, value, kind, to.dtype), to.width)
    if kind == to:
        return value
    assert isinstance(to.dtype, types.Float) and kind.width == to.width, f"{kind} cannot become {to}"
    if isinstance(kind.dtype, types.Integer):
        return builder.sitofp(value, context.get_value_type(to))
    resize = builder.fpext if kind.dtype.bitwidth < to.dtype.bitwidth else builder.fptrunc
    return resize(value, context.get_value_type(to))


def _common(*kinds: Any) -> Any:
    """Return the vector among the operands. As in NumPy, a plain number takes its type."""
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _compare(builder: Any, sign: str, kind: Vector, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered if isinstance(kind.dtype, types.Float) else builder.icmp_signed)(sign, a, b)


def _pairwise(function: Any, build: Callable[..., Any], gives_flags: bool = False) -> None:
    def result(a: Any, b: Any) -> Any:
        kind = _common(a, b)
        return Vector(types.boolean, kind.width) if kind and gives_flags else kind

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _common(*signature.args)
        operands = (convert(context, builder, *each, kind) for each in zip(arguments, signature.args, strict=True))
        return build(builder, kind, *operands)

    type_callable(function)(lambda _: result)
    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector), (Vector, types.Boolean):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(name: str, of_floats: str, of_integers: str) -> None:
    def build(builder: Any, kind: Vector, a: Any, b: Any) -> Any:
        return getattr(builder, of_floats if isinstance(kind.dtype, types.Float) else of_integers)(a, b)

    _pairwise(getattr(operator, f"__{name}__"), build)
    _pairwise(getattr(operator, f"__i{name}__"), build)


def _comparison(function: Any, sign: str) -> None:
    _pairwise(function, lambda builder, *operands: _compare(builder, sign, *operands), gives_flags=True)


for _name, _of_integers in {"add": "add", "sub": "sub", "mul": "mul", "and": "and_", "or": "or_"}.items():
    _arithmetic(_name, f"f{_name}", _of_integers)
_arithmetic("truediv", "fdiv", "")
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _comparison(getattr(operator, _name), _sign)
_pairwise(lanes.lower, lambda builder, kind, a, b: builder.select(_compare(builder, "<", kind, b, a), b, a))
_pairwise(lanes.higher, lambda builder, kind, a, b: builder.select(_compare(builder, ">", kind, b, a), b, a))


def _unary(function: Any, of: type, result: Callable[[Any], Any], build: Callable[[Any, Any, Any], Any]) -> None:
    """Compile a function of one value. `build` gets the builder, that value, and the LLVM type of the result."""
    type_callable(function)(lambda _: lambda kind: result(kind) if isinstance(kind, of) else None)

    @lower_builtin(function, of)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return build(builder, arguments[0], context.get_value_type(signature.return_type))


def _spans(builder: Any, count: Any, result: Any) -> Any:
    start = cgutils.alloca_once_value(builder, WORD(0))
    return cgutils.make_anonymous_struct(builder, [start, count], result)


def _as_bits(builder: Any, values: Any) -> Any:
    size = {"f32": 32, "f64": 64, "i32": 32}[values.type.element.intrinsic_name]
    return builder.bitcast(values, ir.VectorType(ir.IntType(size), values.type.count))


def _extreme(intrinsic: str) -> Callable[[Any, Any, Any], Any]:
    """Compare the lanes as integers, which is quicker than as floats."""

    def build(builder: Any, values: Any, result: Any) -> Any:
        integers = _as_bits(builder, values)
        return builder.bitcast(call(builder, intrinsic, integers.type.element, integers), result)

    return build


def _sum(builder: Any, values: Any, result: Any) -> Any:
    add = builder.add if isinstance(result, ir.IntType) else builder.fadd
    while half := values.type.count // 2:
        halves = (ir.VectorType(INDEX, half)(list(range(start, start + half))) for start in (0, half))
        values = add(*(builder.shuffle_vector(values, values, each) for each in halves))
    return builder.extract_element(values, INDEX(0))


_unary(lanes.lanes, types.Integer, lambda _: Spans(lanes.LANES), _spans)
_unary(lanes.wide_lanes, types.Integer, lambda _: Spans(lanes.WIDE_LANES), _spans)
_unary(lanes.wide, types.Number, lambda k: Vector(k, lanes.WIDE_LANES), lambda b, x, to: repeat(b, x, to.count))
_unary(
    lanes.places,
    Span,
    lambda span: Vector(types.int32, span.width),
    lambda builder, start, to: lane_places(builder, builder.trunc(start, INDEX), to.count),
)
_unary(abs, Vector, lambda kind: kind, lambda builder, x, to: call(builder, "fabs", to, x))
_unary(operator.neg, Vector, lambda kind: kind, lambda builder, x, _: builder.fneg(x))
_unary(operator.invert, Vector, lambda kind: kind, lambda builder, x, to: builder.xor(x, to([1] * to.count)))
_unary(
    lanes.bits,
    Vector,
    lambda kind: Vector(types.Integer.from_bitwidth(kind.dtype.bitwidth), kind.width),
    lambda builder, x, _: _as_bits(builder, x),
)
_unary(lanes.is_any, Vector, lambda _: types.boolean, lambda builder, x, to: call(builder, "vector.reduce.or", to, x))
_unary(lanes.sum_of, Vector, lambda kind: kind.dtype, _sum)
_unary(lanes.lowest, Vector, lambda kind: kind.dtype, _extreme("vector.reduce.smin"))
_unary(lanes.highest, Vector, lambda kind: kind.dtype, _extreme("vector.reduce.smax"))

type_callable(lanes.doubles)(lambda _: lambda values: Vector(types.float64, values.width))
type_callable(lanes.shifted)(lambda _: lambda span, by: span)
type_callable(lanes.where)(lambda _: lambda flags, a, b: _common(a, b) or Vector(types.float64, flags.width))


@lower_builtin(lanes.doubles, Vector)
def _doubles(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return convert(context, builder, arguments[0], signature.args[0], signature.return_type)


@lower_builtin(lanes.shifted, Span, types.int64)
def _shifted(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.add(*arguments)


@lower_builtin(lanes.where, Vector, types.Any, types.Any)
def _where(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    choices = (convert(context, builder, arguments[k], signature.args[k], signature.return_type) for k in (1, 2))
    return builder.select(arguments[0], *choices)


@lower_builtin("iternext", Spans)
@iternext_impl(RefType.UNTRACKED)
def _next_span(_context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    counter, count = cgutils.unpack_tuple(builder, arguments[0], 2)
    start = builder.load(counter)
    result.set_valid(builder.icmp_signed("<", start, count))
    result.yield_(start)
    builder.store(builder.add(start, WORD(signature.args[0].yield_type.width), flags=["nsw"]), counter)
