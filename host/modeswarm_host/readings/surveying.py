"""Reads a file without keeping it, for the form that adds it."""

import logging
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.parsing.schema import Schema
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.energy import power_or_guess
from modeswarm_edge.protocol.readings import Readings
from modeswarm_edge.protocol.roles import Told, role_of
from modeswarm_edge.protocol.units import shown_unit
from modeswarm_edge.rows.balance import Balance, by_cause
from modeswarm_edge.rows.block import Block
from modeswarm_edge.rows.stopwatch import SILENT
from modeswarm_edge.sources.documents import Workbook
from modeswarm_edge.sources.probing import describe, read_until, report_of
from modeswarm_edge.sources.source import Source
from modeswarm_host.replay.archived import ArchivedFile
from modeswarm_host.replay.archiving import Destination, archive_file
from modeswarm_host.replay.joining import joined_stream
from modeswarm_host.scratch import scratch_folder

_PLOTTED_ROWS = 400
_PLOTTED_CHANNELS = 4


class Survey(NamedTuple):
    schema: Schema
    channels: tuple[Channel, ...]
    report: dict[str, Any]  # as `probe --json` prints it
    text: str  # as `probe` does
    balance: list[str]
    is_dated: bool
    plot: dict[str, list[float]]
    devices: list[str]


def survey(file: Path, settings: config.Source, told: Told) -> Survey:
    source, plotted = Source(str(file), settings, told=told), []
    for block in map(Block.only_usable, read_until(source, None, threading.Event())):
        if len(block.rows) and block.device == next(iter(source.tracks)):
            plotted.append(_thinned(block.rows[:, :_PLOTTED_CHANNELS]))
    assert source.schema
    report, columns = report_of(source), _thinned(np.vstack(plotted)).T if plotted else np.empty((0, 0))
    found = Survey(
        source.schema,
        source.channels,
        report,
        text=describe(report, source).partition("\n\nTo pin")[0],
        balance=source.balance.sentences,
        is_dated=source.clock.is_unix,
        plot={str(name): each[~np.isnan(each)].tolist() for name, each in zip(source.channels, columns, strict=False)},
        devices=[name for name in source.tracks if name],
    )
    has_more_sheets = isinstance(source.transport, Workbook) and source.transport.remarks
    return _with_all_sheets(found, file, settings, told) if has_more_sheets else found


def _with_all_sheets(of_largest: Survey, file: Path, settings: config.Source, told: Told) -> Survey:
    """Add what the other sheets of a workbook bring, if any of them will be read. The plot stays the largest's."""
    with scratch_folder() as folder:
        sheets, _ = archive_file(file, settings, (), {}, Destination(folder, compresses=False), told)
        if len(sheets) < 2:
            return of_largest
        devices = [key for sheet in sheets for key in sheet.streams if key]
        channels, hour_sums, books = of_largest.channels, None, Balance.added(sheet.balance for sheet in sheets)
        if not devices:
            channels, hour_sums, books = _joined_figures(sheets, books)
    power = power_or_guess(channels, "", told.roles)
    weights = np.zeros(len(channels)) if power.weights is None else power.weights
    roles = (role_of(each, bool(weight), False, told.roles) for each, weight in zip(channels, weights, strict=True))
    streams = [stream for sheet in sheets for stream in sheet.streams.values()]
    warnings = ((sheet, each.text) for sheet in sheets for each in sheet.announcements if each.level > logging.INFO)
    notices = [text.removeprefix(str(sheet.path)).lstrip(": ") for sheet, text in warnings]
    balance = books.sentences
    report = of_largest.report | {
        "channels": [
            {"name": each.name, "unit": shown_unit(each), "role": role}
            for each, role in zip(channels, roles, strict=True)
        ],
        "energy": power.account if hour_sums is None else power.told(hour_sums, cure="").strip(),
        "notices": notices,
        "rows": sum(stream.usable_rows for stream in streams),
        "start": min(stream.start for stream in streams),
        "end": max(stream.end for stream in streams),
    }
    text = "\n".join([*balance, *notices])
    return of_largest._replace(channels=channels, report=report, text=text, balance=balance, devices=devices)


def _joined_figures(sheets: list[ArchivedFile], of_rows: Balance) -> tuple[tuple[Channel, ...], np.ndarray, Balance]:
    """Return the channels of the joined sheets, each one's readings times hours, and the books with their time."""
    own = [each for each in joined_stream("", [(sheet, "") for sheet in sheets]) if not each.is_repeat]
    times, rows, elapsed, *_ = Block.joined([each.block.only_usable() for each in own])
    seconds = np.r_[elapsed[1:], own[-1].last_seconds]
    span, known = float(np.max(times + seconds) - times.min()), float(seconds.sum())
    unknown, twice = by_cause([{SILENT: round(span - known, 2)}]), max(0.0, round(known - span, 2))
    books = replace(of_rows, span_seconds=span, known_seconds=known, unknown_seconds=unknown, repeated_seconds=twice)
    return own[0].origin.channels, seconds @ np.nan_to_num(rows) / 3600, books


def _thinned(rows: np.ndarray) -> np.ndarray:
    return Readings((), np.arange(len(rows), dtype=float), rows).at_most(_PLOTTED_ROWS).values
