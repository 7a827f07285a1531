"""Lays out the learner's state as named arrays in one block of memory."""

from typing import Any, NamedTuple

import numpy as np

from modeswarm_edge.kernels import blocks
from modeswarm_edge.kernels.blocks import array, record
from modeswarm_edge.protocol.constants import MOST_RELATED

NOWHERE = np.float32(1e18)  # where empty slots lie, so that the scan needs no test for them
SLOTS_AT_ONCE = 32  # slots come in multiples of this, so that the scan has no scalar tail
NURSERY = 8
MOST_HOPPING = 256  # slots; the table of hops grows with their square
STRETCHES = 12  # of equal length, into which the stream so far is cut

SWARM = np.dtype(
    [
        ("capacity", "i8"),
        ("stream", "i8"),  # 1 for the stream rules, 0 for the paper's
        ("learns_scale", "i8"),
        ("lifetime", "i8"),
        ("starving", "f8"),  # 1 / lifetime: the energy that a sample takes from each particle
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


def _each_channel() -> Any:
    return array(np.float64, "channels")


class Channels(NamedTuple):
    origin: np.ndarray = _each_channel()
    gain: np.ndarray = _each_channel()  # position = (value - origin) * gain
    last: np.ndarray = _each_channel()
    changed_at: np.ndarray = _each_channel()
    changes: np.ndarray = _each_channel()
    brief_changes: np.ndarray = _each_channel()  # those that came right after another
    least_change: np.ndarray = _each_channel()
    log_changes: np.ndarray = _each_channel()  # sum of the changes' rough log2
    unrest: np.ndarray = _each_channel()  # the largest recent change, fading
    leap: np.ndarray = _each_channel()  # a change this large is a leap
    anchor: np.ndarray = _each_channel()  # where its last move ended
    reach: np.ndarray = _each_channel()  # this far from the anchor, it has made a move
    moves: np.ndarray = _each_channel()  # each weighted by the square of its reach
    sudden_moves: np.ndarray = _each_channel()  # the part of them that their last step made
    travel: np.ndarray = _each_channel()  # sum of the sizes of its changes in the steps that `comovement` sums


class State(NamedTuple):
    swarm: Any = record(SWARM)
    channels: Channels = Channels()
    particles: np.ndarray = array(PARTICLE, "slots")
    links: np.ndarray = array(LINK, "slots", "neighbours")
    # In the input's units, and float64, so that a step of 1/weight still counts after years
    mean: np.ndarray = array(np.float64, "slots", "channels")
    variance: np.ndarray = array(np.float64, "slots", "channels")
    position: np.ndarray = array(np.float32, "padded", "slots", lane_axis=0)  # the means, scaled for the scan
    lightness: np.ndarray = array(np.float32, "slots")  # 1 / the mass that Ward's cost gives a particle
    cost: np.ndarray = array(np.float32, "slots")  # of its cheapest merge, when last looked at
    distance: np.ndarray = array(np.float32, "slots")  # squared, from the last scan
    probe: np.ndarray = array(np.float32, "padded")  # the point to scan for
    sample: np.ndarray = _each_channel()
    hops: np.ndarray = array(np.float32, "hopping", "hopping")  # how often one particle won right after another
    stretches: np.ndarray = array(np.float64, "stretches", "channels")  # the sum of each one's samples
    comovement: np.ndarray = array(np.float64, "related", "related")  # sums of the products of changes


def allocate(n_channels: int, capacity: int, neighbours: int) -> tuple[np.ndarray, State]:
    """Return a new block, and Python's view of the arrays in it."""
    slots = blocks.round_up(capacity, SLOTS_AT_ONCE)
    return blocks.allocate(
        State,
        channels=n_channels,
        padded=blocks.round_up(n_channels, 4),
        slots=slots,
        neighbours=neighbours,
        hopping=slots if slots <= MOST_HOPPING else 0,
        stretches=STRETCHES,
        related=n_channels if n_channels <= MOST_RELATED else 0,
    )
