"""The books of a recording: every row is used or left out for a cause, and every second is known or unknown."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Balance:
    """The books of rows and of time.

    `left_out` and `unknown_seconds` are by cause. `repeated_seconds` passed twice, as the clock stepped back.
    """

    rows_read: int = 0
    rows_used: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    span_seconds: float = 0.0
    known_seconds: float = 0.0
    unknown_seconds: dict[str, float] = field(default_factory=dict)
    repeated_seconds: float = 0.0

    @staticmethod
    def added(parts: Iterable["Balance"]) -> "Balance":
        parts = list(parts)
        return Balance(
            sum(each.rows_read for each in parts),
            sum(each.rows_used for each in parts),
            {cause: int(rows) for cause, rows in by_cause(each.left_out for each in parts).items()},
            sum(each.span_seconds for each in parts),
            sum(each.known_seconds for each in parts),
            by_cause(each.unknown_seconds for each in parts),
            sum(each.repeated_seconds for each in parts),
        )

    @property
    def sentences(self) -> list[str]:
        rows = f"{self.rows_read:,} rows read = {self.rows_used:,} used"
        rows += "".join(f" + {count:,} left out ({cause})" for cause, count in self.left_out.items())
        if not self.span_seconds:
            return [rows]
        unit, size = ("h", 3600) if self.span_seconds >= 3600 else ("s", 1)

        def length(seconds: float) -> str:
            return f"{seconds / size:,.2f} {unit}"

        time = f"{length(self.span_seconds)} in all = {length(self.known_seconds)} known"
        time += "".join(f" + {length(seconds)} unknown ({cause})" for cause, seconds in self.unknown_seconds.items())
        twice = f" - {length(self.repeated_seconds)} that the clock showed twice" if self.repeated_seconds else ""
        return [rows, time + twice]


def by_cause(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Add them up, the largest first."""
    totals: Counter[str] = Counter()
    for part in parts:
        totals.update(part)
    return {cause: amount for cause, amount in totals.most_common() if amount > 0}
