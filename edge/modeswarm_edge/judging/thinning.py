"""Makes stays fit to leave a gateway: small enough for a thin link, and no raw rows by another name.

The hours, starts and energy of each quarter of an hour stay exact, and so do each mode's mean and spread.
"""

import zlib

import numpy as np

from modeswarm_edge.protocol.constants import QUARTER
from modeswarm_edge.protocol.stays import Stays, lacks_others

MOST_WITH_OWN_MEANS = 30  # stays in a quarter; more have the means of their mode in that quarter, which compress
MOST_SINGLE = 900  # more are summed by mode
_FEWEST_IN_A_PERIOD = 3.5  # samples; it is not 4, since a log's pace jitters


def thinned(stays: Stays) -> Stays:
    """Thin the stays of busy quarters. `stays` are of one source, and are cut at the quarters."""
    _, quarter, counts = np.unique(stays.start // QUARTER, return_inverse=True, return_counts=True)
    is_summed = (counts[quarter] > MOST_SINGLE) | np.isin(quarter, quarter[stays.is_sum])
    rows = np.flatnonzero((counts[quarter] > MOST_WITH_OWN_MEANS) | is_summed)
    if not len(rows):
        return stays
    cells, cell_of, firsts = _by_period_and_mode(stays.take(rows), quarter[rows])
    means, spreads = stays.means.copy(), stays.spreads.copy()
    means[rows], spreads[rows] = cells.means[cell_of], cells.spreads[cell_of]
    beginnings, own_quarter = np.cumsum(counts) - counts, quarter[rows[firsts]]
    sums = cells._replace(
        start=stays.start[beginnings[own_quarter]],
        end=np.maximum.reduceat(stays.end, beginnings)[own_quarter],
        is_sum=np.ones(len(firsts), bool),
    )
    singles = stays._replace(means=means, spreads=spreads).take(~is_summed)
    return Stays.joined([singles, sums.take(is_summed[rows[firsts]])]).in_order()


def pooling_period(pace: float) -> float:
    """Return the shortest of a quarter of an hour, an hour, four hours and so on that holds several samples."""
    period = QUARTER
    while period < _FEWEST_IN_A_PERIOD * pace:
        period *= 4
    return period


def pooled(stays: Stays, periods: np.ndarray, is_private: np.ndarray) -> Stays:
    """Give each stay, in the private channels, the mean and the spread that its mode has in its period."""
    cells, cell_of, _ = _by_period_and_mode(stays, periods)
    return stays._replace(
        means=np.where(is_private, cells.means[cell_of], stays.means),
        spreads=np.where(is_private, cells.spreads[cell_of], stays.spreads),
        pooling=np.full(len(periods), zlib.crc32(is_private.tobytes()) % 0xFFFF + 1),
    )


def _by_period_and_mode(stays: Stays, periods: np.ndarray) -> tuple[Stays, np.ndarray, np.ndarray]:
    """Return a row for each period, mode and set of channels; each stay's row; and each row's first stay."""
    order = np.lexsort((*np.packbits(np.isnan(stays.means), axis=1).T, stays.mode, periods))
    is_other = (np.diff(periods[order]) != 0) | (np.diff(stays.mode[order]) != 0) | lacks_others(stays.means[order])
    is_first = np.r_[True, is_other]
    cell_of = np.empty(len(order), int)
    cell_of[order] = np.cumsum(is_first) - 1
    return stays.take(order).combined(np.flatnonzero(is_first)), cell_of, order[is_first]
