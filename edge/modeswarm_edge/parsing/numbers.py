"""Reads numbers as loggers and spreadsheets spell them."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal

LARGEST = 1e30  # the learner's limit
_LONGEST_NUMBER = 64  # characters
# Loggers write these codes for no value.
CODES = [-99_999, -32_768, -32_767, -9999.9, -9999, -7999, -6999, -999.9, -999, -200, -127, -99.9, -99]
CODES += [999.9, 3276.7, 6553.5, 6999, 7999, 9999, 9999.9, 32_767, 65_535, 99_999, 2**31 - 1, 2**32 - 1]
CODES += [sign * nines for sign in (1, -1) for nines in (999.99, 9999.99, 99_999.9, 999_999, 9_999_999, 99_999_999)]

_PREFIXES = {"n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2, "k": 1e3, "K": 1e3}
_PREFIXES |= {"M": 1e6, "G": 1e9, "": 1.0}
_SCALABLE = r"wh|varh?|va|hz|pa|bar|nm|ω|[awvgmslnjb]"
_PREFIXED = re.compile(rf"([{''.join(_PREFIXES)}]?)((?i:{_SCALABLE})(?:/\w+)?)")
UNIT = (
    rf"[nµμumchkg]?(?:{_SCALABLE})|%|%?rh|°?[cfk]|deg ?[cf]?|[°℃℉]|pp[mb]|rpm|lu?x|db[ma]?|psi|m[23²³]|mph|gpm|min|h"
    r"|[^\W\d]\w{0,2}/\S{1,5}"
)
_QUANTITY = re.compile(rf"([-+]?) ?([\d.,][\d.,' \xa0\u202f]*?(?:e[-+]?\d+)?)[ \xa0\u202f]?({UNIT})?", re.I)
_PLAIN = re.compile(r"-?[0-9]{1,25}(?:\.[0-9]{1,25})?")
_LEDGER_MINUS = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")  # (1.5) and 1.5-
_GROUPED = {
    ".": re.compile(r"[1-9]\d{0,2}(?:[,' \xa0\u202f]\d{2,3})*[,' \xa0\u202f]\d{3}(?:\.\d*)?"),
    ",": re.compile(r"[1-9]\d{0,2}(?:[.' \xa0\u202f]\d{3})+(?:,\d*)?"),
}
_GAPS = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "---", "?", "inf", "-inf"}
_FAILURES = {"err", "error", "ovf", "unavailable", "unknown", "undefined"}
_GAPS |= _FAILURES


class Quantity(NamedTuple):
    value: float
    unit: str = ""

    def converted(self, unit: str) -> float | None:
        """Return the value in a unit that differs by its prefix at most; None if it is another unit altogether."""
        if not unit or self.unit in ("", unit):
            return self.value
        own, wanted = split_prefix(self.unit), split_prefix(unit)
        if not own or not wanted or own.base.lower() != wanted.base.lower():
            return None
        return self.value * own.factor / wanted.factor


class PrefixedUnit(NamedTuple):
    factor: float
    base: str


def split_prefix(unit: str) -> PrefixedUnit | None:
    """Split the unit from its prefix, or return None for one that takes no prefix, such as °C."""
    match = _PREFIXED.fullmatch(unit)
    return PrefixedUnit(_PREFIXES[match[1]], match[2]) if match else None


def quantity(cell: object, decimal: str = ".") -> Quantity | None:
    """Return the finite value that a cell holds, with the unit that is written beside it."""
    if not isinstance(cell, str):
        return Quantity(float(cell)) if isinstance(cell, int | float) and abs(cell) <= LARGEST else None
    if ":" in cell or len(cell) > _LONGEST_NUMBER:
        return None
    text = cell.strip().removeprefix("'").replace("−", "-").replace("．", ".")
    if negative := _LEDGER_MINUS.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if not (match := _QUANTITY.fullmatch(text)):
        return None
    sign, digits, unit = match.groups("")
    if _GROUPED[decimal].fullmatch(digits):
        digits = re.sub(rf"[^\d{decimal}]", "", digits)
    try:
        value = float(sign + digits.replace(decimal, "."))
    except ValueError:
        return None
    return Quantity(value, unit) if abs(value) <= LARGEST else None


def is_number(cell: object) -> bool:
    """Tell whether the cell is a number, with either decimal mark."""
    if isinstance(cell, str) and (":" in cell or _PLAIN.fullmatch(cell)):  # nearly all cells, at a tenth of the cost
        return ":" not in cell
    return bool(quantity(cell, ".") or quantity(cell, ","))


def is_gap(cell: object) -> bool:
    """Tell whether the cell says that its value is missing."""
    if isinstance(cell, str):
        return cell.strip().lower() in _GAPS
    return cell is None or (isinstance(cell, float) and not math.isfinite(cell))


def is_failure(cell: object) -> bool:
    return isinstance(cell, str) and cell.strip().lower() in _FAILURES


def joined_texts(cells: np.ndarray) -> str:
    """Join the cells that hold text."""
    try:
        return "".join(cells.tolist())
    except TypeError:
        return "".join(cell for cell in cells.tolist() if isinstance(cell, str))


def plain_numbers(cells: np.ndarray, decimal: str | None) -> np.ndarray | None:
    """Return the whole column at C speed, if every cell is a plain number or absent."""
    try:
        values = cells.astype(float, copy=False)
    except (ValueError, TypeError, OverflowError):
        return None
    if cells.dtype == object:
        texts = joined_texts(cells)
        if "_" in texts or (decimal == "," and "." in texts):  # Python would read 1_0 as 10, and 1.000 as 1
            return None
    is_in_range = -LARGEST <= values.min(initial=0) <= values.max(initial=0) <= LARGEST
    return values if is_in_range else np.where(np.abs(values) <= LARGEST, values, np.nan)


def numbers_of(cells: np.ndarray, decimal: str | None) -> np.ndarray:
    """Return the cells' numbers, with NaN where there is none. Units are not converted."""
    values = plain_numbers(cells, decimal)
    if values is None:
        found = {cell: each.value for cell in set(cells.tolist()) if (each := quantity(cell, decimal or "."))}
        values = np.array([found.get(cell, np.nan) for cell in cells.tolist()])
    return values


_PADDED_TIME = re.compile(r"0\d\.[0-5]\d")  # such as 08.15, whose point says nothing of the numbers


def find_decimal(columns: Iterable[Iterable[object]], delimiter: str | None) -> str | None:
    """Return the decimal mark that the unambiguous cells use; None if no cell has one."""
    votes = {".": 0, ",": 0}
    doubtful: dict[str, str] = {}  # a cell such as 1,234 for each mark
    may_group = {".": False, ",": False}
    for column in columns:
        cells = dict.fromkeys(cell for cell in column if isinstance(cell, str))
        if any(map(_PADDED_TIME.fullmatch, cells)):
            continue
        for cell in cells:
            marks = [mark for mark in votes if mark in cell]
            readings = {mark: quantity(cell, mark) for mark in votes} if marks else {}
            if len(marks) == 1 and all(readings.values()) and readings["."] != readings[","]:
                doubtful[marks[0]] = cell
            elif marks and readings[last := max(marks, key=cell.rfind)]:
                votes[last] += 1
            elif marks == ["."] and readings[","]:  # 1.000.000
                votes[","] += 1
        # 850 beside 1,450: a column with three decimals would hardly hold whole hundreds
        hundreds = sum(bool(re.fullmatch(r"-?\d{3}", cell)) for cell in cells)
        for mark, fewest in ((",", 1), (".", 3)):
            may_group[mark] |= hundreds >= fewest and mark in "".join(cells)
    if any(votes.values()):
        return "," if votes[","] > votes["."] else "."
    if not doubtful:
        return None
    mark, name = (",", "comma") if "," in doubtful else (".", "point")
    if (delimiter == ";" and not may_group[mark]) or (delimiter != ";" and mark == "."):
        return mark
    raise Refusal(f'"{doubtful[mark]}" may have a decimal or a thousands {name}; say which with --decimal "," or "."')


def proves_point(cell: object) -> bool:
    """Tell whether the cell has a point that cannot group thousands."""
    return isinstance(cell, str) and "." in cell and bool(quantity(cell, ".")) and not quantity(cell, ",")
