"""The learner's state: named arrays laid out in one block of memory."""

from typing import Any, NamedTuple

import numpy as np

from modeswarm_edge.kernels import blocks
from modeswarm_edge.kernels.blocks import record, size, view
from modeswarm_edge.kernels.marks import expanded
from modeswarm_edge.protocol.constants import MOST_RELATED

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


@expanded
def unpack(block: Any) -> State:
    n_channels, slots, neighbours = size(block, 0), size(block, 1), size(block, 2)
    padded = (n_channels + 3) // 4 * 4
    hopping = slots if slots <= MOST_HOPPING else 0
    related = n_channels if n_channels <= MOST_RELATED else 0
    return State(
        record(block, 0, SWARM),
        view(block, 1, (n_channels,), CHANNEL),
        view(block, 2, (slots,), PARTICLE),
        view(block, 3, (slots, neighbours), LINK),
        view(block, 4, (slots, n_channels), np.float64),
        view(block, 5, (slots, n_channels), np.float64),
        view(block, 6, (padded, slots), np.float32),
        view(block, 7, (slots,), np.float32),
        view(block, 8, (slots,), np.float32),
        view(block, 9, (slots,), np.float32),
        view(block, 10, (padded,), np.float32),
        view(block, 11, (n_channels,), np.float64),
        view(block, 12, (hopping, hopping), np.float32),
        view(block, 13, (STRETCHES, n_channels), np.float64),
        view(block, 14, (related, related), np.float64),
    )


def allocate(n_channels: int, capacity: int, neighbours: int) -> tuple[np.ndarray, State]:
    """The block, and Python's view of the arrays in it."""
    return blocks.allocate(unpack, (n_channels, blocks.round_up(capacity, LANES), neighbours))
