"""The recordings that were uploaded for a device. With its live feed, they are the parts of its history."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec

from modeswarm_edge.protocol.roles import Told
from modeswarm_host.history.totals import Totals

LIVE_PART = "live"  # the id of the feed, among the parts


@dataclass(frozen=True)
class Reading:
    """How a file is read."""

    timezone: str | None = None
    date_order: str | None = None
    window: int | None = None
    options_json: str = "{}"  # as text, so that a reading can be a key
    told_json: str = "{}"  # what its group said of its fields, likewise
    is_context: bool = False  # it is laid beside every device of its group

    @staticmethod
    def of(timezone: str | None, date_order: str | None, window: int | None, options: dict[str, Any]) -> "Reading":
        return Reading(timezone, date_order, window, msgspec.json.encode(options, order="sorted").decode())

    @property
    def options(self) -> dict[str, Any]:
        """The further settings, as in a config's [source]."""
        return msgspec.json.decode(self.options_json)

    @property
    def told(self) -> Told:
        return msgspec.json.decode(self.told_json, type=Told)

    def with_told(self, told: Told) -> "Reading":
        return replace(self, told_json=msgspec.json.encode(told, order="sorted").decode())


@dataclass(frozen=True)
class Part:
    """One file. `start` and `end` are the times of its first and last rows, if it has dates."""

    id: str  # a digest of its content
    name: str
    file: str  # within the host's folder of recordings; other devices' parts may share it
    reading: Reading
    added_at: float
    rows: int = 0
    start: float | None = None
    end: float | None = None
    notices: tuple[str, ...] = ()  # what was guessed in reading it, and what its hours rest on
    unknown: tuple[tuple[float, float, str], ...] = ()  # its longest stretches of unknown time, each with its cause
    key: str = ""  # of the device within a file of several
    balance: tuple[str, ...] = ()  # the books of its file, in words

    def with_roles_of(self, told: Told) -> "Part":
        return replace(self, reading=self.reading.with_told(Told(told.roles, told.units, self.reading.told.names)))


class JudgedBy(NamedTuple):
    """All that the stored days and alarms of a device's recordings depend on."""

    edit: int
    judging: int
    has_feed: bool


@dataclass
class Recordings:
    parts: tuple[Part, ...] = ()  # in the order of their upload
    is_learned: bool = False  # the device's recorded snapshots are of these very parts
    judged_by: JudgedBy | None = None
    row_totals: Totals | None = None  # of recordings without dates, which leave no days
    problem: str = ""  # why they cannot be learned or judged; it is forgotten at a restart
