"""Describes how a source is read. Detection fills in whatever the config's [source] section does not pin."""

import json
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from modeswarm_edge.config import DateOrder, TimeFormat
from modeswarm_edge.parsing.day_clock import DayClock
from modeswarm_edge.protocol.channels import Channel

LINE_FORMATS = ("delimited", "JSON", "line protocol", "SHDR", "name:value")


@dataclass(frozen=True)
class Syntax:
    """Describes how the text is split into fields."""

    format: str
    delimiter: str | None = None  # " " stands for any run of spaces
    columns: tuple[str, ...] = ()
    has_header: bool = False
    units: tuple[str, ...] = ()  # of the columns, from a row below the header
    unit: str = ""  # of all the readings, where a line above the header gives one
    preamble_lines: int = 0  # before the first reading: titles, the header and rows of units
    fewest_cells: int = 0  # a line with fewer is a fragment
    has_totals: bool = False  # a line such as "Total,…" sums the others up, and is no reading
    has_header_blocks: bool = False  # in mid-file too; each of their lines starts with a word


@dataclass(frozen=True)
class TimeField:
    fields: tuple[str, ...]  # several where the date and the time of day stand apart
    format: TimeFormat
    date_order: DateOrder | None = None  # for dates such as 01/02/2026
    timezone: str | None = None  # for times that name none; None is this machine's
    end_fields: tuple[str, ...] = ()  # that say until when each row lasts
    ends_with_day: bool = False  # the end is a date, and the row lasts through that day
    believed: tuple[float, float] = (-np.inf, np.inf)  # on the wall clock; a date beyond these is wrong
    is_swapped: bool = False  # a spreadsheet has swapped the day and the month of each date that it could read
    day_clock: DayClock | None = None  # where the second field is a plain number
    is_coarse: bool = False  # rows of one time are readings of their own, also where they are alike
    shares_days: bool = False  # several rows have each date, and nothing gives their times of day

    @property
    def is_dated(self) -> bool:
        """Tell whether the times are dates, and not seconds from some start."""
        return self.format in ("date", "month", "parts", "unix", "spreadsheet")

    @property
    def has_ends(self) -> bool:
        """Tell whether each row says how long it lasts."""
        return bool(self.end_fields) or self.format == "month"

    @property
    def is_one_stamp(self) -> bool:
        """Tell whether one field gives the date and the time, and is to be taken as it stands."""
        return self.format == "date" and len(self.fields) == 1 and not self.is_swapped


@dataclass(frozen=True)
class ChannelField:
    field: str  # the column, or in a long table the tag
    channel: Channel
    cell_unit: str = ""  # a cell in another multiple of it, such as kW for W, is converted
    is_state: bool = False
    is_meter: bool = False  # the field is a running total, and the channel is how fast it rises
    unit_field: str = ""  # has each row's unit, where that changes
    added: tuple["ChannelField", ...] = ()  # further fields, such as other tariffs, that are added to it

    @property
    def parts(self) -> tuple["ChannelField", ...]:
        return self, *self.added


@dataclass(frozen=True)
class LongTable:
    """Describes a table with one reading a row. The column `tag` names its channel, and the column `value` holds it."""

    tag: str
    value: str


@dataclass(frozen=True)
class Schema:
    syntax: Syntax
    decimal: str | None  # None until a cell has shown one
    channels: tuple[ChannelField, ...]
    ignored: dict[str, str]  # why each other field is no channel
    time: TimeField | None = None
    long: LongTable | None = None
    quality: tuple[str, ...] = ()
    where: dict[str, str] = field(default_factory=dict)
    direction: str | None = None  # the field whose label marks the rows of export, which are left out
    device_by: str | None = None
    sender: dict[str, str] = field(default_factory=dict)  # who sent the sample, if it says; other senders are refused
    newest_first: bool = False
    needs_sorting: bool = False
    is_shuffled: bool = False  # so a row's neighbours say nothing of its date
    compared: tuple[ChannelField, ...] = ()  # meters that are no channels, and are read only to check the energy
    doubts: tuple[str, ...] = ()  # what had to be guessed

    @property
    def fields(self) -> tuple[ChannelField, ...]:
        """Return all the fields that are read as numbers: the parts of each channel, and then the compared meters."""
        return *(part for each in self.channels for part in each.parts), *self.compared

    @property
    def field_types(self) -> dict[str, type]:
        """Return the fields that a parser may give as `float` or as `datetime`, in place of their text."""
        if self.long or self.decimal == ",":  # a parser would read 1.000 as 1
            return {}
        types: dict[str, type] = {each.field: float for each in self.fields if not each.is_state}
        if self.time and self.time.is_one_stamp and not self.time.end_fields:  # an end may need the wall clock
            types |= {name: datetime for name in self.time.fields if name not in self.where}
        return types

    @property
    def used_fields(self) -> list[str]:
        values = [self.long.tag, self.long.value] if self.long else [each.field for each in self.fields]
        keys = [*self.where, *self.sender, *filter(None, [self.device_by, self.direction])]
        keys += [each.unit_field for each in self.fields if each.unit_field]
        times = (*self.time.fields, *self.time.end_fields) if self.time else ()
        return list(dict.fromkeys([*values, *keys, *self.quality, *times]))

    def settings(self) -> dict[str, object]:
        """Return the keys of [source] that pin this schema."""
        parts = [part for each in self.channels for part in each.parts]
        settings = {
            "format": self.syntax.format if self.syntax.format in LINE_FORMATS else None,
            "delimiter": self.syntax.delimiter,
            "decimal": self.decimal,
            "time": list(self.time.fields) if self.time else [],
            "time_format": self.time and self.time.format,
            "date_order": self.time and self.time.date_order,
            "timezone": self.time and self.time.timezone,
            "tag": self.long and self.long.tag,
            "value": self.long and self.long.value,
            "quality": list(self.quality) or None,
            "meters": [each.field for each in parts if each.is_meter] or None,
            "channels": [each.field for each in parts],
        }
        return {key: value for key, value in settings.items() if value is not None}

    def as_toml(self) -> list[str]:
        return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in self.settings().items()]
