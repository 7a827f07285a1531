"""Counts what was read and what was not, so that nothing is lost in silence."""

from collections import Counter

NO_READING = "no reading"
SUMS_UP = "sums up other lines"
_MOST_KINDS = 100


class Faults:
    """Counts each kind of fault, and keeps its first example."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.examples: dict[str, str] = {}

    def add(self, kind: str, count: int = 1, example: object = None) -> None:
        if count and (kind in self.counts or len(self.counts) < _MOST_KINDS):
            self.counts[kind] += count
            if example is not None:
                self.examples.setdefault(kind, str(example)[:100])

    def such_as(self, kind: str) -> str:
        return f", such as {self.examples[kind]!r}" if kind in self.examples else ""


class Tally:
    """Counts the lines. Each that is seen either holds a reading, is refused, or is passed over."""

    def __init__(self) -> None:
        self.lines_seen = 0  # but for blank ones, titles and headers
        self.lines_read = 0  # that held a reading
        self.refused = Faults()  # lines, by the reason
        self.passed_over = Faults()  # likewise, where that is no fault
        self.unreadable = Faults()  # cells, by the field
        self.unknown_tags = Faults()
        self.underived = Faults()  # rows, by the derived channel that is no number in them
