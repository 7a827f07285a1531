"""Tells numba how to compile `blocks`.

numba's own arrays take seven words or more each, and a state of forty made every call slow to compile. Here a state is
one address, and an array is made where it is used. An index is never negative, and is not checked.
"""

import functools
import operator
from typing import Any

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_builtin, lower_getattr_generic, type_callable

from modeswarm_edge.kernels import blocks
from modeswarm_edge.kernels.lowering_lanes import INDEX, WORD, Span, Vector, call, convert, hold_as, lane_places, repeat

_BYTE = ir.IntType(8)


class Block(types.Type):
    """A state, or a layout within one, is held as the block's address."""

    def __init__(self, layout: type, path: tuple[str, ...] = ()) -> None:
        self.layout, self.path = layout, path
        super().__init__("_".join(["block", layout.__module__, layout.__name__, *path]))

    def part(self, name: str) -> Any:
        return functools.reduce(getattr, (*self.path, name), self.layout())


class Array(types.Type):
    """An array is held as its address, and the length and the padded length of each axis."""

    def __init__(self, dtype: Any, ndim: int, is_padded: bool) -> None:
        self.dtype, self.ndim, self.is_padded = dtype, ndim, is_padded
        super().__init__(f"{'padded' if is_padded else 'plain'}_{ndim}_{dtype}")


def _array_type(ndim: int) -> Any:
    return ir.LiteralStructType([_BYTE.as_pointer(), *[WORD] * 2 * ndim])


hold_as(Block, lambda *_: _BYTE.as_pointer())
hold_as(Array, lambda _, kind: _array_type(kind.ndim))


@infer_getattr
class _BlockParts(AttributeTemplate):
    key = Block

    def generic_resolve(self, block: Block, name: str) -> Any:  # type: ignore[override]
        part = block.part(name)
        if not isinstance(part, blocks.Field):
            return Block(block.layout, (*block.path, name))
        return Array(from_dtype(part.kind), len(part.axes), is_padded=True) if part.axes else from_dtype(part.kind)


@lower_getattr_generic(Block)
def _part(context: Any, builder: Any, block: Block, address: Any, name: str) -> Any:
    def word(what: str, of: str) -> Any:
        words = builder.bitcast(address, WORD.as_pointer())
        value = builder.load(builder.gep(words, [WORD(blocks.header(block.layout).index((what, of)))]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    part = block.part(name)
    if not isinstance(part, blocks.Field):
        return address
    start = builder.gep(address, [word("offset", ".".join([*block.path, name]))], inbounds=True)
    if not part.axes:
        return builder.bitcast(start, context.get_value_type(from_dtype(part.kind)))
    members = [start]
    for k, axis in enumerate(part.axes):
        members += [word("size", axis), word("padded" if k == part.lane_axis else "size", axis)]
    return cgutils.make_anonymous_struct(builder, members)


def _indices(index: Any) -> tuple:
    return getattr(index, "types", (index,))


def _item_type(array: Any, index: Any) -> Any:
    if not isinstance(array, Array):
        return None
    if several := [each for each in _indices(index) if isinstance(each, Span | Vector)]:
        return Vector(array.dtype, several[0].width)
    left = array.ndim - len(_indices(index))
    return Array(array.dtype, left, array.is_padded) if left else array.dtype


type_callable(blocks.state_at)(lambda _: lambda block, layout: Block(layout.instance_class))
type_callable(blocks.array_at)(lambda _: lambda address, shape, kind: Array(kind.dtype, len(shape), is_padded=False))
type_callable(blocks.padded_array_at)(lambda _: lambda address, shape, kind: Array(kind.dtype, len(shape), True))
type_callable(len)(lambda _: lambda array: types.int64 if isinstance(array, Array) else None)
type_callable(operator.getitem)(lambda _: _item_type)
type_callable(operator.setitem)(lambda _: lambda array, index, value: types.none if isinstance(array, Array) else None)


@lower_builtin(blocks.state_at, types.Integer, types.Any)
def _state_at(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.inttoptr(arguments[0], _BYTE.as_pointer())


@lower_builtin(blocks.array_at, types.Integer, types.BaseTuple, types.Any)
@lower_builtin(blocks.padded_array_at, types.Integer, types.BaseTuple, types.Any)
def _array_at(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    lengths = [length for length in cgutils.unpack_tuple(builder, arguments[1]) for _ in range(2)]
    return cgutils.make_anonymous_struct(builder, [builder.inttoptr(arguments[0], _BYTE.as_pointer()), *lengths])


@lower_builtin(len, Array)
def _length(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], 1)


class _Access:
    """Works out the addresses that an index picks from an array."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder = context, builder
        self.array, index = signature.args[:2]
        self.kinds = _indices(index)
        self.item = _item_type(self.array, index)
        self.start, *self.lengths = cgutils.unpack_tuple(builder, arguments[0], 1 + 2 * self.array.ndim)
        is_tuple = isinstance(index, types.BaseTuple)
        self.values = cgutils.unpack_tuple(builder, arguments[1], len(index)) if is_tuple else [arguments[1]]
        self.is_contiguous = isinstance(self.kinds[-1], Span)

    def pointer(self, lane: int = 0) -> Any:
        builder, place = self.builder, WORD(0)
        for axis in range(self.array.ndim):
            place = builder.add(builder.mul(place, self.lengths[2 * axis + 1]), self._index(axis, lane))
        items = builder.bitcast(self.start, self.context.get_data_type(self.array.dtype).as_pointer())
        return builder.gep(items, [place], inbounds=True)

    def vector_pointer(self) -> Any:
        return self.builder.bitcast(self.pointer(), self.context.get_value_type(self.item).as_pointer())

    def _index(self, axis: int, lane: int) -> Any:
        if axis >= len(self.kinds):
            return WORD(0)
        kind, value = self.kinds[axis], self.values[axis]
        if isinstance(kind, Span):
            return self.builder.add(value, WORD(lane))
        if isinstance(kind, Vector):
            kind, value = kind.dtype, self.builder.extract_element(value, INDEX(lane))
        return self.context.cast(self.builder, value, kind, types.int64)


@lower_builtin(operator.getitem, Array, types.Any)
def _read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    access = _Access(context, builder, signature, arguments)
    item = access.item
    if isinstance(item, Array):
        start = builder.bitcast(access.pointer(), _BYTE.as_pointer())
        return cgutils.make_anonymous_struct(builder, [start, *access.lengths[-2 * item.ndim :]])
    if not isinstance(item, Vector):
        return context.unpack_value(builder, item, access.pointer())
    values = context.get_value_type(item)(None)
    if not access.is_contiguous:
        for lane in range(item.width):
            values = builder.insert_element(values, builder.load(access.pointer(lane)), INDEX(lane))
        return values
    if item.dtype == types.boolean:
        flags = ir.VectorType(_BYTE, item.width)
        read = builder.load(builder.bitcast(access.pointer(), flags.as_pointer()), align=1)
        return builder.icmp_unsigned("!=", read, flags(None))
    if access.array.is_padded:
        return builder.load(access.vector_pointer(), align=4)
    places, end = lane_places(builder, access.values[-1], item.width), repeat(builder, access.lengths[-1], item.width)
    is_inside = builder.icmp_signed("<", places, end)
    return call(builder, "masked.load", values.type, access.vector_pointer(), INDEX(4), is_inside, values)


@lower_builtin(operator.setitem, Array, types.Any, types.Any)
def _write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    access = _Access(context, builder, signature, arguments)
    item = access.item
    if not isinstance(item, Vector):
        context.pack_value(
            builder, item, context.cast(builder, arguments[2], signature.args[2], item), access.pointer()
        )
        return context.get_dummy_value()
    assert access.array.is_padded and item.dtype != types.boolean
    values = convert(context, builder, arguments[2], signature.args[2], item)
    if access.is_contiguous:
        builder.store(values, access.vector_pointer(), align=4)
    else:
        for lane in range(item.width):
            builder.store(builder.extract_element(values, INDEX(lane)), access.pointer(lane))
    return context.get_dummy_value()
