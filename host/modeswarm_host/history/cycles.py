"""A cycle runs from leaving the resting mode until the machine has settled there again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.history.usage import without_channels

_LONGEST_GUESSED_PAUSE = 1800.0
_PAUSE_SHARE = 0.1  # of a usual rest
_FRAGMENT_SHARE = 0.3  # of a usual cycle, below which a run is only a step of one
_FRAGMENT_REACH = 2.0  # usual cycles
_FEWEST_TO_COMPARE = 5
_UNLIKE_DEVIATIONS = 5.0
_UNLIKE_SHARE = 0.3


@dataclass(frozen=True)
class Cycle:
    """`seconds` run from its start to its end, pauses included. `modes` has the seconds in each mode.

    It is not `whole` if the history ends before the machine has settled. `unlike` says how it differs from the rest.
    """

    device: str
    start: float
    end: float
    seconds: float
    energy_kwh: float | None
    modes: dict[int, float]
    whole: bool
    unlike: str


class Pauses(NamedTuple):
    """Rests up to `longest` seconds are bridged. Beside a run shorter than `fragment`, so are those up to `reach`."""

    longest: float
    fragment: float = 0.0
    reach: float = 0.0


def guess_pauses(histories: Sequence[Stays], resting: int) -> Pauses:
    """A rest is a pause if it is far shorter than the rests in which the machines spend most of their time.

    A run that is far shorter than most, such as a rinse before a soak, belongs to the cycle beside it.
    """
    wholes = (without_channels(stays).whole() for stays in histories)
    share_of_rest = _PAUSE_SHARE * _usual([stays.longest[stays.mode == resting] for stays in wholes])
    longest = float(f"{min(share_of_rest, _LONGEST_GUESSED_PAUSE):.2g}")
    runs = [(stays, *_runs(stays, resting, Pauses(longest))) for stays in histories]
    usual_cycle = _usual([stays.end[lasts] - stays.start[firsts] for stays, firsts, lasts in runs])
    return Pauses(longest, _FRAGMENT_SHARE * usual_cycle, min(_FRAGMENT_REACH * usual_cycle, share_of_rest))


def _usual(lengths: Sequence[np.ndarray]) -> float:
    """Half of the time is spent in longer ones."""
    seconds = np.concatenate([[], *lengths])
    return float(np.quantile(seconds, 0.5, weights=seconds, method="inverted_cdf")) if seconds.any() else 0.0


def _runs(stays: Stays, resting: int, pauses: Pauses) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last stay of each cycle. Sums show no cycles."""
    busy = np.flatnonzero((stays.mode != resting) & (stays.mode != NO_MODE) & ~stays.is_sum)
    if not len(busy):
        return busy, busy
    is_apart = stays.start[busy[1:]] - stays.end[busy[:-1]] > pauses.longest + 1e-3
    firsts, lasts = busy[np.r_[True, is_apart]], busy[np.r_[is_apart, True]]
    is_fragment = stays.end[lasts] - stays.start[firsts] < pauses.fragment
    is_near = stays.start[firsts[1:]] - stays.end[lasts[:-1]] < pauses.reach
    is_apart = ~(is_near & (is_fragment[1:] | is_fragment[:-1]))
    return firsts[np.r_[True, is_apart]], lasts[np.r_[is_apart, True]]


def find_cycles(device: str, stays: Stays, resting: int, pauses: Pauses) -> list[Cycle]:
    firsts, lasts = _runs(stays, resting, pauses)
    if not len(firsts):
        return []
    lengths = stays.end[lasts] - stays.start[firsts]
    energies = None
    if not np.isnan(stays.kilowatts).all():
        totals = np.r_[0, np.cumsum(np.nan_to_num(stays.energy))]
        energies = totals[lasts + 1] - totals[firsts]
    is_whole = stays.end[lasts] + pauses.longest < stays.end[-1]
    odd_lengths = _oddities(lengths, is_whole, "as long as usual")
    odd_energies = odd_lengths if energies is None else _oddities(energies, is_whole, "the usual energy")
    return [
        Cycle(
            device,
            start=float(stays.start[first]),
            end=float(stays.end[last]),
            seconds=round(float(lengths[n]), 3),
            energy_kwh=None if energies is None else round(float(energies[n]), 6),
            modes=_seconds_by_mode(stays.mode[first : last + 1], stays.seconds[first : last + 1]),
            whole=bool(is_whole[n]),
            unlike=odd_lengths[n] or odd_energies[n],
        )
        for n, (first, last) in enumerate(zip(firsts.tolist(), lasts.tolist(), strict=True))
    ]


def _seconds_by_mode(modes: np.ndarray, seconds: np.ndarray) -> dict[int, float]:
    totals: dict[int, float] = {}
    for mode, each in zip(modes.tolist(), seconds.tolist(), strict=True):
        totals[mode] = round(totals.get(mode, 0.0) + each, 3)
    return totals


def _oddities(values: np.ndarray, is_whole: np.ndarray, words: str) -> list[str]:
    if is_whole.sum() < _FEWEST_TO_COMPARE or (usual := np.median(values[is_whole])) <= 0:
        return [""] * len(values)
    offsets = np.abs(values - usual)
    is_odd = offsets > max(_UNLIKE_DEVIATIONS * np.median(offsets[is_whole]), _UNLIKE_SHARE * usual)
    is_odd &= is_whole | (values > usual)
    return [f"{value / usual:.2g} times {words}" if odd else "" for value, odd in zip(values, is_odd, strict=True)]
