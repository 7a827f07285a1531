"""The recordings that were uploaded for a device. With its live feed, they are the parts of its history."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import msgspec

from modeswarm_host.fleet.kept import KeptSnapshot

LIVE_PART = "live"  # the id of the feed, among the parts


@dataclass(frozen=True)
class Reading:
    """How a file is read."""

    timezone: str | None = None
    date_order: str | None = None
    window: int | None = None
    _options: bytes = b"{}"  # as JSON, so that a reading can be a key

    @staticmethod
    def of(timezone: str | None, date_order: str | None, window: int | None, options: dict[str, Any]) -> "Reading":
        return Reading(timezone, date_order, window, msgspec.json.encode(options, order="sorted"))

    @property
    def options(self) -> dict[str, Any]:
        """Further settings of a config's [source]."""
        return msgspec.json.decode(self._options)


@dataclass(frozen=True)
class Part:
    """One file. `start` and `end` are the times of its first and last rows, if it has dates."""

    id: str  # a digest of its content
    name: str
    file: str  # within the host's folder of recordings
    reading: Reading
    added_at: float
    rows: int = 0
    start: float | None = None
    end: float | None = None
    notices: tuple[str, ...] = ()  # what was guessed in reading it, and what its hours rest on
    unknown: tuple[tuple[float, float, str], ...] = ()  # its longest stretches of unknown time, each with its cause


@dataclass
class Recordings:
    parts: tuple[Part, ...] = ()  # in the order of their upload
    snapshot: KeptSnapshot | None = None  # of them all
    is_learned: bool = False  # the snapshot is of these very parts
    # The rest is not stored.
    judged_by: Hashable = None  # all that their stored stays and alarms depend on
    problem: str = ""  # why they cannot be learned or judged
