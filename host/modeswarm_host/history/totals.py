"""What all the rows of each mode add up to. Shares, cards and counters come from these."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.stays import Stays

# A row of the table has these, and then for each channel the seconds in which it is known, and the sums of its
# readings and of their squares over those seconds.
_MODE, _INEXACT_UNTIL, _SECONDS, _STARTS, _ENERGY, _MOMENTS = range(6)


class Counters(NamedTuple):
    """The totals of one mode."""

    seconds: float = 0.0
    starts: int = 0
    energy_kwh: float = 0.0


class Totals(NamedTuple):
    table: np.ndarray  # with one row for each mode
    is_timed: bool = True  # otherwise the seconds are rows

    @staticmethod
    def of(stays: Stays, is_timed: bool = True) -> "Totals":
        weights, means = stays.seconds[:, None] * ~np.isnan(stays.means), np.nan_to_num(stays.means)
        figures = stays.mode, stays.end * stays.is_relabelled, stays.seconds, stays.starts, np.nan_to_num(stays.energy)
        moments = weights, weights * means, weights * (means**2 + np.nan_to_num(stays.spreads) ** 2)
        return Totals(_by_mode(np.column_stack([*figures, *moments])), is_timed)

    @staticmethod
    def added(tables: Iterable[bytes | np.ndarray], width: int) -> "Totals":
        """Add up tables, or their bytes, that have so many channels."""
        rows = np.frombuffer(b"".join(tables), "<f8")  # type: ignore[arg-type]
        return Totals(_by_mode(rows.reshape(-1, _MOMENTS + 3 * width)))

    @property
    def width(self) -> int:
        return (self.table.shape[1] - _MOMENTS) // 3

    @property
    def by_mode(self) -> dict[int, Counters]:
        rows = self.table[:, [_MODE, _SECONDS, _STARTS, _ENERGY]].tolist()
        return {int(mode): Counters(seconds, int(starts), energy) for mode, seconds, starts, energy in rows}

    @property
    def exact_since(self) -> float | None:
        """The end of the latest stay that has its mode only by its means; None if there is none."""
        return float(self.table[:, _INEXACT_UNTIL].max(initial=0)) or None

    @property
    def hour_sums(self) -> np.ndarray:
        """The sum of each channel's readings times their hours."""
        return self.table[:, _MOMENTS:].sum(axis=0).reshape(3, -1)[1] / 3600

    def moments(self, mode: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each channel's mean and standard deviation in the mode, weighted by time; NaN where it has no rows."""
        seconds, sums, squares = self.table[self.table[:, _MODE] == mode, _MOMENTS:].sum(axis=0).reshape(3, -1)
        seconds = np.where(seconds > 0, seconds, np.nan)
        means = sums / seconds
        variances = squares / seconds - means**2
        return means, np.sqrt(np.where(variances <= 1e-13 * means**2, 0, variances))


def _by_mode(rows: np.ndarray) -> np.ndarray:
    if not len(rows):
        return rows
    rows = rows[np.argsort(rows[:, _MODE], kind="stable")]
    firsts = np.flatnonzero(np.diff(rows[:, _MODE], prepend=np.nan))
    table = np.ascontiguousarray(np.add.reduceat(rows, firsts), "<f8")
    table[:, :_SECONDS] = np.maximum.reduceat(rows[:, :_SECONDS], firsts)
    return table
