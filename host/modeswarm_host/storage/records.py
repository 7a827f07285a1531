"""The JSON records in the database.

Their field names are part of the stored format. They are declared here, apart from the classes that the host runs on,
so those can change freely. A new field needs a default; any other change needs a step in `migrations`.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from modeswarm_edge.protocol.baseline import Norm, Rhythm
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.conditions import parse_condition
from modeswarm_edge.protocol.journal import Alarm
from modeswarm_edge.protocol.model import Pieces
from modeswarm_edge.protocol.rules import ModeRule
from modeswarm_edge.protocol.snapshot import Stamp
from modeswarm_edge.protocol.status import Status, Verdict
from modeswarm_host.counting.settings import CountSettings, Example, Knowledge, Rule, Step, TaughtRule
from modeswarm_host.fleet.devices import UPLOADED, Counters, DeviceRecord, Setback
from modeswarm_host.fleet.labelling import Labelling
from modeswarm_host.fleet.modes import Mode, ModeRegistry, Provenance
from modeswarm_host.fleet.recordings import Part, Reading
from modeswarm_host.fleet.shapes import Outline, Shape
from modeswarm_host.storage.upgrading import upgrade_registry

_Channels = list[tuple[str, str]]


class _Outline(Struct):
    centres: list[list[float]]
    spreads: list[list[float]]
    shares: list[float]


class _Shape(Struct):
    centre: list[float]
    spread: list[float]
    share: float
    outline: _Outline


class _Norm(Struct):
    samples: float
    centre: list[float]
    scale: list[float]
    band: list[float]
    relation_band: list[float]
    tracking: list[float]
    wanders: list[bool]
    correlation: list[list[float]] | None


class _Mode(Struct):
    id: int
    colour: int
    channels: _Channels
    shape: _Shape
    live: bool
    name: str
    baseline: _Outline | None
    norms: list[_Norm] = []
    rhythm: tuple[float, float] | None = None
    taught: _Outline | None = None
    taught_rhythm: tuple[float, float] = (0.0, 0.0)
    named_at: _Outline | None = None
    rule_name: str | None = None  # None before version 4, in which no mode knew its rule
    inherits_acceptance: bool = False
    source: int | None = None


class _Labelling(Struct):
    channels: _Channels
    gains: list[float]
    centres: list[list[float]]
    spreads: list[list[float]]
    modes: list[int]
    rules: list[tuple[int, str]]
    heirs: dict[int, dict[int, int]]


class _Part(Struct):
    id: str
    name: str
    file: str
    timezone: str | None
    date_order: str | None
    window: int | None
    added_at: float
    rows: int
    start: float | None
    end: float | None
    options: dict[str, Any] = {}
    notices: list[str] = []
    unknown: list[tuple[float, float, str]] = []


class _Knowledge(Struct):
    ignored_channels: list[str] = []
    sizes_differ: bool = False
    rules: list[tuple[str, str]] = []
    merges: list[list[dict[str, float]]] = []
    splits: list[dict[str, float]] = []
    context_channels: list[str] = []
    sensitivity: float = 1.0
    energy: str = ""
    taught_rules: list[int] = []  # their places among the rules
    counted_channels: list[str] = []
    examples: list[tuple[str, str, float, float]] = []
    cycle_pause: float | None = None
    resting_mode: str = ""
    limits: list[str] = []
    services: list[tuple[str, float]] = []
    normal_periods: list[tuple[float, float]] = []
    exceptions: list[tuple[float, float]] = []
    timezone: str = ""
    price: float | None = None
    currency: str = ""


class _Settings(Struct):
    level: int
    modes: int | None
    min_share: float | None
    steps: list[tuple[list[dict[str, float]], list[str]]] = []


class _Registry(Struct):
    channels: _Channels
    wish: _Settings
    modes: dict[int, _Mode]
    next_id: int
    count: int
    knowledge: _Knowledge = msgspec.field(default_factory=_Knowledge)
    provenance: tuple[int, int, float, bool] = (0, 0, 0.0, False)
    labelling: _Labelling | None = None
    lessons: dict[int, list[Alarm]] = {}


class _Status(Struct):
    online: bool | None
    health: str
    detail: str
    notices: tuple[str, ...] = ()
    version: str = ""


class _Verdict(Struct):
    mode: int
    unfamiliar: bool


class _Device(Struct):
    status: _Status
    verdict: _Verdict | None
    mode: int | None
    seen_at: float | None
    stamps: list[tuple[int, int, int]]
    contested: int
    alarmed: bool = False
    keeps_journal: bool = False
    shelved_until: float = 0.0
    status_since: float | None = None
    setback: tuple[int, int, float] | None = None
    twin_until: float = 0.0
    has_feed: bool | None = None  # None before version 4, in which the status told an upload
    is_retired: bool = False
    counters: dict[int, tuple[float, int, float]] = {}
    counted: tuple[float, float] | None = None
    holes: tuple[tuple[float, float], ...] = ()


def encode_registry(registry: ModeRegistry) -> str:
    settings = registry.settings
    steps = [(list(step.places), list(step.rule_names)) for step in settings.told_steps]
    stored = _Registry(
        channels=[(channel.name, channel.unit) for channel in registry.channels],
        wish=_Settings(settings.level, settings.modes, settings.min_share, steps),
        modes={mode.id: _store_mode(mode) for mode in registry.modes.values()},
        next_id=registry.next_id,
        count=registry.best_count,
        knowledge=_store_knowledge(settings.knowledge),
        provenance=registry.provenance,
        labelling=_store_labelling(registry.labelling) if registry.labelling else None,
        lessons=registry.lessons,
    )
    return msgspec.json.encode(stored).decode()


def decode_registry(text: str) -> ModeRegistry:
    stored = msgspec.json.decode(text, type=_Registry)
    registry = ModeRegistry(
        channels=_load_channels(stored.channels),
        settings=CountSettings(
            level=stored.wish.level,
            modes=stored.wish.modes,
            min_share=stored.wish.min_share,
            knowledge=_load_knowledge(stored.knowledge),
            told_steps=tuple(Step(tuple(places), tuple(names)) for places, names in stored.wish.steps),
        ),
        modes={mode.id: _load_mode(mode) for mode in stored.modes.values()},
        next_id=stored.next_id,
        best_count=stored.count,
        provenance=Provenance(*stored.provenance),
        labelling=_load_labelling(stored.labelling) if stored.labelling else None,
        lessons=stored.lessons,
    )
    if any(mode.rule_name is None for mode in stored.modes.values()):
        upgrade_registry(registry)
    return registry


def encode_parts(parts: Sequence[Part]) -> str:
    stored = [
        _Part(
            p.id,
            p.name,
            p.file,
            p.reading.timezone,
            p.reading.date_order,
            p.reading.window,
            p.added_at,
            p.rows,
            p.start,
            p.end,
            p.reading.options,
            list(p.notices),
            list(p.unknown),
        )
        for p in parts
    ]
    return msgspec.json.encode(stored).decode()


def decode_parts(text: str) -> tuple[Part, ...]:
    return tuple(
        Part(
            p.id,
            p.name,
            p.file,
            Reading.of(p.timezone, p.date_order, p.window, p.options),
            p.added_at,
            p.rows,
            p.start,
            p.end,
            tuple(p.notices),
            tuple(p.unknown),
        )
        for p in msgspec.json.decode(text, type=list[_Part])
    )


def encode_device(record: DeviceRecord) -> str:
    status, verdict = record.status, record.verdict
    stored = _Device(
        status=_Status(
            online=status.online,
            health=status.health,
            detail=status.detail,
            notices=status.notices,
            version=status.version,
        ),
        verdict=_Verdict(mode=verdict.mode, unfamiliar=verdict.unfamiliar) if verdict else None,
        mode=record.mode,
        alarmed=record.is_alarmed,
        seen_at=record.seen_at,
        stamps=[(stamp.lineage, stamp.boot, stamp.sequence) for stamp in record.stamps],
        contested=record.rival_snapshots,
        keeps_journal=record.keeps_journal,
        shelved_until=record.shelved_until,
        status_since=record.status_since,
        setback=record.setback,
        twin_until=record.twin_until,
        has_feed=record.has_feed,
        is_retired=record.is_retired,
        counters=dict(record.counters),
        counted=record.counted,
        holes=record.holes,
    )
    return msgspec.json.encode(stored).decode()


def decode_device(text: str) -> DeviceRecord:
    stored = msgspec.json.decode(text, type=_Device)
    status, verdict = stored.status, stored.verdict
    has_feed = status.detail != UPLOADED.detail if stored.has_feed is None else stored.has_feed
    return DeviceRecord(
        status=Status(
            online=status.online,
            health=status.health,
            detail=status.detail,
            notices=status.notices,
            version=status.version,
        ),
        verdict=Verdict(mode=verdict.mode, unfamiliar=verdict.unfamiliar) if verdict else None,
        mode=stored.mode,
        is_alarmed=stored.alarmed,
        seen_at=stored.seen_at,
        stamps=[Stamp(lineage, boot, sequence) for lineage, boot, sequence in stored.stamps],
        rival_snapshots=stored.contested,
        has_feed=has_feed,
        keeps_journal=stored.keeps_journal and has_feed,
        shelved_until=stored.shelved_until,
        status_since=stored.status_since,
        setback=Setback(*stored.setback) if stored.setback else None,
        twin_until=stored.twin_until,
        is_retired=stored.is_retired,
        counters={mode: Counters(*each) for mode, each in stored.counters.items()},
        counted=stored.counted,
        holes=stored.holes,
    )


def _load_channels(stored: _Channels) -> tuple[Channel, ...]:
    return tuple(Channel(name, unit) for name, unit in stored)


def _store_knowledge(knowledge: Knowledge) -> _Knowledge:
    return _Knowledge(
        ignored_channels=list(knowledge.ignored_channels),
        sizes_differ=knowledge.sizes_differ,
        rules=[(rule.name, rule.when) for rule in knowledge.rules],
        merges=[list(places) for places in knowledge.merges],
        splits=list(knowledge.splits),
        context_channels=list(knowledge.context_channels),
        sensitivity=knowledge.sensitivity,
        energy=knowledge.energy,
        taught_rules=[place for place, rule in enumerate(knowledge.rules) if isinstance(rule, TaughtRule)],
        counted_channels=list(knowledge.counted_channels),
        examples=[(each.device, each.mode, each.start, each.end) for each in knowledge.examples],
        cycle_pause=knowledge.cycle_pause,
        resting_mode=knowledge.resting_mode,
        limits=list(knowledge.limits),
        services=list(knowledge.services),
        normal_periods=list(knowledge.normal_periods),
        exceptions=list(knowledge.exceptions),
        timezone=knowledge.timezone,
        price=knowledge.price,
        currency=knowledge.currency,
    )


def _load_knowledge(stored: _Knowledge) -> Knowledge:
    return Knowledge(
        ignored_channels=tuple(stored.ignored_channels),
        sizes_differ=stored.sizes_differ,
        rules=tuple(
            (TaughtRule if place in stored.taught_rules else Rule)(name, when)
            for place, (name, when) in enumerate(stored.rules)
        ),
        merges=tuple(map(tuple, stored.merges)),
        splits=tuple(stored.splits),
        context_channels=tuple(stored.context_channels),
        sensitivity=stored.sensitivity,
        energy=stored.energy,
        counted_channels=tuple(stored.counted_channels),
        examples=tuple(Example(*each) for each in stored.examples),
        cycle_pause=stored.cycle_pause,
        resting_mode=stored.resting_mode,
        limits=tuple(stored.limits),
        services=tuple(stored.services),
        normal_periods=tuple(stored.normal_periods),
        exceptions=tuple(stored.exceptions),
        timezone=stored.timezone,
        price=stored.price,
        currency=stored.currency,
    )


def _store_mode(mode: Mode) -> _Mode:
    shape = mode.shape
    return _Mode(
        id=mode.id,
        colour=mode.colour,
        channels=[(channel.name, channel.unit) for channel in mode.channels],
        shape=_Shape(shape.centre.tolist(), shape.spread.tolist(), shape.share, _store_outline(shape.outline)),
        live=mode.is_current,
        name=mode.name,
        baseline=_store_outline(mode.baseline) if mode.baseline else None,
        norms=list(map(_store_norm, mode.norms)),
        rhythm=mode.rhythm,
        taught=_store_outline(mode.taught) if mode.taught else None,
        taught_rhythm=mode.taught_rhythm,
        named_at=_store_outline(mode.named_at) if mode.named_at else None,
        rule_name=mode.rule_name,
        inherits_acceptance=mode.inherits_acceptance,
        source=mode.source,
    )


def _load_mode(stored: _Mode) -> Mode:
    shape = stored.shape
    return Mode(
        id=stored.id,
        colour=stored.colour,
        channels=_load_channels(stored.channels),
        shape=Shape(np.array(shape.centre), np.array(shape.spread), shape.share, _load_outline(shape.outline)),
        is_current=stored.live,
        name=stored.name,
        baseline=_load_outline(stored.baseline) if stored.baseline else None,
        norms=[_load_norm(stored.id, norm) for norm in stored.norms],
        rhythm=Rhythm(*stored.rhythm) if stored.rhythm else None,
        taught=_load_outline(stored.taught) if stored.taught else None,
        taught_rhythm=Rhythm(*stored.taught_rhythm),
        named_at=_load_outline(stored.named_at) if stored.named_at else None,
        rule_name=stored.rule_name or "",
        inherits_acceptance=stored.inherits_acceptance,
        source=stored.source,
    )


def _store_labelling(labelling: Labelling) -> _Labelling:
    return _Labelling(
        channels=[(channel.name, channel.unit) for channel in labelling.channels],
        gains=labelling.gains.tolist(),
        centres=labelling.pieces.centres.tolist(),
        spreads=labelling.pieces.spreads.tolist(),
        modes=labelling.pieces.mode.tolist(),
        rules=[(rule.mode, rule.condition.text) for rule in labelling.rules],
        heirs=labelling.heirs,
    )


def _load_labelling(stored: _Labelling) -> Labelling:
    return Labelling(
        channels=_load_channels(stored.channels),
        gains=np.array(stored.gains),
        pieces=Pieces(np.array(stored.centres), np.array(stored.spreads), np.array(stored.modes)),
        rules=tuple(
            ModeRule(mode, parse_condition(text, [name for name, _ in stored.channels])) for mode, text in stored.rules
        ),
        heirs=stored.heirs,
    )


def _store_outline(outline: Outline) -> _Outline:
    return _Outline(outline.centres.tolist(), outline.spreads.tolist(), outline.shares.tolist())


def _load_outline(stored: _Outline) -> Outline:
    return Outline(np.array(stored.centres), np.array(stored.spreads), np.array(stored.shares))


def _store_norm(norm: Norm) -> _Norm:
    return _Norm(
        samples=norm.samples,
        centre=norm.centre.tolist(),
        scale=norm.scale.tolist(),
        band=norm.band.tolist(),
        relation_band=norm.relation_band.tolist(),
        tracking=norm.tracking.tolist(),
        wanders=norm.wanders.tolist(),
        correlation=None if norm.correlation is None else norm.correlation.round(6).tolist(),
    )


def _load_norm(mode: int, stored: _Norm) -> Norm:
    return Norm(
        mode=mode,
        samples=stored.samples,
        centre=np.array(stored.centre),
        scale=np.array(stored.scale),
        band=np.array(stored.band),
        relation_band=np.array(stored.relation_band),
        tracking=np.array(stored.tracking),
        wanders=np.array(stored.wanders),
        correlation=None if stored.correlation is None else np.array(stored.correlation),
    )
