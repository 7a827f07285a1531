"""The share of the time in each mode, and its readings. They come from the history, wherever that is exact.

Only for the others, such as boards, do the prototypes' weights stand in.
"""

from collections.abc import Mapping

import numpy as np

from modeswarm_host.fleet.result import CountResult
from modeswarm_host.history.totals import Totals


class Shares:
    def __init__(self) -> None:
        self.awaited: set[str] = set()  # devices whose totals are being worked out
        self.of_devices = np.empty((0, 0))  # by the result's device rows and labels
        self.totals: dict[str, Totals] = {}  # by device
        self._seconds = np.empty(0)
        self._rows: Mapping[str, int] = {}
        self._mode_ids: list[int] = []

    @property
    def of_modes(self) -> dict[int, float]:
        shares = self._seconds @ self.of_devices / (self._seconds.sum() or 1)
        return dict(zip(self._mode_ids, shares.tolist(), strict=True))

    def of_group(self, width: int) -> Totals:
        return Totals.added((each.table for each in self.totals.values() if each.width == width), width)

    def take_count(self, result: CountResult | None, mode_ids: list[int], has_new_edit: bool) -> None:
        if has_new_edit:
            self.totals = {}
        self._mode_ids = mode_ids
        self._rows = result.device_rows if result else {}
        self.of_devices = result.shares.copy() if result else np.empty((0, 0))
        self._seconds = result.seconds.copy() if result else np.empty(0)
        for device, totals in list(self.totals.items()):
            self.take_totals(device, totals)

    def take_totals(self, device: str, totals: Totals) -> None:
        seconds = {mode: each.seconds for mode, each in totals.by_mode.items()}
        if not (known := sum(seconds.values())):
            return
        self.totals[device] = totals
        if (row := self._rows.get(device)) is not None:
            self.of_devices[row] = [seconds.get(mode, 0.0) / known for mode in self._mode_ids]
            if totals.is_timed:
                self._seconds[row] = known

    def forget(self, device: str) -> None:
        self.totals.pop(device, None)
        self.awaited.discard(device)
