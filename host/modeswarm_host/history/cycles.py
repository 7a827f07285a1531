"""Finds cycles. A cycle runs from leaving rest until the machine has settled there again."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.stays import DAY, Stays
from modeswarm_host.history.sides import RESTING, RUNNING, Line, by_side
from modeswarm_host.history.usage import without_channels

GUESSED_FROM_SECONDS = 35 * DAY  # the latest of each device
_GUESSED_FROM_DEVICES = 8
_LONGEST_GUESSED_PAUSE = 1800.0
_LONGEST_PROGRAMME = 6 * 3600.0  # what goes on for longer is a working day, whose stops are real ones
_PAUSE_IN_A_DAY = 30.0
_PAUSE_SHARE = 0.1  # of a usual rest
_FRAGMENT_SHARE = 0.3  # of a usual cycle, below which a run is only a step of one
_FRAGMENT_REACH = 2.0  # usual cycles
_BLIP_SHARE = 0.03  # of a usual cycle's running time and of its energy
_LONGEST_BLIP = 300.0  # seconds of running
_PAUSE_IN_A_BLIP = 120.0
_FEWEST_GAPS = 4  # of a machine that is logged only while it runs,
_LEAST_GAP_SHARE = 1 / 3  # and their share of its span


@dataclass(frozen=True)
class Cycle:
    """Describes one cycle.

    `seconds` run from its start to its end, pauses included. `modes` has the seconds in each mode.

    It is not `whole` if the history ends before the machine has settled. `programme` is the id of its kind, and
    `unlike` says how it differs from the others of that kind.
    """

    device: str
    start: float
    end: float
    seconds: float
    energy_kwh: float | None
    modes: dict[int, float]
    whole: bool
    unlike: str = ""
    programme: int | None = None


class CycleRules(NamedTuple):
    """Says which runs make a cycle.

    Rests up to `pause` seconds are bridged. Beside a run shorter than `fragment`, so are those up to `reach`.

    What runs for less than `least_seconds` and uses less than `least_kwh` is a blip, and no cycle. Either may be
    infinite. With `drops_blips_first`, a blip does not lengthen the cycle beside it either. `told_seconds` and
    `told_kwh` are the user's own lower limits, and a cycle must reach both.

    With `rests_in_gaps`, the machines are logged only while they run, so a run after a gap is a start too.
    """

    pause: float
    fragment: float = 0.0
    reach: float = 0.0
    least_seconds: float = 0.0
    least_kwh: float = 0.0
    drops_blips_first: bool = False
    told_seconds: float | None = None
    told_kwh: float | None = None
    rests_in_gaps: bool = False


class _Runs(NamedTuple):
    """Holds the places of the first and the last stay of each run."""

    firsts: np.ndarray
    lasts: np.ndarray

    def joined(self, is_apart: np.ndarray) -> "_Runs":
        """Join each run to the one before, unless it `is_apart`. That has a flag for each run but the first."""
        return (
            _Runs(self.firsts[np.r_[True, is_apart]], self.lasts[np.r_[is_apart, True]]) if len(self.firsts) else self
        )

    def only(self, chosen: np.ndarray) -> "_Runs":
        return _Runs(self.firsts[chosen], self.lasts[chosen])

    def rests(self, stays: Stays) -> np.ndarray:
        return stays.start[self.firsts[1:]] - stays.end[self.lasts[:-1]]

    def lengths(self, stays: Stays) -> np.ndarray:
        return stays.end[self.lasts] - stays.start[self.firsts]

    def totals(self, amounts: np.ndarray) -> np.ndarray:
        sums = np.append(0, np.nancumsum(amounts))
        return sums[self.lasts + 1] - sums[self.firsts]


def guessed_from(devices: Collection[str]) -> list[str]:
    """Return the few devices from which the rules of a whole group are guessed."""
    return sorted(devices)[:: max(1, math.ceil(len(devices) / _GUESSED_FROM_DEVICES))]


def cycle_rules(
    histories: Sequence[Stays],
    line: Line,
    pause: float | None,
    least_seconds: float | None,
    least_kwh: float | None,
) -> CycleRules:
    """Guess the rules that the user has not given, from the latest weeks of these histories.

    A rest is a pause if it is far shorter than the rests in which the machines spend most of their time. A run that
    is far shorter than most, such as a rinse before a soak, belongs to the cycle beside it.
    """
    latest = (
        without_channels(each).within(each.end.max() - GUESSED_FROM_SECONDS, np.inf) for each in histories if each
    )
    sides = [by_side(stays, line).whole() for stays in latest]
    gaps = _gaps_that_are_rests(sides)
    share_of_rest = _PAUSE_SHARE * _usual(gaps or [each.longest[each.mode == RESTING] for each in sides])
    bridged = CycleRules(min(share_of_rest, _LONGEST_GUESSED_PAUSE))
    if _usual([_cycles(each, bridged).lengths(each) for each in sides]) > _LONGEST_PROGRAMME:
        share_of_rest = min(share_of_rest, _PAUSE_IN_A_DAY)
    guessed_pause = float(f"{min(share_of_rest, _LONGEST_GUESSED_PAUSE):.2g}")
    rules = CycleRules(guessed_pause if pause is None else pause, rests_in_gaps=bool(gaps))
    runs = [(each, _cycles(each, rules)) for each in sides]
    if least_seconds is None and least_kwh is None:
        least_seconds = _BLIP_SHARE * _usual([own.totals(each.seconds * (each.mode == RUNNING)) for each, own in runs])
        least_seconds = float(f"{min(least_seconds, _LONGEST_BLIP):.2g}")
        least_kwh = _BLIP_SHARE * _usual([own.totals(each.energy).clip(0) for each, own in runs]) or np.inf
        rules = rules._replace(least_seconds=least_seconds, least_kwh=least_kwh)
    else:
        rules = rules._replace(told_seconds=least_seconds, told_kwh=least_kwh)
    if pause is not None:
        return rules
    rules = rules._replace(drops_blips_first=True)
    usual_cycle = _usual([_cycles(each, rules).lengths(each) for each in sides])
    reach = min(_FRAGMENT_REACH * usual_cycle, share_of_rest)
    return rules._replace(fragment=_FRAGMENT_SHARE * usual_cycle, reach=reach)


def _gaps_that_are_rests(sides: Sequence[Stays]) -> list[np.ndarray]:
    """Return each history's gaps, if the machines never rest but are often away, as in a list of runs.

    A sensor that wakes by the clock several times a day is away too, and its gaps are no rests.
    """
    if not sides or any((each.mode == RESTING).any() for each in sides):
        return []
    spans = [each.spans for each in sides]
    gaps, periods = [own[1:, 0] - own[:-1, 1] for own in spans], np.hstack([np.diff(own[:, 0]) for own in spans])
    if len(periods) < _FEWEST_GAPS * len(sides) or np.hstack(gaps).sum() < _LEAST_GAP_SHARE * periods.sum():
        return []
    usual = np.median(periods)
    return [] if usual < DAY / 2 and np.mean(np.abs(periods - usual) < 0.05 * usual) > 0.5 else gaps


def _usual(amounts: Sequence[np.ndarray]) -> float:
    """Return the amount above which half of their total lies."""
    every = np.concatenate([[], *amounts])
    return float(np.quantile(every, 0.5, weights=every, method="inverted_cdf")) if every.any() else 0.0


def _cycles(sides: Stays, rules: CycleRules) -> _Runs:
    """Return the runs that are cycles. Stays that were summed have lost their order, and are left out."""

    def without_blips(runs: _Runs) -> _Runs:
        is_long = runs.totals(sides.seconds * (sides.mode == RUNNING)) >= rules.least_seconds
        return runs.only(is_long | (runs.totals(sides.energy) >= rules.least_kwh))

    busy = np.flatnonzero((sides.mode == RUNNING) & ~sides.is_sum)
    runs = _Runs(busy, busy)
    if rules.drops_blips_first:
        runs = without_blips(runs.joined(runs.rests(sides) > min(rules.pause, _PAUSE_IN_A_BLIP)))
    runs = runs.joined(runs.rests(sides) > rules.pause + 1e-3)
    is_fragment = runs.lengths(sides) < rules.fragment
    runs = without_blips(runs.joined((runs.rests(sides) >= rules.reach) | ~(is_fragment[1:] | is_fragment[:-1])))
    if rules.told_kwh and not np.isnan(sides.kilowatts).all():
        runs = runs.only(runs.totals(sides.energy).round(6) >= rules.told_kwh)
    return runs.only(runs.lengths(sides).round(3) >= (rules.told_seconds or 0))


def with_cycle_starts(sides: Stays, rules: CycleRules) -> Stays:
    """Return the stays with only those starts that begin a cycle. Summed stays show no cycles, and keep theirs."""
    starts, firsts = sides.starts * sides.is_sum, _cycles(sides, rules).firsts
    starts[firsts] = 1 if rules.rests_in_gaps else sides.starts[firsts]
    return sides._replace(starts=starts)


def find_cycles(device: str, stays: Stays, line: Line, rules: CycleRules) -> list[Cycle]:
    runs = _cycles(by_side(stays, line), rules)
    energies = None if np.isnan(stays.kilowatts).all() else runs.totals(stays.energy).round(6).tolist()
    modes, seconds = stays.mode.tolist(), stays.seconds.tolist()
    return [
        Cycle(
            device,
            start=float(stays.start[first]),
            end=float(stays.end[last]),
            seconds=round(float(stays.end[last] - stays.start[first]), 3),
            energy_kwh=None if energies is None else energies[n],
            modes=_seconds_by_mode(modes[first : last + 1], seconds[first : last + 1]),
            whole=bool(stays.end[last] + rules.pause < stays.end[-1]),
        )
        for n, (first, last) in enumerate(zip(runs.firsts.tolist(), runs.lasts.tolist(), strict=True))
    ]


def _seconds_by_mode(modes: list[int], seconds: list[float]) -> dict[int, float]:
    totals: dict[int, float] = {}
    for mode, each in zip(modes, seconds, strict=True):
        totals[mode] = totals.get(mode, 0.0) + each
    return {mode: round(total, 3) for mode, total in totals.items()}
