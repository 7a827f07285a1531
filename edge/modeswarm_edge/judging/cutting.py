"""The compiled loop that joins samples into pieces of stays, and sums their readings."""

from typing import NamedTuple

import numpy as np

from modeswarm_edge.kernels.blocks import address_of, array_at, padded_array_at, round_up
from modeswarm_edge.kernels.lanes import LANES, is_any, lanes
from modeswarm_edge.kernels.loading import Kernel
from modeswarm_edge.kernels.marks import compiled
from modeswarm_edge.protocol.constants import QUARTER

_START, _END, _MODE, _SECONDS = range(4)  # the columns of a piece
_MOST_PARTS = 3  # of one sample


class Pieces(NamedTuple):
    """Holds runs of samples that follow each other in one mode, have the same channels, and begin in one quarter."""

    start: np.ndarray
    end: np.ndarray
    mode: np.ndarray
    means: np.ndarray  # weighted by time
    mean_squares: np.ndarray


def pieces_of(begins: np.ndarray, ends: np.ndarray, modes: np.ndarray, first: np.ndarray, others: np.ndarray) -> Pieces:
    """Return the pieces of these samples. `first` has the readings of the first sample, which spares a copy of all."""
    count, width = len(begins), len(first)
    pieces = np.empty((_MOST_PARTS * count, 4))
    sums = np.empty((len(pieces), 2, round_up(width, LANES)))  # only the part that is filled takes memory
    given = [np.require(each, float, ("C", "A")) for each in (begins, ends, modes, first, others[: count - 1])]
    shapes = (count,), (count,), (count,), (width,), (max(0, count - 1), width)
    addresses = (address_of(each, np.float64, shape) for each, shape in zip(given, shapes, strict=True))
    results = (address_of(each, np.float64, each.shape, is_written=True) for each in (pieces, sums))
    filled = cut_samples.run(count, width, sums.shape[2], *addresses, *results)
    start, end, mode, seconds = pieces[:filled].T.copy()
    return Pieces(start, end, mode.astype(np.int64), *(sums[:filled, k, :width] / seconds[:, None] for k in (0, 1)))


@compiled
def lacks_others(sample: np.ndarray, sums: np.ndarray) -> bool:
    """Say whether the sample has NaN in other channels than the sums have."""
    differs = False
    for c in lanes(len(sample)):
        is_known, was_known = sample[c] == sample[c], sums[c] == sums[c]
        differs |= is_any((is_known & ~was_known) | (was_known & ~is_known))
    return differs


@compiled
def cut(
    begins: np.ndarray,
    ends: np.ndarray,
    modes: np.ndarray,
    first: np.ndarray,
    others: np.ndarray,
    pieces: np.ndarray,
    sums: np.ndarray,
) -> int:
    """Fill the pieces and their sums, and return how many there are.

    A sample is cut at the first and the last quarter within it. The quarters between those two all have the same
    readings, so they can be shared out by time.
    """
    latest, quarter_start = -1, np.inf
    for row in range(len(begins)):
        sample, begin = others[row - 1] if row else first, begins[row]
        for part in range(_MOST_PARTS):
            if not begin < ends[row]:
                break
            goes_on = quarter_start <= begin < quarter_start + QUARTER
            if not goes_on:
                quarter_start = np.floor(begin / QUARTER) * QUARTER
            end = min(ends[row], quarter_start + QUARTER)
            if part == 1:
                end = max(end, np.floor(ends[row] / QUARTER) * QUARTER)
            goes_on = goes_on and pieces[latest, _END] == begin and pieces[latest, _MODE] == modes[row]
            if not goes_on or lacks_others(sample, sums[latest, 0]):
                latest += 1
                pieces[latest, _START], pieces[latest, _MODE], pieces[latest, _SECONDS] = begin, modes[row], 0.0
                for c in lanes(len(sample)):
                    sums[latest, 0, c] = sums[latest, 1, c] = 0.0
            pieces[latest, _END] = end
            pieces[latest, _SECONDS] += end - begin
            for c in lanes(len(sample)):
                weighted = sample[c] * (end - begin)
                sums[latest, 0, c] += weighted
                sums[latest, 1, c] += weighted * sample[c]
            begin = end
    return latest + 1


@Kernel
def cut_samples(
    count: int,
    width: int,
    padded: int,
    begins_at: int,
    ends_at: int,
    modes_at: int,
    first_at: int,
    others_at: int,
    pieces_at: int,
    sums_at: int,
) -> int:
    return cut(
        array_at(begins_at, (count,), np.float64),
        array_at(ends_at, (count,), np.float64),
        array_at(modes_at, (count,), np.float64),
        array_at(first_at, (width,), np.float64),
        array_at(others_at, (count - 1, width), np.float64),
        array_at(pieces_at, (_MOST_PARTS * count, 4), np.float64),
        padded_array_at(sums_at, (_MOST_PARTS * count, 2, padded), np.float64),
    )
