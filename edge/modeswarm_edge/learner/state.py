"""The learner's state: named arrays laid out in one block of memory.

One block makes a call from Python cheap, and this is the only module that knows an offset.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from modeswarm_edge.protocol.summary import MOST_RELATED

NOWHERE = np.float32(1e18)  # where empty slots lie, so that the scan needs no test for them
LANES = 32  # slots come in multiples of this, so that the scan has no scalar tail
NURSERY = 8
MOST_HOPPING = 256  # slots; the table of hops grows with their square
STRETCHES = 12  # of equal length, into which the stream so far is cut

SWARM = np.dtype(
    [
        ("capacity", "i8"),
        ("stream", "i8"),  # 1 for the stream rules, 0 for the paper's
        ("learns_scale", "i8"),
        ("lifetime", "i8"),
        ("spread_factor", "f8"),
        ("fading", "f8"),  # what a weight keeps over one lifetime
        ("samples", "i8"),
        ("rejected", "i8"),
        ("size", "i8"),
        ("extent", "i8"),  # slots that the scan covers
        ("births", "i8"),
        ("winner", "i8"),  # the particle that holds the latest sample
        ("is_timed", "i8"),  # 1 once a sample has come with the time since the one before
        ("stretch", "i8"),  # the one that is being filled
        ("stretch_doublings", "i8"),  # a stretch is 2 to this power samples long
        ("stretch_samples", "i8"),  # that it has so far
        ("comovements", "i8"),  # steps of the stream that `comovement` sums
        ("next_shrink", "i8"),
        ("next_rescale", "i8"),
        ("max_force", "f8"),
        ("error", "f8"),  # running distance to the nearest particle
        ("deviation", "f8"),  # and its running absolute deviation
        ("nursery", "i8", NURSERY),  # the newest particles, which are not yet merged away
    ]
)
PARTICLE = np.dtype(
    [
        ("weight", "f8"),  # #Matches; 0 in an empty slot
        ("leaps", "f8"),  # of the weight, how much arrived by a leap
        ("seconds", "f8"),  # that its samples lasted
        ("starves_at", "f8"),  # energy, as the sample count at which it runs out
        ("radius", "f4"),
        ("degree", "i4"),
    ]
)
LINK = np.dtype([("to", "i4"), ("force", "f4")])
CHANNEL = np.dtype(
    [
        ("origin", "f8"),
        ("gain", "f8"),  # position = (value - origin) * gain
        ("last", "f8"),
        ("changed_at", "f8"),
        ("changes", "f8"),
        ("brief_changes", "f8"),  # those that came right after another
        ("least_change", "f8"),
        ("log_changes", "f8"),  # sum of the changes' rough log2
        ("unrest", "f8"),  # the largest recent change, fading
        ("leap", "f8"),  # a change this large is a leap
        ("anchor", "f8"),  # where its last move ended
        ("reach", "f8"),  # this far from the anchor, it has made a move
        ("moves", "f8"),  # each weighted by the square of its reach
        ("sudden_moves", "f8"),  # the part of them that their last step made
        ("travel", "f8"),  # sum of the sizes of its changes in the steps that `comovement` sums
    ]
)


class State(NamedTuple):
    swarm: Any  # one SWARM record
    channels: np.ndarray
    particles: np.ndarray
    links: np.ndarray  # (slots, neighbour slots)
    mean: np.ndarray  # (slots, channels), float64 in the input's units: a step of 1/weight still counts after years
    variance: np.ndarray
    position: np.ndarray  # (channels padded to four, slots): the means, scaled, as the scan wants them
    lightness: np.ndarray  # 1 / the mass that Ward's cost gives a particle
    cost: np.ndarray  # of its cheapest merge, when last looked at
    distance: np.ndarray  # squared, from the last scan
    probe: np.ndarray  # the point to scan for
    sample: np.ndarray
    hops: np.ndarray  # (slots, slots): how often one particle won right after another; empty in a large swarm
    stretches: np.ndarray  # (STRETCHES, channels): the sum of each one's samples
    comovement: np.ndarray  # (channels, channels): sums of the products of changes; empty with many channels


_HEADER = 24  # int64 words: three sizes, then the offset of each array
_CACHE_LINE = 64  # bytes; the block and each array start on one


def _round_up(number: int, multiple: int) -> int:
    return (number + multiple - 1) // multiple * multiple


def allocate(n_channels: int, capacity: int, neighbours: int) -> tuple[np.ndarray, State]:
    """The block, and Python's view of the arrays in it."""
    slots = _round_up(capacity, LANES)
    padded = _round_up(n_channels, 4)
    layout: list[tuple[Any, tuple[int, ...]]] = [  # in the order of State's fields
        (SWARM, (1,)),
        (CHANNEL, (n_channels,)),
        (PARTICLE, (slots,)),
        (LINK, (slots, neighbours)),
        ("f8", (slots, n_channels)),
        ("f8", (slots, n_channels)),
        ("f4", (padded, slots)),
        ("f4", (slots,)),
        ("f4", (slots,)),
        ("f4", (slots,)),
        ("f4", (padded,)),
        ("f8", (n_channels,)),
        ("f4", (slots, slots) if slots <= MOST_HOPPING else (0, 0)),
        ("f8", (STRETCHES, n_channels)),
        ("f8", (n_channels, n_channels) if n_channels <= MOST_RELATED else (0, 0)),
    ]
    sizes = [_round_up(np.dtype(kind).itemsize * int(np.prod(shape)), _CACHE_LINE) for kind, shape in layout]
    offsets = np.cumsum([_HEADER * 8, *sizes])
    raw = np.zeros(offsets[-1] + _CACHE_LINE, np.uint8)
    block = raw[-raw.ctypes.data % _CACHE_LINE :][: offsets[-1]].view(np.int64)
    block[: 3 + len(offsets)] = n_channels, slots, neighbours, *offsets
    swarm, *arrays = (np.ndarray(shape, kind, block, at) for (kind, shape), at in zip(layout, offsets, strict=False))
    return block, State(swarm, *arrays)


@intrinsic(prefer_literal=False)
def _make_view(_typing: Any, block: Any, index: Any, shape: Any, kind: Any) -> Any:
    """Array `index` of the block. numba's own `carray` needs the runtime that the kernel does without."""
    array = types.Array(kind.dtype, len(shape), "C")

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        words = context.make_array(block)(context, builder, arguments[0]).data
        offset = builder.load(builder.gep(words, [builder.add(arguments[1], arguments[1].type(3))]))
        view = context.make_array(array)(context, builder)
        sizes = cgutils.unpack_tuple(builder, arguments[2])
        item = context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(array.dtype)))
        strides = [*(builder.mul(size, item) for size in sizes[1:]), item]
        data = cgutils.pointer_add(builder, words, offset, view.data.type)
        context.populate_array(view, data=data, shape=sizes, strides=strides, itemsize=item, meminfo=None)
        return view._getvalue()

    return array(block, index, shape, kind), generate


_view: Any = _make_view  # compiled code calls it without the typing context


@njit(inline="always")  # a compiled function cannot return a record
def unpack(block: np.ndarray) -> State:
    """The compiled code's view of the same arrays."""
    n_channels, slots, neighbours = block[0], block[1], block[2]
    padded = (n_channels + 3) // 4 * 4
    hopping = slots if slots <= MOST_HOPPING else 0
    related = n_channels if n_channels <= MOST_RELATED else 0
    return State(
        _view(block, 0, (1,), SWARM)[0],
        _view(block, 1, (n_channels,), CHANNEL),
        _view(block, 2, (slots,), PARTICLE),
        _view(block, 3, (slots, neighbours), LINK),
        _view(block, 4, (slots, n_channels), np.float64),
        _view(block, 5, (slots, n_channels), np.float64),
        _view(block, 6, (padded, slots), np.float32),
        _view(block, 7, (slots,), np.float32),
        _view(block, 8, (slots,), np.float32),
        _view(block, 9, (slots,), np.float32),
        _view(block, 10, (padded,), np.float32),
        _view(block, 11, (n_channels,), np.float64),
        _view(block, 12, (hopping, hopping), np.float32),
        _view(block, 13, (STRETCHES, n_channels), np.float64),
        _view(block, 14, (related, related), np.float64),
    )
