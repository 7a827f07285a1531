"""Counts what was read and what was not, so that nothing is lost in silence."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from modeswarm_edge.protocol.channels import Channel

_MISSING_CODES = [-99_999, -32_768, -32_767, -9999.9, -9999, -7999, -6999, -999.9, -999, -200, -127, -99.9, -99]
_MISSING_CODES += [999.9, 3276.7, 6553.5, 6999, 7999, 9999, 9999.9, 32_767, 65_535, 99_999, 2**31 - 1, 2**32 - 1]
_CODES = np.array(_MISSING_CODES)
_MOST_KINDS = 100


class Faults:
    """How often each kind of fault came, and its first example."""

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
    def __init__(self) -> None:
        self.lines_read = 0  # that held a reading
        self.refused = Faults()  # lines, by the reason
        self.unreadable = Faults()  # cells, by the field
        self.unknown_tags = Faults()
        self.dead = Faults()  # rows, by the channel that had fallen silent


class ChannelFigures:
    """Of the values that one device really sent."""

    def __init__(self, width: int) -> None:
        self._sums = np.zeros(width)
        self.counts = np.zeros(width)
        self._lowest = np.full(width, np.inf)  # leaving out the values that may be codes
        self._highest = np.full(width, -np.inf)
        self._codes: Counter[tuple[int, float]] = Counter()

    @property
    def means(self) -> np.ndarray:
        return self._sums / np.maximum(self.counts, 1)

    def note(self, values: np.ndarray) -> None:
        sent = ~np.isnan(values)
        counted = True if sent.all() else sent  # a mask makes the sums several times slower
        self._sums += values.sum(axis=0, where=counted)
        self.counts += len(values) if counted is True else sent.sum(axis=0)
        extremes = values.min(axis=0, initial=np.inf, where=counted), values.max(axis=0, initial=-np.inf, where=counted)
        lowest, highest = extremes
        for c in np.flatnonzero(np.equal.outer(extremes, _CODES).any(axis=(0, 2))).tolist():
            is_code = np.isin(values[:, c], _MISSING_CODES)
            self._codes.update((c, code) for code in values[is_code, c].tolist())
            others = values[sent[:, c] & ~is_code, c]
            lowest[c], highest[c] = others.min(initial=np.inf), others.max(initial=-np.inf)
        self._lowest = np.minimum(self._lowest, lowest)
        self._highest = np.maximum(self._highest, highest)

    def likely_codes(self, channels: Sequence[Channel]) -> Iterator[tuple[Channel, float, int]]:
        """Values that loggers use for "missing", and that lie well clear of the channel's others; with their counts."""
        for (c, code), count in self._codes.items():
            margin = max(0, self._highest[c] - self._lowest[c]) / 2
            if not self._lowest[c] - margin <= code <= self._highest[c] + margin:
                yield channels[c], code, count
