"""Seconds, starts and energy by mode and period. Every such figure comes from `sums_of`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from math import isnan

import numpy as np

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.history.periods import Periods

# The figures of one mode in one period. `energy` is NaN where there is no power.
SUM = np.dtype(
    [
        ("start", "<f8"),
        ("mode", "<i4"),
        ("seconds", "<f8"),
        ("starts", "<u4"),
        ("longest", "<f4"),
        ("energy", "<f4"),
        ("relabelled", "<f4"),
        ("is_estimate", "?"),
    ]
)
_FIGURES = "seconds", "starts", "longest", "energy", "relabelled", "is_estimate"
_MOST_FINER = 30


@dataclass(frozen=True)
class Usage:
    """The figures of one device in one mode. `share` is of the period's known time, and `usual_stay` is the mean one.

    `relabelled_seconds` have this mode by a guess: from their stays' means, or without a rule's channel. `cost` is that
    of the energy, where the user has given a price. `shift` is the period's name, by shift.
    """

    device: str
    mode: int
    start: float
    end: float
    seconds: float
    starts: int
    share: float
    usual_stay: float | None
    longest_stay: float | None
    energy_kwh: float | None
    estimated: bool
    relabelled_seconds: float
    cost: float | None = None
    shift: str | None = None


@dataclass(frozen=True)
class Segment:
    """A piece of a timeline: one stay, or the mix of several short ones. `seconds` is by mode."""

    start: float
    end: float
    seconds: dict[int, float]


def shared_out(stays: Stays, amounts: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return each period's part of the stays' amounts."""
    rates = amounts / np.maximum(stays.end - stays.start, 1e-9) * (stays.end > stays.start)
    owners, period, overlaps = stays.overlaps(edges)
    return np.bincount(period, rates[owners] * overlaps, minlength=len(edges) - 1)


def without_channels(stays: Stays) -> Stays:
    """Leave out the means and the spreads, which take most of the time of any work on the stays."""
    return stays._replace(means=stays.means[:, :0], spreads=stays.spreads[:, :0])


def sums_of(stays: Stays, edges: np.ndarray) -> np.ndarray:
    """Return a SUM for each period between two edges and each of its modes, in the order of time."""
    rows, period, overlaps = stays.overlaps(edges)
    rows, period = rows[overlaps > 0], period[overlaps > 0]
    parts = without_channels(stays).take(rows).clipped(edges[period], edges[period + 1])
    modes, mode_of = np.unique(parts.mode, return_inverse=True)
    cells, cell_of = np.unique(period * len(modes) + mode_of, return_inverse=True)
    sums = np.zeros(len(cells), SUM)
    if len(cells):
        sums["start"], sums["mode"] = edges[cells // len(modes)], modes[cells % len(modes)]
        figures = parts.seconds, parts.starts, parts.longest, parts.energy, parts.seconds * parts.is_relabelled
        for name, column in zip(_FIGURES, _added(cell_of, len(cells), *figures, parts.is_estimate), strict=True):
            sums[name] = column
    return sums


def _added(cells: np.ndarray, size: int, *figures: np.ndarray) -> list[np.ndarray]:
    """Add up the figures of a SUM by cell."""
    seconds, starts, longest, energy, relabelled, is_estimate = figures

    def total(amounts: np.ndarray) -> np.ndarray:
        return np.bincount(cells, amounts, minlength=size)

    longests = np.zeros(size)
    np.maximum.at(longests, cells, longest.astype(float))
    is_unknown = np.isnan(energy)
    energies = total(np.where(is_unknown, 0, energy))
    if is_unknown.any():
        energies[total(~is_unknown) == 0] = np.nan
    return [total(seconds), total(starts), longests, energies, total(relabelled), total(is_estimate) > 0]


def usage_of(device: str, sums: np.ndarray, calendar: Periods, price: float | None = None) -> Iterator[Usage]:
    """Yield the usage by mode, and then by period. Each of the sums lies within one period."""
    if not len(sums):
        return
    edges, shifts = calendar
    modes, periods = np.unique(sums["mode"]), len(edges) - 1
    cells = np.searchsorted(modes, sums["mode"]) * periods
    if periods > 1:
        cells += np.searchsorted(edges, sums["start"], "right") - 1
    figures = np.array(_added(cells, len(modes) * periods, *(sums[name] for name in _FIGURES)))
    known, bounds = figures[0].reshape(len(modes), periods).sum(axis=0).tolist(), edges.tolist()
    used = np.flatnonzero(figures[0] + figures[1])
    for cell, own in zip(used.tolist(), figures[:, used].T.tolist(), strict=True):
        (seconds, starts, longest, energy, relabelled, estimated), period = own, cell % periods
        has_energy = not isnan(energy)
        yield Usage(
            device,
            int(modes[cell // periods]),
            start=bounds[period],
            end=bounds[period + 1],
            seconds=round(seconds, 3),
            starts=int(starts),
            share=round(seconds / (known[period] or 1), 6),
            usual_stay=round(seconds / starts, 3) if starts else None,
            longest_stay=round(longest, 3) or None,
            energy_kwh=round(energy, 6) if has_energy else None,
            estimated=bool(estimated),
            relabelled_seconds=round(min(relabelled, seconds), 3),
            cost=round(price * energy, 4) if has_energy and price is not None else None,
            shift=shifts[period] if shifts else None,
        )


def usage(device: str, stays: Stays, periods: Periods, price: float | None = None) -> Iterator[Usage]:
    return usage_of(device, sums_of(stays, periods.edges), periods, price)


def seconds_by_mode(stays: Stays, edges: np.ndarray) -> dict[int, np.ndarray]:
    """Return each mode's seconds in each period between two edges."""
    sums = sums_of(stays, edges)
    owns = {mode: sums[sums["mode"] == mode] for mode in np.unique(sums["mode"]).tolist()}
    return {
        mode: np.bincount(np.searchsorted(edges, own["start"]), own["seconds"], minlength=len(edges) - 1)
        for mode, own in owns.items()
    }


def segments(stays: Stays, start: float, end: float, stripes: int) -> list[Segment]:
    """Return the segments of a timeline. Stays that are shorter than a stripe are mixed, and unknown time has none."""
    stays = without_channels(stays).whole()
    stays = stays.take((stays.end > start) & (stays.start < end))
    if len(stays.start):  # a short recording in a long time gets finer stripes, for a report's zoom
        stripes *= int(np.clip((end - start) / (stays.end.max() - stays.start.min() + 1e-9), 1, _MOST_FINER))
    is_long = stays.end - stays.start >= (end - start) / stripes
    long_starts, long_ends = np.sort(stays.start[is_long]), np.sort(stays.end[is_long])
    grid = np.linspace(start, end, stripes + 1)
    is_free = np.searchsorted(long_starts, grid, "right") == np.searchsorted(long_ends, grid, "right")
    edges = np.unique(np.r_[grid[is_free], long_starts, long_ends])
    by_mode = {mode: seconds.round(3) for mode, seconds in seconds_by_mode(stays, edges).items()}
    mixes = ({mode: float(each[p]) for mode, each in by_mode.items() if each[p]} for p in range(len(edges) - 1))
    bounds = edges.round(3).tolist()
    return [Segment(bounds[p], bounds[p + 1], mix) for p, mix in enumerate(mixes) if mix]


def transitions(stays: Stays) -> Counter[tuple[int, int]]:
    """Return how often one mode follows another. Summed stays have lost their order, and do not count."""
    rows = np.flatnonzero(stays.mode != NO_MODE)
    before, after = rows[:-1], rows[1:]
    counts = ~(stays.is_sum[before] | stays.is_sum[after]) & (stays.mode[before] != stays.mode[after])
    return Counter(zip(stays.mode[before[counts]].tolist(), stays.mode[after[counts]].tolist(), strict=True))
