"""Compiles a kernel with numba, and without numba's runtime, so that it cannot allocate."""

import inspect
from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, register_jitable, type_callable

from modeswarm_edge.kernels import blocks
from modeswarm_edge.kernels.marks import MARKED

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compile_kernel(function: Callable[..., int], cache_key: str | None) -> Any:
    """With a `cache_key`, it is kept on disk where a folder can be written."""
    while MARKED:
        marked, options = MARKED.popitem()
        register_jitable(no_cpython_wrapper=True, **_OPTIONS, **options)(marked)
    signature = types.int64(*[types.int64] * len(inspect.signature(function).parameters))
    njit: Any = numba.njit
    if cache_key is None:
        return njit(signature, no_cpython_wrapper=True, **_OPTIONS)(function)
    # numba looks only at the function's own file to tell whether its cache is current. It names the cache after
    # the function, so a name that depends on all the kernel's files makes every edit and upgrade compile afresh.
    function.__qualname__ = f"{function.__name__}_{cache_key}"
    try:
        return njit(signature, cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # there is no folder for the cache
        return njit(signature, nogil=True, **_OPTIONS)(function)


# What the functions of `blocks` do in a kernel. numba's own `carray` needs the runtime that kernels do without.


def _word(context: Any, builder: Any, address: Any, index: Any) -> Any:
    words = builder.inttoptr(address, context.get_value_type(types.int64).as_pointer())
    return builder.load(builder.gep(words, [index]))


def _array_address(context: Any, builder: Any, address: Any, index: Any) -> Any:
    return builder.add(address, _word(context, builder, address, builder.add(index, index.type(blocks.SIZES))))


def _array(context: Any, builder: Any, kind: Any, address: Any, shape: Any) -> Any:
    array = context.make_array(kind)(context, builder)
    sizes = cgutils.unpack_tuple(builder, shape)
    strides = [context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for size in reversed(sizes[1:]):
        strides.insert(0, builder.mul(size, strides[0]))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=sizes, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


type_callable(blocks.size)(lambda _: lambda block, index: types.int64)
type_callable(blocks.record)(lambda _: lambda block, index, kind: kind.dtype)
type_callable(blocks.view)(lambda _: lambda block, index, shape, kind: types.Array(kind.dtype, len(shape), "C"))
type_callable(blocks.array_at)(lambda _: lambda address, shape, kind: types.Array(kind.dtype, len(shape), "C"))


@lower_builtin(blocks.size, types.Integer, types.Integer)
def _size(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return _word(context, builder, *arguments)


@lower_builtin(blocks.record, types.Integer, types.Integer, types.Any)
def _record(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _array_address(context, builder, *arguments[:2])
    return builder.inttoptr(address, context.get_value_type(signature.return_type))


@lower_builtin(blocks.view, types.Integer, types.Integer, types.BaseTuple, types.Any)
def _view(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _array_address(context, builder, *arguments[:2])
    return _array(context, builder, signature.return_type, address, arguments[2])


@lower_builtin(blocks.array_at, types.Integer, types.BaseTuple, types.Any)
def _array_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _array(context, builder, signature.return_type, *arguments[:2])
