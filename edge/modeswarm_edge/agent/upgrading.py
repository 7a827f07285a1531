"""Takes over a state folder of 0.3.0 or earlier: the host's four messages become a plan, and the backlog and the trace
go into the archive. An old file is deleted only once what replaces it is on the disk.
"""

import shutil
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from modeswarm_edge.agent.recorder import Recorder
from modeswarm_edge.agent.state_folder import StateFolder
from modeswarm_edge.archive.archive import Archive
from modeswarm_edge.archive.chunks import Chunk, Head, Timing
from modeswarm_edge.archive.store import Store
from modeswarm_edge.errors import Refusal
from modeswarm_edge.features.windows import Samples
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.baseline import Baseline, decode_baseline
from modeswarm_edge.protocol.envelope import Corrupt, Format, checksum
from modeswarm_edge.protocol.fields import FieldReader, require
from modeswarm_edge.protocol.model import decode_model
from modeswarm_edge.protocol.plan import Owner, Plan, Rules, encode_plan, with_rules
from modeswarm_edge.protocol.readings import decode_readings

T = TypeVar("T")

_MESSAGES = "owner", "rules", "model", "baseline"
_TRACE_LEVELS = "all", "minutes", "hours"
_LENGTH = struct.Struct("<I")


def upgrade(folder: StateFolder, store: Store, device: str) -> None:
    if not folder.load_message(topics.PLAN) and (plan := plan_of_messages(folder, device)):
        folder.save_message(topics.PLAN, encode_plan(plan))
    if folder.load_message(topics.PLAN):
        for name in _MESSAGES:
            (folder.path / name).unlink(missing_ok=True)
    trace, backlog, archive = folder.path / "trace", folder.path / "backlog", store.archive_in(folder.path)
    if trace.exists() and _take(store, archive, _trace(trace)):
        shutil.rmtree(trace)
    if backlog.exists() and _take(store, archive, _records(backlog, BACKLOG.decode)):
        backlog.unlink()


def plan_of_messages(folder: StateFolder, device: str) -> Plan | None:
    owner, rules, model_message, baseline = (folder.load_message(name) or b"" for name in _MESSAGES)
    try:
        model = decode_model(model_message)
    except Refusal:
        return None
    with suppress(Refusal, Corrupt):
        told, model_checksum = RULES.decode(rules)
        model = with_rules(model, told) if model_checksum == checksum(model_message) else model
    plan = Plan(model, Baseline(model.channels), edit=model.fingerprint, judging=model.fingerprint)
    with suppress(Refusal):
        if (norms := decode_baseline(baseline)).channels == model.channels:
            plan = replace(plan, baseline=norms)
    with suppress(msgspec.MsgspecError):
        plan = replace(plan, owner=msgspec.json.decode(owner, type=Owner))
    own_norms = folder.load_message(topics.OWN_NORMS)
    return replace(plan, own_norms={device: checksum(own_norms)}) if own_norms else plan


def _take(store: Store, archive: Archive, chunks: Iterator[Chunk]) -> bool:
    recorders: dict[str, Recorder] = {}  # by run
    for head, samples in chunks:
        recorder = recorders.setdefault(head.source, Recorder(archive, head.source))
        last_seconds = float(np.median(samples.elapsed[-9:])) if head.timing == Timing.OWN_DATES else 0.0
        recorder.add(samples, Head(head.channels, timing=head.timing, offset=head.offset, last_seconds=last_seconds))
        store.note_growth(archive)
    return store.write(archive)


def _records(path: Path, decode: Callable[[bytes], T]) -> Iterator[T]:
    """Yield what a file of lengths and envelopes holds, up to the first that is damaged."""
    with suppress(OSError, Refusal, struct.error), path.open("rb") as file:
        while True:
            yield decode(file.read(_LENGTH.unpack(file.read(_LENGTH.size))[0]))


def _trace(folder: Path) -> Iterator[Chunk]:
    """Yield each time from the finest level that still has it."""
    levels, since = [], np.inf
    for level in _TRACE_LEVELS:
        parts = [each for name in (f"{level}.old", level) for each in _records(folder / name, decode_readings)]
        levels.append([part.between(-np.inf, since - 1e-6) for part in parts])
        since = min([since, *(part.times.min() for part in parts)])
    for part in (part for level in reversed(levels) for part in level if len(part.times)):
        samples = Samples(part.values, part.times, np.zeros(len(part.times)))
        yield Chunk(Head(tuple(part.channels), "trace", Timing.TRACE), samples)


def _decode_backlog(body: bytes) -> Chunk:
    fields = FieldReader(body)
    timing, offset, width, count = fields.numbers("<BdHI")
    require(timing <= Timing.NONE, "its timing is unknown")
    run, channels = fields.text(), fields.channels(width)
    samples = Samples(fields.array("<f8", count, width), fields.array("<f8", count), fields.array("<f8", count))
    fields.finish()
    own_timing = Timing.UNCHECKED if timing == Timing.ARRIVAL else Timing(timing)
    return Chunk(Head(channels, run, own_timing, offset if timing else 0.0), samples)


def _decode_rules(body: bytes) -> tuple[Rules, int]:
    """Return them with the checksum of their model."""
    try:
        return msgspec.json.decode(body, type=Rules), msgspec.json.decode(body)["model_checksum"]
    except (msgspec.MsgspecError, UnicodeError, KeyError) as error:
        raise Corrupt(error) from error


BACKLOG = Format("backlog", b"MSBK", decoders={1: _decode_backlog}, largest=1 << 28)
RULES = Format("list of rules", b"MSRU", decoders={1: _decode_rules})
