"""What one device's channels add up to, for the account that `probe` gives."""

import numpy as np

from modeswarm_edge.rows.block import Block


class ChannelFigures:
    def __init__(self, width: int) -> None:
        self.sums = np.zeros(width)  # of the values that were really sent
        self.counts = np.zeros(width)
        self.hour_sums = np.zeros(width)  # of the values that are used, each times the hours that it lasted
        self.lacking_rows = np.zeros(width, int)  # that are used, though the channel has no value
        self._last = np.zeros(width)

    def note_sent(self, values: np.ndarray) -> None:
        is_sent = ~np.isnan(values)
        counted = True if is_sent.all() else is_sent  # a mask makes the sums several times slower
        self.sums += values.sum(axis=0, where=counted)
        self.counts += len(values) if counted is True else is_sent.sum(axis=0)

    def note_used(self, block: Block, last_seconds: float) -> None:
        """Add the usable rows to the figures. `last_seconds` are those of the very last row, or else 0."""
        if len(rows := block.rows):
            if np.isnan(rows.sum()):
                self.lacking_rows += np.isnan(rows).sum(axis=0)
                rows = np.nan_to_num(rows)
            self.hour_sums += (block.elapsed[0] * self._last + block.elapsed[1:] @ rows[:-1]) / 3600
            self._last = rows[-1].copy()
        self.hour_sums += self._last * last_seconds / 3600
