"""Numbers as loggers and spreadsheets spell them."""

import math
import re
from collections.abc import Iterable

from modeswarm_edge.errors import Refusal

LARGEST = 1e30  # the learner's limit
UNIT = (
    r"%|%?rh|°?[cfk]|deg ?[cf]?|°|[kmµu]?(?:a|v|w|wh|g|m|s|hz|pa|bar|l)|hpa|ppm|ppb|rpm|lu?x|dbm?|psi"
    r"|[^\W\d]\w{0,2}/\S{1,5}"
)
_WITH_UNIT = re.compile(rf"([-+]?[\d.]+(?:e[-+]?\d+)?) ?(?:{UNIT})", re.I)
_LEDGER_MINUS = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")  # (1.5) and 1.5-
_SWITCH = {"true": 1.0, "on": 1.0, "yes": 1.0, "false": 0.0, "off": 0.0, "no": 0.0}
_GAPS = {"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "?", "ovf", "inf", "-inf", "err", "error"}
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:[,' \xa0\u202f]\d{2,3})*[,' \xa0\u202f]\d{3}(?:\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:[.' \xa0\u202f]\d{3})+(?:,\d*)?"),
}


def number(cell: object, decimal: str = ".") -> float | None:
    """The finite value that a field holds, or None."""
    if isinstance(cell, str):
        text = cell.strip().removeprefix("'").replace("−", "-").replace("．", ".")
        if len(text) > 64 or "_" in text:
            return None
        if negative := _LEDGER_MINUS.fullmatch(text):
            text = f"-{negative[1] or negative[2]}"
        if _GROUPED[decimal].fullmatch(text):
            text = re.sub(rf"[^-+\d{decimal}]", "", text)
        text = text.replace(decimal, ".")
        try:
            cell = float(match[1] if (match := _WITH_UNIT.fullmatch(text)) else text)
        except ValueError:
            return _SWITCH.get(text.lower())
    return float(cell) if isinstance(cell, int | float) and abs(cell) <= LARGEST else None


def is_gap(cell: object) -> bool:
    """Does the field say that its value is missing?"""
    if isinstance(cell, str):
        return cell.strip().lower() in _GAPS
    return cell is None or (isinstance(cell, float) and not math.isfinite(cell))


def find_decimal(cells: Iterable[str], delimiter: str | None) -> str:
    """The decimal mark that the unambiguous cells use."""
    votes, doubtful = {".": 0, ",": 0}, {}
    for cell in cells:
        marks = [mark for mark in votes if mark in cell]
        readings = {mark: number(cell, mark) for mark in votes} if marks else {}
        if len(marks) == 1 and None not in readings.values() and readings["."] != readings[","]:
            doubtful[marks[0]] = cell
        elif marks and readings[last := max(marks, key=cell.rfind)] is not None:
            votes[last] += 1
    if any(votes.values()) or "," not in doubtful:
        return "," if votes[","] > votes["."] else "."
    if delimiter == ";":
        return ","
    raise Refusal(f'"{doubtful[","]}" may have a decimal or a thousands comma; say which with --decimal "," or "."')
