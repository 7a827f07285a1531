"""A source's first lines: when there are enough of them to believe the layout that they give."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from modeswarm_edge import config
from modeswarm_edge.sources.channels import ABSENT, SELDOM
from modeswarm_edge.sources.layout import Layout, NoReadings, find_layout
from modeswarm_edge.sources.lines import LONGEST_LINE
from modeswarm_edge.values import Channel

MOST_LINES, _LIVE_LINES, _FEWEST_LINES = 2000, 200, 4
_SETTLE = 2.0  # seconds


class Head:
    """`known` are the channels of what was learned before."""

    def __init__(self, settings: config.Source, known: Sequence[Channel], live: bool) -> None:
        self.lines: list[str] = []
        self._settings, self._known, self._live = settings, known, live
        self._since = 0.0
        self._doubted = 0  # lines whose layout did not convince

    def add(self, batch: list[str], last: bool) -> Layout | None:
        """The layout, once it is settled. Raises NoReadings if the lines give none."""
        self._since = self._since if self.lines else time.monotonic()
        self.lines += batch
        final = last or len(self.lines) >= (_LIVE_LINES if self._live else MOST_LINES)
        if not final and not self._is_due():
            return None
        lines = [line if len(line) <= LONGEST_LINE else "" for line in self.lines[:MOST_LINES]]
        layout = self._find(lines)
        if final or self._convinces(layout, lines):
            return layout
        self._doubted = len(lines)
        return None

    def discard(self) -> list[str]:
        lines, self.lines, self._doubted = self.lines, [], 0
        return lines

    def notices(self, layout: Layout) -> Iterator[str]:
        text = "".join(self.lines[:MOST_LINES])
        if late := [name for name in layout.fields if not layout.table and name.rpartition(".")[2] not in text]:
            yield f"no {', '.join(late)} yet; if it is gone for good, use --drop"
        if self._known and (new := [name for name, why in layout.ignored.items() if why == SELDOM]):
            yield f"left out {', '.join(new)}: new and seldom sent; --channel picks the fields"
        if absent := [name for name, why in layout.ignored.items() if why == ABSENT]:
            yield f"dropped {', '.join(absent)}: no value in the first {min(len(self.lines), MOST_LINES)} lines"

    def _is_due(self) -> bool:
        period = self._settings.period
        some = len(self.lines) > self._doubted and (len(self.lines) >= _FEWEST_LINES or period is not None)
        return self._live and some and time.monotonic() - self._since > max(_SETTLE, 2 * (period or 0))

    def _find(self, lines: list[str]) -> Layout:
        if len(lines) > _LIVE_LINES:
            with suppress(NoReadings):  # the first few lines settle a clean table, and are much quicker
                layout = find_layout(lines[:_LIVE_LINES], self._settings, self._known, self._live)
                if layout.table and ABSENT not in layout.ignored.values():
                    return layout
        return find_layout(lines, self._settings, self._known, self._live)

    def _convinces(self, layout: Layout, lines: list[str]) -> bool:
        """Boot text can look like readings. But it is mostly noise, does not go on, and is not what was learned."""
        headed = layout.table and layout.table.named
        if self._known and not headed and not {c.key for c in self._known} & {c.key for c in layout.channels}:
            return False
        readings = [layout.reads(line) for line in lines]
        goes_on = self._doubted > 0 and any(readings[self._doubted :])
        return self._settings.period is not None or 3 * sum(readings) > 2 * len(lines) or goes_on
