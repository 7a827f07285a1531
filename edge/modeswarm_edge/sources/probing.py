"""Reads a source without learning from it, and says what it found."""

import dataclasses
import json
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
from msgspec.structs import replace

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.roles import role_of
from modeswarm_edge.protocol.units import shown_unit
from modeswarm_edge.rows.block import Block, Clock
from modeswarm_edge.rows.stopwatch import MOST_STRETCHES
from modeswarm_edge.rows.track import Track
from modeswarm_edge.rows.zones import as_text, find_zone
from modeswarm_edge.sources.clock import steady_time
from modeswarm_edge.sources.notices import describe_clock, notices
from modeswarm_edge.sources.source import MOST_DEVICES, Source
from modeswarm_edge.sources.track_notices import power_of
from modeswarm_edge.sources.transport import Variable
from modeswarm_edge.sources.wording import counted, duration, printable

_LISTENING_SECONDS = 5.0
_LONGEST_GAPS = 5  # that are shown


def show(address: str, settings: config.Source, seconds: float | None, as_json: bool, stop: threading.Event) -> str:
    """Return what `probe` prints."""
    source = Source(address, settings)
    if (variables := source.transport.variables_to_choose()) is not None:
        return json.dumps({"nodes": [v._asdict() for v in variables]}) if as_json else describe_variables(variables)
    guess_devices(source, seconds or _LISTENING_SECONDS, stop)
    if source.transport.is_parted:
        parts = probe_parts(source, seconds or _LISTENING_SECONDS, stop)
        if as_json:
            return json.dumps({"devices": [{"id": name} | report for name, (_, report) in parts.items()]})
        return "\n\n".join(f"{printable(name)}: {describe(report, part)}" for name, (part, report) in parts.items())
    ends_by_itself = not source.transport.is_live or address == "-"
    report = probe(source, seconds or (None if ends_by_itself else _LISTENING_SECONDS), stop)
    return json.dumps(report) if as_json else describe(report, source)


def guess_devices(source: Source, seconds: float | None, stop: threading.Event) -> None:
    """Let the first messages tell whether the source has several devices, where its settings leave that open."""
    transport, began = source.transport, steady_time()
    if transport.is_undecided:
        guess = transport.guess_devices(lambda: not (stop.is_set() or (seconds and steady_time() - began > seconds)))
        if not guess:
            cure = transport.problem_of("") or "check the topic, or wait longer with --seconds"
            raise Refusal(f"{source.address} gave no readings: {cure}")
        transport.decide_devices(guess)


def read_until(source: Source, seconds: float | None, stop: threading.Event) -> Iterator[Block]:
    began = time.monotonic()
    for block in source:
        yield block
        if stop.is_set() or (seconds and time.monotonic() - began > seconds):
            source.end()
    if not source.schema:
        first = "".join(f"; the first was {line!r}" for line in source.tally.refused.examples.values())
        cause = f"{source.address} gave no readings, and {source.refused_lines} other lines{first}"
        cure = source.transport.problem_of("") or "Check the address and --baud, or wait longer with --seconds"
        raise Refusal(f"{cause}. {cure}")


def probe(source: Source, seconds: float | None, stop: threading.Event) -> dict[str, Any]:
    """Return the object that `--json` prints."""
    for _ in read_until(source, seconds, stop):
        pass
    return report_of(source)


def probe_parts(whole: Source, seconds: float, stop: threading.Event) -> dict[str, tuple[Source, dict[str, Any]]]:
    """Return the source and the report of each device of a parted transport that gave readings."""
    transport, settings = whole.transport, replace(whole.settings, device_by=None)
    parts: dict[str, Source] = {}
    began = steady_time()
    with closing(transport.batches()) as batches:
        for batch in takewhile(lambda _: steady_time() - began < seconds and not stop.is_set(), batches):
            if batch.device and batch.device not in parts and len(parts) < MOST_DEVICES:
                parts[batch.device] = Source(whole.address, settings, transport=transport, part=batch.device)
            if batch.device in parts:
                list(parts[batch.device].take(batch, steady_time()))
    for source in parts.values():
        source.end()
        list(source.finish(steady_time()))
    if reports := {name: (source, report_of(source)) for name, source in sorted(parts.items()) if source.schema}:
        return reports
    problem = transport.problem_of(next(iter(transport.known_parts), ""))
    raise Refusal(f"{whole.address} gave no readings: {problem or 'check the address, or wait longer with --seconds'}")


def describe_variables(variables: list[Variable]) -> str:
    """Return the variables as lines of the config."""
    quoted = partial(json.dumps, ensure_ascii=False)
    lines = (f"{quoted(each.path)} = {quoted(each.node)}  # {each.value!r:.60}" for each in variables)
    return "\n".join(["# Put the variables that you want into the config:", "[source.opcua.nodes]", *lines])


def report_of(source: Source) -> dict[str, Any]:
    schema, tally = source.schema, source.tally
    assert schema
    hour_sums = sum((track.figures.hour_sums for track in source.tracks.values()), np.zeros(len(schema.channels)))
    report = {
        "format": schema.syntax.format,
        "clock": source.clock,
        **_figures(source, list(source.tracks.values())),
        "rejected": source.refused_lines,
        "ignored": [{"name": name, "why": why} for name, why in schema.ignored.items()],
        "rejections": [
            {"why": why, "lines": count, "example": tally.refused.examples.get(why)}
            for why, count in tally.refused.counts.items()
        ],
        "unreadable": [
            {"name": name, "cells": count, "example": tally.unreadable.examples.get(name)}
            for name, count in tally.unreadable.counts.items()
        ],
        "energy": power_of(source).told(hour_sums, cure="--role NAME=load says which."),
        "balance": dataclasses.asdict(source.balance),
        "notices": [notice.text for notice in notices(source)],
        "schema": schema.settings(),
    }
    if schema.device_by:
        report["devices"] = [{"id": name, **_figures(source, [track])} for name, track in source.tracks.items()]
    return report


def _channels(source: Source, tracks: list[Track]) -> Iterator[dict[str, Any]]:
    """Describe each channel.

    `mean` is that of the values as sent, and `used_mean` leaves out the codes for no value.
    """
    assert source.schema
    weights, fields = power_of(source).weights, source.schema.fields
    for place, each in enumerate(source.schema.channels):
        total, count = (sum(getattr(own.figures, name)[place] for own in tracks) for name in ("sums", "counts"))
        found = (pair for own in tracks for pair in own.code_filter.codes.items())
        codes = [(code, n) for (field, code), n in found if fields[field] is each and not each.is_meter]
        sent = total + sum(code * n for code, n in codes), count + sum(n for _, n in codes)
        gives_energy, told = weights is not None and weights[place] != 0, source.told.roles | source.settings.roles
        yield {
            "name": each.channel.name,
            "unit": each.channel.unit,
            "role": role_of(each.channel, bool(gives_energy), each.is_state, told),
            "mean": float(sent[0] / max(1, sent[1])),
            "used_mean": float(total / max(1, count)),
        }


def _figures(source: Source, tracks: list[Track]) -> dict[str, Any]:
    watches = [track.stopwatch for track in tracks if np.isfinite(track.stopwatch.start)]
    return {
        "rows": sum(track.usable_rows for track in tracks),
        "channels": list(_channels(source, tracks)),
        "start": min((float(watch.start) for watch in watches), default=None),
        "end": max((float(watch.end) for watch in watches), default=None),
        "interval": float(np.median([watch.pace.usual_interval for watch in watches])) if watches else None,
        "reports_on_change": any(watch.pace.reports_on_change for watch in watches),
        "gaps": sum(watch.gaps for watch in watches),
        "gap_seconds": float(sum(sum(watch.unknown_seconds.values()) for watch in watches)),
        "known_seconds": float(sum(watch.seconds for watch in watches)),
        "unknown": [each._asdict() for watch in watches for each in watch.unknown][:MOST_STRETCHES],
    }


def describe(report: dict[str, Any], source: Source) -> str:
    assert source.schema
    width = max(len(channel["name"]) for channel in report["channels"])
    channels = [
        f"{printable(each['name']):<{width}}  {each['role']:<7}  mean {each['used_mean']:.6g} {shown_unit(channel)}"
        for each, channel in zip(report["channels"], source.read_channels, strict=True)
    ]
    refusals = [
        f"{each['lines']} × {each['why']}{source.tally.refused.such_as(each['why'])}" for each in report["rejections"]
    ]
    sections = {
        "Channels": channels,
        "Time": list(_describe_time(report, source)),
        "Energy": [report["energy"]],
        "Balance": list(map(printable, source.balance.sentences)),
        "Devices": [f"{printable(d['id'])}  {counted(d['rows'], 'row')}" for d in report.get("devices", [])],
        "Not channels": [f"{printable(field['name'])} {field['why']}" for field in report["ignored"]],
        "Refused lines": refusals,
        "Notices": report["notices"],
        "To pin this reading, put under [source] in the config": source.schema.as_toml(),
    }
    lines = [f"{report['rows']} usable rows ({report['format']}), {report['rejected']} refused"]
    for title, items in sections.items():
        if items:
            lines += ["", f"{title}:", *(f"  {item}".rstrip() for item in items)]
    return "\n".join(lines)


def _describe_time(report: dict[str, Any], source: Source) -> Iterator[str]:
    assert source.schema
    yield describe_clock(source.schema, source.clock)
    if report["start"] is None:
        return
    span = duration(abs(report["end"] - report["start"]))
    if Clock(report["clock"]).is_unix:
        zone = find_zone(source.schema.time.timezone if source.schema.time else source.settings.timezone)
        span = f"{as_text(report['start'], zone)} to {as_text(report['end'], zone)} ({span})"
    yield span
    yield f"usually {duration(report['interval'])} apart" + "; it reports on change" * report["reports_on_change"]
    yield f"{counted(report['gaps'], 'gap')}, {duration(report['gap_seconds'])} in all" if report["gaps"] else "no gaps"
    for each in sorted(report["unknown"], key=lambda each: each["start"] - each["end"])[:_LONGEST_GAPS]:
        start = as_text(each["start"], zone) if Clock(report["clock"]).is_unix else f"{each['start']:g} s"
        yield f"  {duration(each['end'] - each['start'])} from {start}: {printable(each['cause'])}"
