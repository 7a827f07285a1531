"""Reads a file without keeping it, for the form that adds it."""

import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.parsing.schema import Schema
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.readings import Readings
from modeswarm_edge.protocol.roles import Told
from modeswarm_edge.rows.block import Block
from modeswarm_edge.sources.probing import describe, read_until, report_of
from modeswarm_edge.sources.source import Source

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
    return Survey(
        source.schema,
        source.channels,
        report,
        text=describe(report, source).partition("\n\nTo pin")[0],
        balance=source.balance.sentences,
        is_dated=source.clock.is_unix,
        plot={str(name): each[~np.isnan(each)].tolist() for name, each in zip(source.channels, columns, strict=False)},
        devices=[name for name in source.tracks if name],
    )


def _thinned(rows: np.ndarray) -> np.ndarray:
    return Readings((), np.arange(len(rows), dtype=float), rows).at_most(_PLOTTED_ROWS).values
