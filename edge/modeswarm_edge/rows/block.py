"""The rows of one device, as a source gives them."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np


class Clock(StrEnum):
    """Where the rows' times come from."""

    DATED = "dated"
    ELAPSED = "elapsed"  # the source's own seconds, from some start
    ARRIVAL = "arrival"
    RATE = "rate"
    NONE = "none"

    @property
    def is_unix(self) -> bool:
        return self in (Clock.DATED, Clock.ARRIVAL)


class Block(NamedTuple):
    """Rows in time order. A data line that gave no usable row is among them, so that each can be accounted for."""

    times: np.ndarray  # NaN where there are none
    rows: np.ndarray  # (n, channels); NaN where a channel has no value
    elapsed: np.ndarray  # seconds that the usable row before this one lasted
    usable: np.ndarray
    lines: np.ndarray  # where each row stands in the source
    device: str = ""  # in a source of several

    @staticmethod
    def untimed(rows: np.ndarray) -> "Block":
        count = len(rows)
        return Block(np.full(count, np.nan), rows, np.zeros(count), np.ones(count, bool), np.arange(count))

    @staticmethod
    def joined(blocks: "list[Block]") -> "Block":
        times, rows, elapsed, usable, lines = map(np.concatenate, zip(*(each[:-1] for each in blocks), strict=True))
        return Block(times, rows, elapsed, usable, lines, blocks[0].device)

    def take(self, rows: np.ndarray | slice) -> "Block":
        return Block(
            self.times[rows], self.rows[rows], self.elapsed[rows], self.usable[rows], self.lines[rows], self.device
        )

    def only_usable(self) -> "Block":
        return self if self.usable.all() else self.take(self.usable)


NO_ROWS = Block(np.empty(0), np.empty((0, 0)), np.empty(0), np.empty(0, bool), np.empty(0, int))
