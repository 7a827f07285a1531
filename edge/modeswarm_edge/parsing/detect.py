"""Works out a source's schema from a sample of it. Whatever the settings pin is taken as given."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.parsing import names, quality, series, units
from modeswarm_edge.parsing.choose_channels import Chooser, Situation, Spelling, learned_fields
from modeswarm_edge.parsing.column import Column
from modeswarm_edge.parsing.decimal_mark import decimal_of, doubts_of_point
from modeswarm_edge.parsing.ends import ends_with_day, find_end
from modeswarm_edge.parsing.find_time import find_time
from modeswarm_edge.parsing.moments import DAY
from modeswarm_edge.parsing.order import Order, find_order, is_coarse, rows_a_day, steps_in_time, usual_interval
from modeswarm_edge.parsing.plain_sample import plain_sample
from modeswarm_edge.parsing.readings import rows_where
from modeswarm_edge.parsing.schema import ChannelField, LongTable, Schema, Syntax
from modeswarm_edge.parsing.syntax import NoReadings, find_syntax, parser_for
from modeswarm_edge.parsing.table import Lines, Table, concatenate, rows_by_text, texts_of
from modeswarm_edge.parsing.time_faults import checked_dates
from modeswarm_edge.parsing.watts import fields_in_watts
from modeswarm_edge.protocol.units import kilowatts_in

_LEAST_WHOLE = 0.2  # of the rows must have every channel, since only those are learned


_SHARED_DAYS = (
    "its rows have only dates, so those of one date share that day evenly; "
    "if a column has the time of day, name both with --time"
)


def detect_lines(sample: Sequence[Lines], settings: config.Source, situation: Situation) -> Schema:
    if not situation.is_live and (plain := plain_sample(sample, settings)):
        return detect_table(*plain, settings, situation)
    syntax = find_syntax(sample, settings)
    schema = _detect_in(syntax, sample, settings, situation)
    lacks_names = syntax.columns and not syntax.has_header and not settings.rename
    if lacks_names and len(schema.channels) == len(situation.known):
        # A port that was opened in mid-stream has missed the header.
        learned = dict(zip((each.field for each in schema.channels), situation.known, strict=True))
        columns = tuple(learned[name].name if name in learned else name for name in syntax.columns)
        if len(set(columns)) == len(columns) and not settings.channels:
            return _detect_in(replace(syntax, columns=columns), sample, settings, situation)
    return schema


def _detect_in(syntax: Syntax, sample: Sequence[Lines], settings: config.Source, situation: Situation) -> Schema:
    parser = parser_for(syntax, wanted=syntax.columns or None)
    tables = [parser.parse(lines) for lines in sample]
    return detect_table(concatenate([table.without_refused() for table in tables]), syntax, settings, situation)


def detect_table(
    table: Table, syntax: Syntax, settings: config.Source, situation: Situation, direction: str | None = None
) -> Schema:
    fields_may_come = situation.is_partial or (situation.is_live and not syntax.columns)
    spelling = Spelling(list(table.columns), others_may_come=fields_may_come and bool(situation.known))
    where = {spelling.of(name): str(value).casefold() for name, value in settings.where.items()}
    table = table.take(rows_where(table, where)) if where else table
    if not len(table):
        conditions = " and ".join(f"{name}={value}" for name, value in settings.where.items())
        raise NoReadings(f"no line has {conditions}; check --where" if where else "no line holds a reading")
    device_by = spelling.of(settings.device_by) if settings.device_by else None
    if device_by:  # one device after the other, so that counters and totals show as such
        table = table.take(np.concatenate(list(rows_by_text(table.column(device_by)).values())))
    decimal = settings.decimal or decimal_of(table, syntax)
    columns = _columns_of(table, decimal, settings)

    # What a checkpoint has as channels stays so, whatever today's rules would make of it.
    learned = [spelling.of(name) for name in learned_fields(situation.known, settings) if name in spelling]
    resumes = len(learned) == len(situation.known) > 0
    picked = [spelling.of(name) for name in settings.channels if name in spelling]
    free = {name: column for name, column in columns.items() if name not in learned and name.casefold() != "label"}

    pinned_time = None if settings.time_fields is None else [spelling.of(name) for name in settings.time_fields]
    time, doubts = find_time(free if pinned_time is None else columns, pinned_time, settings)
    doubts += doubts_of_point(table, syntax) if decimal == "." and not settings.decimal else ()
    times = None
    if time:
        time, times, faults = checked_dates(table, time, decimal, settings.date_order, situation.is_live)
        unpicked = [column for name, column in free.items() if name not in picked]
        time = replace(time, end_fields=find_end(table, time, times, unpicked, decimal, settings))
        time = replace(time, ends_with_day=ends_with_day(table, time, times, decimal))
        doubts += faults
    if settings.quality is None:
        qualities = tuple(name for name, column in free.items() if name not in picked and quality.is_quality(column))
    else:
        qualities = tuple(spelling.of(name) for name in settings.quality)
    reasons = dict.fromkeys(time.fields if time else (), "is the time") | dict.fromkeys(qualities, "is the quality")
    reasons = dict.fromkeys(time.end_fields if time else (), "is the end of each row") | reasons
    reasons |= {device_by: "names the device"} if device_by else {}
    reasons |= {direction: "tells import from export"} if direction else {}
    free = {name: column for name, column in free.items() if name not in reasons}

    long = _pinned_long_table(settings, spelling) or (None if picked else series.find_long_table(table, free, times))
    sender: dict[str, str] = {}
    if not device_by:
        try:
            sender = _find_sender(table, free, times, long, settings, picked)
        except series.MixedDevices as error:
            if field := series.find_direction(free):
                return _without_export(table, field, syntax, settings, situation)
            if not resumes:
                raise
            doubts += (str(error),)

    keys = [name for name in (device_by, long and long.tag) if name]
    steps = steps_in_time(table, times, keys)
    order = Order() if situation.is_live else find_order(steps, times, time, long)
    interval = usual_interval(steps)
    compared_fields = [long.tag, long.value] if long else [name for name, each in free.items() if not each.counts_rows]
    if time and times is not None and is_coarse(table, times, steps, compared_fields):
        time = replace(time, is_coarse=True)
        if not (situation.is_live or long) and (rows_each_day := rows_a_day(times, steps)):
            time, order = replace(time, shares_days=True), order._replace(needs_sorting=True)
            interval, doubts = DAY / rows_each_day, (*doubts, _SHARED_DAYS)
    if times is not None and (order.newest_first or order.needs_sorting):  # so that counters and totals rise
        devices = np.unique(texts_of(table.column(device_by or "")), return_inverse=True)[1]
        rows = np.lexsort((times, devices))
        table, times = table.take(rows), times[rows]
        columns = _columns_of(table, decimal, settings)
    field_units, unit_fields = units.units_of_columns(syntax, columns)
    if long:
        reasons = dict.fromkeys(columns, "describes the readings of a long table") | reasons
        del reasons[long.tag], reasons[long.value]
        tagged = {tag: rows for tag, rows in rows_by_text(table.column(long.tag)).items() if tag}
        unit_field = next(
            (name for name, column in columns.items() if name != long.tag and units.has_units(column)), ""
        )
        found = {tag: units.unit_in(table.column(unit_field)[rows]) for tag, rows in tagged.items()}
        field_units = {tag: unit for tag, (unit, _) in found.items()}
        unit_fields = {tag: unit_field for tag, (_, changes) in found.items() if changes}
        cells = table.column(long.value)
        columns = {
            tag: Column(tag, -1, cells[rows], table.lines[rows], decimal, settings.missing)
            for tag, rows in tagged.items()
        }
        reasons = {name: why for name, why in reasons.items() if name not in columns}
        reasons |= {tag: "marks an event of the logger" for tag in columns if tag[0] == tag[-1] == "$"}
        spelling = Spelling([*columns, *reasons], others_may_come=situation.is_live and bool(situation.known))
        fields_may_come = situation.is_live
    elif device_by and not situation.is_live:
        reasons = _lacking_fields(table, device_by, {n: c for n, c in columns.items() if n not in reasons}) | reasons
    if syntax.format == "name:value" and len(table) >= 5:  # boot text has pairs too, but not again and again
        reasons |= {name: "is seldom sent" for name, column in columns.items() if len(column.cells) == 1}
    told = {name.casefold() for name in (*settings.units, *situation.told.units)}
    for name in fields_in_watts(columns, field_units | dict(situation.units), situation.known):
        if name.casefold() not in told:
            field_units[name] = "W"
            doubts += (f"{name} is taken to be in W, as it fits the voltage times the current; --unit overrules that",)
    if time and time.has_ends and interval and np.mean(np.abs(steps) == interval) < 0.9:
        interval = 3600.0  # rows of unlike lengths are compared by what they use in an hour
    situation = situation._replace(
        units=field_units | dict(situation.units),
        times=times if time and time.is_dated and not long else None,
        is_timed=bool(time or settings.rate or situation.is_live),
        interval=1 / settings.rate if settings.rate and not time else interval,
    )
    chooser = Chooser(columns, spelling, settings, situation)
    doubts += tuple(f"{old} is named {new}, as in the group's earlier files" for old, new in chooser.inherited.items())
    doubts += tuple(f"it has no {old} to rename" for old in chooser.unused_names if not situation.is_live)
    channels, ignored, compared = chooser.choose(reasons, fields_may_come)
    if not (situation.is_live or device_by) and (rare := _rare_fields(channels, table, long, columns)):
        channels, ignored, compared = chooser.choose(rare | reasons, fields_may_come)
    channels = tuple(
        replace(each, unit_field=unit_fields[each.field], cell_unit=field_units[each.field])
        if each.field in unit_fields
        else each
        for each in channels
    )
    return Schema(
        syntax=syntax,
        decimal=decimal,
        channels=channels,
        ignored=ignored,
        time=time,
        long=long,
        quality=qualities,
        where=where,
        direction=direction,
        device_by=device_by,
        sender=sender,
        newest_first=order.newest_first,
        needs_sorting=order.needs_sorting,
        is_shuffled=order.is_shuffled,
        compared=compared,
        doubts=doubts,
    )


def _without_export(table: Table, field: str, syntax: Syntax, settings: config.Source, situation: Situation) -> Schema:
    """Detect the schema of a meter whose rows are labelled as import or export, and perhaps by their tariff."""
    is_export = series.is_export_row(table.column(field))
    schema = detect_table(table.take(~is_export), syntax, settings, situation, direction=field)
    labels = " or ".join(map(repr, list(rows_by_text(table.column(field)[is_export]))[:5]))
    doubt = f"the rows whose {field} is {labels} are export, and are left out; --where picks other rows"
    return replace(schema, doubts=(*schema.doubts, doubt))


def _columns_of(table: Table, decimal: str | None, settings: config.Source) -> dict[str, Column]:
    return {
        name: Column(name, place, cells, table.lines, decimal, settings.missing)
        for place, (name, cells) in enumerate(table.columns.items())
    }


def _pinned_long_table(settings: config.Source, spelling: Spelling) -> LongTable | None:
    return LongTable(spelling.of(settings.tag), spelling.of(settings.value or "value")) if settings.tag else None


def _find_sender(
    table: Table,
    columns: dict[str, Column],
    times: np.ndarray | None,
    long: LongTable | None,
    settings: config.Source,
    picked: list[str],
) -> dict[str, str]:
    """Return the fields that name the one device. Leave out those that the user has picked, dropped or filtered by."""
    settled = {name.casefold() for name in (*picked, *settings.drop, *settings.where)}
    columns = {name: column for name, column in columns.items() if name.casefold() not in settled}
    if not long:
        return series.find_sender(table, columns, times)
    # Within one tag, the columns that only describe the tag are constant.
    rows = max(rows_by_text(table.column(long.tag)).values(), key=len)
    table = table.take(rows)
    describing = [name for name in columns if name not in (long.tag, long.value) and not names.is_unit(name)]
    within = {name: Column(name, -1, table.column(name), table.lines, None, []) for name in describing}
    sender = series.find_sender(table, within, None if times is None else times[rows])
    return {name: value for name, value in sender.items() if columns[name].distinct == 1}


def _rare_fields(
    channels: Sequence[ChannelField], table: Table, long: LongTable | None, columns: dict[str, Column]
) -> dict[str, str]:
    """Return the fields that are missing so often that too few rows would be whole. The power is never among them."""
    covered = {}
    for each in (each for each in channels if each.field in columns and not each.added):
        present = texts_of(table.column(long.tag)) == each.field if long else columns[each.field].present
        is_steady = not long and (present[1:] & present[:-1]).sum() > 0.9 * present.sum()
        covered[each] = present if is_steady else table.lines >= table.lines[present].min(initial=2**62)
    is_whole, rare = np.ones(len(table), bool), {}
    in_order = sorted(covered, key=lambda each: (not kilowatts_in(each.channel), -covered[each].sum()))
    for place, each in enumerate(in_order):
        if place and (is_whole & covered[each]).sum() < _LEAST_WHOLE * covered[in_order[0]].sum():
            rare[each.field] = f"has a value in only {covered[each].mean():.0%} of the rows; --channel keeps it"
        else:
            is_whole &= covered[each]
    return rare


def _lacking_fields(table: Table, device_by: str, columns: dict[str, Column]) -> dict[str, str]:
    """Return the fields that some device never has, which as channels would cost it all its rows.

    One field at least is kept.
    """
    lacking: dict[str, str] = {}
    for device, rows in rows_by_text(table.column(device_by)).items():
        empty = [name for name, column in columns.items() if column.present.any() and not column.present[rows].any()]
        if device and len(rows) >= 10:
            lacking |= dict.fromkeys(empty, f"has no value for {device}; to keep it, pick devices with --where")
    return lacking if any(c.is_numeric for name, c in columns.items() if name not in lacking) else {}
