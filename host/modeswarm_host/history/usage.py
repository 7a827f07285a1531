"""Seconds, starts and energy by mode and period. A stay that crosses a period's end is shared out by time."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_host.history.stays import Stays

_MOST_FINER = 30


@dataclass(frozen=True)
class Usage:
    """Of one device in one mode. `share` is of the period's known time, and `usual_stay` is the mean one.

    `relabelled_seconds` were labelled by an earlier model, and have this mode only by their stays' means.
    `cost` is that of the energy, where the user has given a price.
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


class Tally(NamedTuple):
    """A part of one period's usage."""

    start: float
    mode: int
    seconds: float
    starts: int
    longest: float
    energy: float | None
    is_estimate: bool
    relabelled_seconds: float


@dataclass(frozen=True)
class Segment:
    """A piece of a timeline: one stay, or the mix of several short ones. `seconds` is by mode."""

    start: float
    end: float
    seconds: dict[int, float]


def shared_out(stays: Stays, amounts: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each period between two edges, its part of the stays' amounts."""
    rates = amounts / np.maximum(stays.end - stays.start, 1e-9) * (stays.end > stays.start)
    owners, period, overlaps = stays.overlaps(edges)
    return np.bincount(period, rates[owners] * overlaps, minlength=len(edges) - 1)


def seconds_by_mode(stays: Stays, edges: np.ndarray) -> dict[int, np.ndarray]:
    owns = {mode: stays.take(stays.mode == mode) for mode in np.unique(stays.mode).tolist()}
    return {mode: shared_out(own, own.seconds, edges) for mode, own in owns.items()}


def tallies(stays: Stays, edges: np.ndarray, kilowatts: np.ndarray | None) -> Iterator[Tally]:
    """By mode, and then by period."""
    modes, mode_of = np.unique(stays.mode, return_inverse=True)
    periods = len(edges) - 1
    owners, period, overlaps = stays.overlaps(edges)
    cells, size = mode_of[owners] * periods + period, len(modes) * periods
    shares = overlaps / np.maximum(stays.end - stays.start, 1e-9)[owners]

    def total(amounts: np.ndarray) -> np.ndarray:
        return np.bincount(cells, amounts[owners] * shares, minlength=size)

    seconds = total(stays.seconds)
    starts_here = (edges[period] <= stays.start[owners]) & (stays.start[owners] < edges[period + 1])
    starts = np.bincount(cells, stays.starts[owners] * starts_here, minlength=size).astype(int)
    longest = np.zeros(size)
    np.maximum.at(longest, cells, stays.longest[owners] * (overlaps > 0))
    energy = np.full(size, None)
    if kilowatts is not None:
        energy = total(np.nan_to_num(stays.means @ kilowatts) * stays.seconds / 3600)
    estimated, relabelled = total(stays.seconds * stays.is_estimate) > 0, total(stays.seconds * stays.is_relabelled)
    columns = (
        np.tile(edges[:-1], len(modes)),
        modes.repeat(periods),
        seconds,
        starts,
        longest,
        energy,
        estimated,
        relabelled,
    )
    return map(Tally, *(column[(seconds > 0) | (starts > 0)].tolist() for column in columns))


def usage_of(
    device: str, parts: Iterable[Tally], edges: Sequence[float], price: float | None = None
) -> Iterator[Usage]:
    """By mode, and then by period. Each part lies within one period."""
    grouped: dict[tuple[int, int], list[Tally]] = defaultdict(list)
    known: dict[int, float] = defaultdict(float)
    for part in parts:
        period = bisect_right(edges, part.start) - 1
        grouped[part.mode, period].append(part)
        known[period] += part.seconds
    for (mode, period), own in sorted(grouped.items()):
        _, _, seconds, starts, longest, energies, estimated, relabelled = zip(*own, strict=True)
        yield Usage(
            device,
            mode,
            start=edges[period],
            end=edges[period + 1],
            seconds=round(sum(seconds), 3),
            starts=sum(starts),
            share=round(sum(seconds) / (known[period] or 1), 6),
            usual_stay=round(sum(seconds) / sum(starts), 3) if sum(starts) else None,
            longest_stay=round(max(longest), 3) or None,
            energy_kwh=None if None in energies else round(sum(energies), 6),
            estimated=any(estimated),
            relabelled_seconds=round(sum(relabelled), 3),
            cost=None if None in energies or price is None else round(price * sum(energies), 4),
        )


def usage(
    device: str, stays: Stays, edges: np.ndarray, kilowatts: np.ndarray | None = None, price: float | None = None
) -> Iterator[Usage]:
    return usage_of(device, tallies(stays, edges, kilowatts), edges.tolist(), price)


def segments(stays: Stays, start: float, end: float, stripes: int) -> list[Segment]:
    """Stays that are shorter than a stripe are mixed. Unknown time has no segment."""
    stays = stays.whole()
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
    """How often one mode follows another. Summed stays have lost their order, and do not count."""
    rows = np.flatnonzero(stays.mode != NO_MODE)
    before, after = rows[:-1], rows[1:]
    is_single = stays.is_single
    counts = is_single[before] & is_single[after] & (stays.mode[before] != stays.mode[after])
    return Counter(zip(stays.mode[before[counts]].tolist(), stays.mode[after[counts]].tolist(), strict=True))
