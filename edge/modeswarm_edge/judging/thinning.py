"""Makes the stays of a busy quarter of an hour small enough for a thin link. The quarter's figures stay exact."""

import numpy as np

from modeswarm_edge.protocol.stays import QUARTER, Stays

MOST_WITH_OWN_MEANS = 30  # stays in a quarter; more have the means of their mode in that quarter, which compress
MOST_SINGLE = 900  # more are summed by mode


def thinned(stays: Stays) -> Stays:
    """`stays` are of one source, and are cut at the quarters."""
    _, quarter, counts = np.unique(stays.start // QUARTER, return_inverse=True, return_counts=True)
    is_summed = (counts[quarter] > MOST_SINGLE) | np.isin(quarter, quarter[stays.is_sum])
    is_busy = (counts[quarter] > MOST_WITH_OWN_MEANS) | is_summed
    if not is_busy.any():
        return stays
    rows = np.flatnonzero(is_busy)
    rows = rows[np.lexsort((stays.mode[rows], quarter[rows]))]
    is_first = np.r_[True, (np.diff(quarter[rows]) != 0) | (np.diff(stays.mode[rows]) != 0)]
    firsts, cell = rows[is_first], np.cumsum(is_first) - 1
    cells = stays.take(rows).combined(np.flatnonzero(is_first))
    means, spreads = stays.means.copy(), stays.spreads.copy()
    means[rows], spreads[rows] = cells.means[cell], cells.spreads[cell]
    ends = np.cumsum(counts)
    sums = cells._replace(
        start=stays.start[(ends - counts)[quarter[firsts]]],
        end=np.maximum.reduceat(stays.end, ends - counts)[quarter[firsts]],
        is_sum=np.ones(len(firsts), bool),
    )
    singles = stays._replace(means=means, spreads=spreads).take(~is_summed)
    return Stays.joined([singles, sums.take(is_summed[firsts])]).in_order()
