"""Sums running hours, starts and energy. They come from the top of the tree of modes, so finer modes change none."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.history.cycles import CycleRules, with_cycle_starts
from modeswarm_host.history.periods import Periods
from modeswarm_host.history.sides import RESTING, RUNNING, Line, by_side
from modeswarm_host.history.usage import usage, without_channels

_SUMMED = "seconds", "starts", "resting_seconds", "energy_kwh", "resting_energy_kwh", "cost", "resting_cost"


@dataclass(frozen=True)
class Running:
    """Holds the running time of one device in one period.

    `starts` are those of its cycles, and `share` is of the known time.

    `energy_kwh` and `cost` are of all the time, and the two figures of rest are a part of them.
    `planned_share` is the share of a shift's whole length.
    """

    device: str
    start: float
    end: float
    seconds: float
    starts: int
    share: float
    longest_run: float | None
    resting_seconds: float
    energy_kwh: float | None
    resting_energy_kwh: float | None
    cost: float | None
    resting_cost: float | None
    shift: str | None = None
    planned_share: float | None = None


def running(
    device: str, stays: Stays, line: Line, rules: CycleRules, periods: Periods, price: float | None
) -> list[Running]:
    """Return the running time of each period. The stays must reach beyond the periods, so that no cycle is cut."""
    by_period: dict[float, dict] = {}
    for each in usage(device, with_cycle_starts(by_side(without_channels(stays), line), rules), periods, price):
        by_period.setdefault(each.start, {})[each.mode] = each
    rows = []
    for _, own in sorted(by_period.items()):
        first, run, rest = next(iter(own.values())), own.get(RUNNING), own.get(RESTING)
        energies = [each.energy_kwh for each in own.values() if each.energy_kwh is not None]
        energy = round(sum(energies), 6) if energies else None
        at_rest = ((rest and rest.energy_kwh) or 0.0) if energies else None
        seconds = run.seconds if run else 0.0
        rows.append(
            Running(
                device,
                first.start,
                first.end,
                seconds,
                starts=run.starts if run else 0,
                share=run.share if run else 0.0,
                longest_run=run.longest_stay if run else None,
                resting_seconds=rest.seconds if rest else 0.0,
                energy_kwh=energy,
                resting_energy_kwh=at_rest,
                cost=None if energy is None or price is None else round(energy * price, 4),
                resting_cost=None if at_rest is None or price is None else round(at_rest * price, 4),
                shift=first.shift,
                planned_share=round(seconds / (first.end - first.start), 6) if first.shift else None,
            )
        )
    return rows


def by_shift(rows: Sequence[Running], periods: Periods) -> list[Running]:
    """Add up one device's rows by the name of their shift. A turn without readings still counts as planned."""
    lengths, totals = np.diff(periods.edges), []
    for name in sorted(dict.fromkeys(periods.shifts), key=lambda name: name is None):
        if own := [row for row in rows if row.shift == name]:
            summed = {key: _total(getattr(row, key) for row in own) for key in _SUMMED}
            total = replace(own[0], end=own[-1].end, longest_run=max(row.longest_run or 0 for row in own), **summed)
            planned = float(lengths[[shift == name for shift in periods.shifts]].sum())
            share = total.seconds / (total.seconds + total.resting_seconds or 1)
            totals.append(
                replace(total, share=share, planned_share=total.seconds / planned if name and planned else None)
            )
    return totals


def _total(figures: Iterable[Any]) -> Any:
    known = [figure for figure in figures if figure is not None]
    return sum(known) if known else None
