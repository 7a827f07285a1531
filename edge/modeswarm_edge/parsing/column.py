"""Describes one field's values, as a sample shows them."""

from collections import Counter
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from modeswarm_edge.parsing.numbers import is_gap, numbers_of, plain_numbers, quantity, split_prefix
from modeswarm_edge.parsing.table import Tag, texts_of
from modeswarm_edge.parsing.totals import steps_of

_MOSTLY = 0.9  # of the steps: a clock may be set, and a counter may start again
_LONG_BLANK = 20  # rows


class Setbacks(NamedTuple):
    resets: int
    slips: int
    others: int


class Column:
    """Describes the cells of one field. `lines` say where each stands in the source, since a sample skips many."""

    def __init__(
        self, name: str, place: int, cells: np.ndarray, lines: np.ndarray, decimal: str | None, missing: list[float]
    ) -> None:
        self.name = name
        self.place = place
        self.all_cells = cells  # one for each row
        self._all_lines = lines
        self._decimal = decimal
        plain = plain_numbers(cells, decimal)
        self._is_plain = plain is not None
        if plain is None and _are_clock_times(cells):
            numbers, self.present = np.full(len(cells), np.nan), np.ones(len(cells), bool)
        else:
            numbers = numbers_of(cells, decimal) if plain is None else plain
            self.present = ~np.isin(numbers, missing) if missing else np.ones(len(cells), bool)
            self.present[np.isnan(numbers)] = [not is_gap(cell) for cell in cells[np.isnan(numbers)].tolist()]
        others = np.isnan(numbers)
        self.cells = cells if self.present.all() else cells[self.present]
        self.is_label = len(self.cells) > 0 and isinstance(self.cells[0], Tag)
        self.all_values = np.where(self.present, numbers, np.nan)  # one for each row
        self.values = numbers[self.present & ~others]
        self._others = cells[self.present & others]
        self._steps = np.diff(self.values)
        self._lines = lines[self.present & ~others]

    @cached_property
    def texts(self) -> Counter[str]:
        """Count the cells that are no numbers, by their text in small letters."""
        return Counter(map(str.casefold, texts_of(self._others).tolist()))

    @cached_property
    def is_numeric(self) -> bool:
        """Tell whether it has mostly numbers, or many different ones beside a few words such as "No Data"."""
        if self.is_label or not len(self.values):
            return False
        return len(self.cells) <= 2 * len(self.values) or (len(self.texts) <= 3 and len(np.unique(self.values)) > 20)

    @cached_property
    def distinct(self) -> int:
        return len(set(self.cells.tolist()))

    @cached_property
    def is_whole(self) -> bool:
        return self.is_numeric and bool((self.values == np.floor(self.values)).all())

    @cached_property
    def rises(self) -> int:
        return int(np.count_nonzero(self._steps > 0))

    @cached_property
    def falls(self) -> int:
        return int(np.count_nonzero(self._steps < 0))

    @property
    def is_ordered(self) -> bool:
        """Tell whether nearly all its steps go in one direction."""
        return max(self.rises, self.falls) >= _MOSTLY * (self.rises + self.falls)

    @property
    def is_rising(self) -> bool:
        """Tell whether it rises at nearly every row, over so many rows that it is no accident."""
        return self.rises >= _MOSTLY * len(self._steps) and self.rises >= (3 if self.is_steady else 20)

    @cached_property
    def is_steady(self) -> bool:
        """Tell whether it moves by about the same step at nearly every row."""
        usual = np.median(self._steps) if len(self._steps) else 0
        return bool(usual) and np.mean(np.abs(self._steps - usual) < 0.5 * abs(usual)) >= _MOSTLY

    @cached_property
    def counts_rows(self) -> bool:
        """Tell whether it goes up by one at nearly every row, or down by one."""
        most = max(np.count_nonzero(self._steps == 1), np.count_nonzero(self._steps == -1))
        return bool(most >= _MOSTLY * len(self._steps) > 0)

    def used_between(self, other: "Column") -> np.ndarray:
        """Return how much this total counts from each of the other's values to the next."""
        order = np.argsort(self._lines, kind="stable")
        totals = self.values[order].take(np.searchsorted(self._lines[order], other._lines), mode="clip")
        return steps_of(totals)[0].clip(0)

    @cached_property
    def setbacks(self) -> Setbacks:
        """Count its falls by kind. A slip is one wrong reading, and a fall in the skipped lines counts as none."""
        distances = np.abs(np.diff(self._lines))
        is_next = distances <= 3 * np.median(distances) if len(distances) else np.empty(0, bool)
        falls = np.flatnonzero((self._steps < 0) & is_next)
        padded = np.pad(self.values, 2, "edge") if len(falls) else self.values
        before, here, after, later = (padded[falls + shift] for shift in (1, 2, 3, 4))
        is_slip = ((later >= here) | (before <= after)) & (np.minimum(before, later) > 0)
        is_reset = (after < here / 2) & ~is_slip
        return Setbacks(int(is_reset.sum()), int(is_slip.sum()), int((~is_reset & ~is_slip).sum()))

    @property
    def all_steps(self) -> np.ndarray:
        """Return how much it rises from each row to the next line; NaN where the sample lacks that line."""
        return np.r_[np.where(np.abs(np.diff(self._all_lines)) == 1, np.diff(self.all_values), np.nan), np.nan]

    @property
    def covered_share(self) -> float:
        """Return the share of the rows that lie in no long run without a number."""
        blanks = np.diff(np.flatnonzero(np.r_[True, ~np.isnan(self.all_values), True])) - 1
        return 1 - float(blanks[blanks >= _LONG_BLANK].sum() / len(self.all_values))

    @property
    def standstills(self) -> int:
        """Count the rows in which it keeps a value above zero."""
        return int(((self._steps == 0) & (self.values[1:] > 0)).sum())

    @property
    def only_creeps(self) -> bool:
        """Tell whether it has come a long way in small steps, most of them upwards, and is far from zero."""
        if self.rises < 20 or self.rises < 1.5 * self.falls:
            return False
        is_fall = np.pad((self._steps < 0) & (self.values[1:] > self.values[:-1] / 2), 1)
        if (is_fall[1:-1] & ~is_fall[2:] & ~is_fall[:-2]).sum() > self.rises / 20:  # noise falls for one row at a time
            return False
        step = np.quantile(np.abs(self._steps), 0.9)
        first, last = np.median(self.values[:5]), np.median(self.values[-5:])
        return bool(last - first > 20 * step and first > 100 * step)

    @property
    def unit(self) -> str:
        """Return the unit in its cells, if that can take a prefix. Cells in both W and kW give W."""
        cells = [] if self._is_plain else self.cells.tolist()
        found = (quantity(cell, self._decimal or ".") for cell in dict.fromkeys(cells))
        units = {each.unit: split for each in found if each and (split := split_prefix(each.unit))}
        if len(units) > 1:
            return next(iter(units.values())).base
        return next(iter(units), "")


def _are_clock_times(cells: np.ndarray) -> bool:
    """Tell whether each cell has a colon, so that none need be tried as a number or a gap."""
    try:
        return all(map(str.__contains__, cells.tolist(), repeat(":")))
    except TypeError:  # some cells are no text
        return False
