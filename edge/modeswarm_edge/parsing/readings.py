"""Turns a table's cells into times and numbers, as the schema says."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing import quality
from modeswarm_edge.parsing.numbers import CODES, Quantity, find_decimal, is_failure, is_gap, plain_numbers, quantity
from modeswarm_edge.parsing.schema import ChannelField, LongTable, Schema
from modeswarm_edge.parsing.series import is_export_row
from modeswarm_edge.parsing.states import SWITCH_WORDS, plain_word, state_code
from modeswarm_edge.parsing.summaries import Summaries
from modeswarm_edge.parsing.table import Table, rows_by_text, texts_of
from modeswarm_edge.parsing.tally import NO_READING, SUMS_UP, Tally
from modeswarm_edge.parsing.times import read_lengths, read_times

StateCodes = dict[str, dict[str, float]]  # by channel key, then by word
_SURE_CODES = [code for code in CODES if code < 0 or code >= 9999]  # for no value, in whatever unit
VOID = np.inf  # the source says that it has no reading, as opposed to saying nothing


class Readings(NamedTuple):
    """Holds one entry for each data line. A line that says nothing of the device has only NaN."""

    lines: np.ndarray
    times: np.ndarray  # as the wall clock showed them, until `rows` has applied the zone
    utc_offsets: np.ndarray
    values: np.ndarray  # (n, fields); of a long table (n, 2), the field's place and its value
    lengths: np.ndarray  # the seconds for which each says that it lasts, or NaN
    counts: np.ndarray  # of the lines with a reading that each is made of

    @staticmethod
    def of(lines: np.ndarray, times: np.ndarray, values: np.ndarray) -> "Readings":
        """Make readings whose times are in UTC already. Each value is a line's."""
        count = len(lines)
        return Readings(lines, times, np.zeros(count), values, np.full(count, np.nan), np.isfinite(values).sum(axis=1))

    def take(self, rows: np.ndarray | slice) -> "Readings":
        return Readings(*(array[rows] for array in self))

    @staticmethod
    def joined(parts: "list[Readings]") -> "Readings":
        return Readings(*map(np.concatenate, zip(*parts, strict=True)))


def rows_where(table: Table, conditions: Mapping[str, str]) -> np.ndarray:
    wanted = np.ones(len(table), bool)
    for name, value in conditions.items():
        wanted &= np.array([text.casefold() == value for text in texts_of(table.column(name)).tolist()], bool)
    return wanted


class CellReader:
    def __init__(self, schema: Schema, settings: config.Source, tally: Tally, state_codes: StateCodes) -> None:
        self._schema = schema
        self._fields = schema.fields
        self._missing = settings.missing
        self._tally = tally
        self._decimal = schema.decimal
        self._state_codes = state_codes
        self._latest_date = ""
        self._summaries = Summaries(len(schema.fields))
        self._place_of_tag = {each.field.casefold(): place for place, each in enumerate(schema.fields)}

    def read(self, table: Table) -> dict[str, Readings]:
        """Return the readings by device, or under the name "" if no field names one."""
        wanted = self._wanted_rows(table)
        is_bad = self._bad_rows(table, wanted)
        if self._schema.long:
            values = self._long_values(table, self._schema.long, wanted, is_bad)
            has_reading = np.isfinite(values[:, 1])
        else:
            values, has_reading = self._wide_values(table, wanted, is_bad)
        times, utc_offsets, lengths = self._times(table)
        is_summary = self._summary_rows(table, times, values, has_reading)
        values[is_summary], has_reading[is_summary] = np.nan, False
        self._note_unreadable_times(table, wanted & ~is_summary & np.isnan(times))
        self._tally.lines_seen += len(table)
        self._tally.lines_read += int(has_reading.sum())
        readings = Readings(table.lines, times, utc_offsets, values, lengths, has_reading.astype(int))
        if not self._schema.device_by:
            return {"": readings}
        devices = rows_by_text(table.column(self._schema.device_by))
        return {device: readings.take(rows) for device, rows in devices.items() if wanted[rows].any()}

    def _wanted_rows(self, table: Table) -> np.ndarray:
        """Count each line that is not wanted under one cause. Those that --where leaves out are no fault."""
        wanted = np.ones(len(table), bool)
        for line in table.refused:
            self._tally.refused.add(line.why, example=line.text)
            wanted[line.row] = False
        is_chosen = rows_where(table, self._schema.where)
        self._tally.passed_over.add("is left out by --where", int((wanted & ~is_chosen).sum()))
        wanted &= is_chosen
        if self._schema.direction:
            is_export = wanted & is_export_row(table.column(self._schema.direction))
            self._tally.passed_over.add("is export", int(is_export.sum()))
            wanted &= ~is_export
        for name, sender in self._schema.sender.items():
            texts = texts_of(table.column(name))
            foreign = wanted & (texts != sender) & (texts != "")
            self._refuse(foreign, "is from another device than the first lines; choose with --where", texts)
            wanted &= ~foreign
        if self._schema.device_by:
            is_nameless = wanted & (texts_of(table.column(self._schema.device_by)) == "")
            self._tally.refused.add("names no device", int(is_nameless.sum()))
            wanted &= ~is_nameless
        return wanted

    def _bad_rows(self, table: Table, wanted: np.ndarray) -> np.ndarray:
        is_bad = np.zeros(len(table), bool)
        for name in self._schema.quality:
            bad = wanted & ~is_bad & quality.is_bad(table.column(name))
            self._refuse(bad, "has bad quality", table.column(name))
            is_bad |= bad
        return is_bad

    def _refuse(self, rows: np.ndarray, why: str, cells: np.ndarray) -> None:
        if rows.any():
            self._tally.refused.add(why, int(rows.sum()), example=cells[rows][0])

    def _wide_values(self, table: Table, wanted: np.ndarray, is_bad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values, and which rows have any."""
        # Column by column, since all that follows sums and tests along columns.
        values = np.full((len(table), len(self._fields)), np.nan, order="F")
        good = wanted & ~is_bad
        rows = slice(None) if good.all() else good
        for place, each in enumerate(self._fields):
            values[rows, place] = self._numbers(table.column(each.field)[rows], each)
            if each.unit_field:
                values[rows, place] *= _unit_factors(table.column(each.unit_field)[rows], each)
            elif table.factors and not each.cell_unit:
                values[:, place] *= np.where(np.isin(values[:, place], _SURE_CODES), 1, table.factors_of(each.field))
        has_reading = np.isfinite(values).any(axis=1)
        self._tally.refused.add(NO_READING, int((good & ~has_reading).sum()))
        # Among lines of named values, one without any is another kind of message.
        values[is_bad | (good & ~has_reading & bool(self._schema.syntax.columns))] = VOID
        return values, has_reading

    def _long_values(self, table: Table, long: LongTable, wanted: np.ndarray, is_bad: np.ndarray) -> np.ndarray:
        values = np.full((len(table), 2), np.nan)
        cells = table.column(long.value)
        for tag, rows in rows_by_text(table.column(long.tag)).items():
            rows = rows[wanted[rows]]
            good = rows[~is_bad[rows]]
            place = self._place_of_tag.get(tag.casefold())
            if place is not None:
                each = self._fields[place]
                values[rows] = place, VOID
                numbers = self._numbers(cells[good], each)
                if each.unit_field:
                    numbers = numbers * _unit_factors(table.column(each.unit_field)[good], each)
                values[good, 1] = np.where(np.isnan(numbers), VOID, numbers)
                self._tally.passed_over.add(NO_READING, int((~np.isfinite(numbers)).sum()))
            elif not tag:
                self._tally.refused.add(NO_READING, len(good))
            else:
                self._tally.passed_over.add("has a tag that is no channel", len(good))
                self._tally.unknown_tags.add(tag[:100], len(rows) * (tag not in self._schema.ignored))
        return values

    def _numbers(self, cells: np.ndarray, field: ChannelField) -> np.ndarray:
        values = plain_numbers(cells, self._decimal)
        if values is None:
            listed = cells.tolist()
            distinct = dict.fromkeys(listed)
            comma_is_doubtful = not self._settle_decimal(list(distinct))
            found = {cell: self._number(cell, field, comma_is_doubtful) for cell in distinct}
            if unreadable := [cell for cell in listed if found[cell] is None]:
                self._tally.unreadable.add(field.field, len(unreadable), example=unreadable[0])
            values = np.array([VOID if found[cell] is None else found[cell] for cell in listed], float)
        return np.where(np.isin(values, self._missing), VOID, values) if self._missing else values

    def _settle_decimal(self, cells: list[object]) -> bool:
        """Look for the decimal mark, which a source that idles at 0 shows late. Return False while it is in doubt."""
        try:
            self._decimal = self._decimal or find_decimal([cells], self._schema.syntax.delimiter)
        except Refusal:
            return False
        return True

    def _number(self, cell: object, field: ChannelField, comma_is_doubtful: bool) -> float | None:
        """Return the cell's number: NaN if it is empty, VOID if it tells of a failure, and None if it is unreadable."""
        if comma_is_doubtful and "," in str(cell):
            return None
        if found := quantity(cell, self._decimal or "."):
            return found.converted(field.cell_unit)
        word = plain_word(str(cell))
        if is_gap(cell) and not (field.is_state and word == "error"):
            return VOID if is_failure(cell) else np.nan
        if field.is_state:
            return state_code(word, self._state_codes.setdefault(field.channel.key, {}))
        return SWITCH_WORDS.get(word)

    def _times(self, table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the rows' times, their offsets from UTC, and their lengths."""
        time, unknown = self._schema.time, np.full(len(table), np.nan)
        if not time:
            return unknown, unknown, unknown
        seconds, utc_offsets = read_times(table, time, self._decimal, self._latest_date)
        if len(time.fields) > 1:
            dates = texts_of(table.column(time.fields[0])[~np.isnan(seconds)]).tolist()
            self._latest_date = next(filter(None, reversed(dates)), self._latest_date)
        return seconds, utc_offsets, read_lengths(table, time, seconds, self._decimal) if time.has_ends else unknown

    def _summary_rows(self, table: Table, times: np.ndarray, values: np.ndarray, has_reading: np.ndarray) -> np.ndarray:
        is_summary, time = np.zeros(len(table), bool), self._schema.time
        if time and time.is_dated and self._schema.syntax.has_header and not self._schema.long:
            is_dated, is_labelled = ~np.isnan(times) | ~has_reading, np.zeros(len(table), bool)
            if not is_dated.all():
                labels = texts_of(table.column(time.fields[0])[~is_dated]).tolist()
                is_labelled[~is_dated] = [text[:1].isalpha() and not is_gap(text) for text in labels]
            is_summary = self._summaries.among(values, is_dated, is_labelled)
            self._tally.refused.add(SUMS_UP, int(is_summary.sum()))
        return is_summary

    def _note_unreadable_times(self, table: Table, rows: np.ndarray) -> None:
        if (time := self._schema.time) and rows.any():
            self._tally.unreadable.add(time.fields[0], int(rows.sum()), table.column(time.fields[0])[rows][0])


def _unit_factors(units: np.ndarray, field: ChannelField) -> np.ndarray:
    """Return the factor that brings each row to the field's unit, as where an analyser changes from W to kW."""
    texts = texts_of(units).tolist()
    factors = {text: Quantity(1.0, text).converted(field.cell_unit) or 1.0 for text in set(texts)}
    return np.array([factors[text] for text in texts])
