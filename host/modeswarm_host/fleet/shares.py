"""The share of the time in each mode. It is that of the hours, wherever a device has exact ones.

Only for the others, such as boards, do the prototypes' weights stand in.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from modeswarm_host.fleet.result import CountResult


class Totals(NamedTuple):
    """Of one device's whole history."""

    by_mode: Mapping[int, float]
    is_timed: bool = True  # otherwise they are rows


class Shares:
    def __init__(self) -> None:
        self.awaited: set[str] = set()  # devices whose totals are being worked out for the present model
        self.of_devices = np.empty((0, 0))  # by the result's device rows and labels
        self._seconds = np.empty(0)
        self._totals: dict[str, Totals] = {}
        self._rows: Mapping[str, int] = {}
        self._mode_ids: list[int] = []

    @property
    def of_modes(self) -> dict[int, float]:
        shares = self._seconds @ self.of_devices / (self._seconds.sum() or 1)
        return dict(zip(self._mode_ids, shares.tolist(), strict=True))

    def take_count(self, result: CountResult | None, mode_ids: list[int], has_new_model: bool) -> None:
        if has_new_model:
            self._totals = {}
        self._mode_ids = mode_ids
        self._rows = result.device_rows if result else {}
        self.of_devices = result.shares.copy() if result else np.empty((0, 0))
        self._seconds = result.seconds.copy() if result else np.empty(0)
        for device, totals in list(self._totals.items()):
            self.take_totals(device, totals)

    def take_totals(self, device: str, totals: Totals) -> None:
        known = sum(totals.by_mode.values())
        if not known:
            return
        self._totals[device] = totals
        if (row := self._rows.get(device)) is not None:
            self.of_devices[row] = [totals.by_mode.get(mode, 0.0) / known for mode in self._mode_ids]
            if totals.is_timed:
                self._seconds[row] = known

    def forget(self, device: str) -> None:
        self._totals.pop(device, None)
        self.awaited.discard(device)
