"""Words numbers, lengths of time and users' names for a message."""

from typing import NamedTuple


class Notice(NamedTuple):
    key: str  # stays the same while the count in the text grows, so that it can be said once
    text: str


def printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"
