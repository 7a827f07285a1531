"""Makes one history of a device's sources, in which each moment counts once."""

from collections.abc import Sequence

import numpy as np

from modeswarm_edge.protocol.constants import NO_MODE, QUARTER
from modeswarm_edge.protocol.stays import TOUCH, Stays, visit_seconds


def uncovered(stays: Stays, spans: np.ndarray) -> tuple[Stays, np.ndarray]:
    """Return what lies outside these spans, which are in order, and the row that each part comes from."""
    edges = np.r_[-np.inf, spans.ravel(), np.inf]
    rows, period, overlaps = stays.overlaps(edges)
    is_free = (period % 2 == 0) & ((overlaps > TOUCH) | (overlaps >= (stays.end - stays.start)[rows]))
    rows, period = rows[is_free], period[is_free]
    return stays.take(rows).clipped(edges[period], edges[period + 1]), rows


def laid_over(stays: Stays, others: Stays) -> Stays:
    """Return these stays, and of the others what lies in the time that these leave free."""
    return Stays.joined([stays, uncovered(others, stays.spans)[0]]).in_order()


def merged(sources: Sequence[Stays], edit: int) -> Stays:
    """Return the stays of all the sources. `edit` is the one in force.

    In each quarter of an hour one source holds, and the others fill what it leaves free. An exact source comes before
    one that is relabelled or estimated, then the one that knows more of the quarter, then the one with more channels,
    and then the later in the list.
    """
    sources = [source.in_order() for source in sources]
    spans = np.vstack([source.spans for source in sources])
    spans = spans[np.argsort(spans[:, 0])]
    overlap = (spans[1:, 0] < np.maximum.accumulate(spans[:-1, 1]) - TOUCH).any()
    sources = [source.cut_at(QUARTER) for source in sources] if overlap else sources
    stays, owners = Stays.joined(sources), np.repeat(np.arange(len(sources)), [len(each.start) for each in sources])
    if overlap:
        stays, owners = _once(stays, owners)
    if len(sources) > 1:
        order = np.argsort(stays.start, kind="stable")
        stays, owners = stays.take(order), owners[order]
    return _with_visits_recounted(stays, owners, is_behind=(stays.edit != edit) & bool(edit))


def _once(stays: Stays, owners: np.ndarray) -> tuple[Stays, np.ndarray]:
    quarters = (stays.start // QUARTER).astype(np.int64)
    _, firsts, cell = np.unique(quarters * (owners.max() + 1) + owners, return_index=True, return_inverse=True)
    known = np.bincount(cell, stays.seconds).round()
    is_inexact = np.bincount(cell, stays.is_relabelled | stays.is_estimate) > 0
    lacking = np.isnan(stays.means[firsts]).sum(axis=1)
    order = np.lexsort((-owners[firsts], lacking, -known, is_inexact, quarters[firsts]))
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(quarters[firsts][order], quarters[firsts][order])
    parts, part_owners = [stays.take(ranks[cell] == 0)], [owners[ranks[cell] == 0]]
    for rank in range(1, ranks.max() + 1):
        free, rows = uncovered(stays.take(ranks[cell] == rank), Stays.joined(parts).in_order().spans)
        parts.append(free)
        part_owners.append(owners[ranks[cell] == rank][rows])
    return Stays.joined(parts), np.concatenate(part_owners)


def _with_visits_recounted(stays: Stays, owners: np.ndarray, is_behind: np.ndarray) -> Stays:
    """Count the starts anew at the seams.

    Where one source follows another, or a stay may have a new mode, only a change of the mode is a start.
    """
    rows = np.flatnonzero(stays.mode != NO_MODE)
    before, after = rows[:-1], rows[1:]
    is_seam = (owners[before] != owners[after]) | is_behind[before] | is_behind[after]
    is_seam &= ~(stays.is_sum[before] | stays.is_sum[after])
    if not is_seam.any():
        return stays
    starts, longest = stays.starts.copy(), stays.longest.copy()
    starts[after[is_seam]] = (stays.mode[before] != stays.mode[after])[is_seam]
    goes_on = np.r_[False, (starts[after] == 0) & ~(stays.is_sum[before] | stays.is_sum[after])]
    # A visit that began before these stays, or among sums, has lasted as long as its first stay says.
    seconds = np.where(goes_on | (starts[rows] > 0), stays.seconds[rows], stays.longest[rows])
    longest[rows] = np.where(stays.is_sum[rows], longest[rows], visit_seconds(seconds, ~goes_on, 0.0))
    return stays._replace(starts=starts, longest=longest)
