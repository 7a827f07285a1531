"""One group: messages and counts go in, the fleet model comes out. It does no I/O and reads no clock."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from modeswarm_edge.judging.recognise import baseline_score
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.evidence import EvidenceMessage
from modeswarm_edge.protocol.model import NO_MODE, FleetModel, Pieces
from modeswarm_edge.protocol.snapshot import Snapshot
from modeswarm_edge.protocol.status import Status, Verdict
from modeswarm_host.counting.parameters import DEFAULTS, Parameters
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet.devices import DeviceRecord, elect_channels, places_if_pooled
from modeswarm_host.fleet.modes import Event, ModeRegistry
from modeswarm_host.fleet.result import CountResult, count_group
from modeswarm_host.fleet.shapes import Outline

DeviceMessage = Snapshot | EvidenceMessage | Status | Verdict


class GroupProblem(Enum):
    COUNT_FAILED = auto()
    MODEL_TOO_LARGE = auto()


class Stay(NamedTuple):
    since: float
    device: str
    mode: int | None  # None while it is offline or not pooled


@dataclass
class Changes:
    """What the database has yet to write."""

    registry: bool = False
    devices: set[str] = field(default_factory=set)
    snapshots: dict[str, bytes] = field(default_factory=dict)
    evidence: dict[str, bytes] = field(default_factory=dict)
    events: list[tuple[float, Event]] = field(default_factory=list)
    stays: list[Stay] = field(default_factory=list)


@dataclass(frozen=True)
class CountJob:
    """The slow part of a recount. It holds only values that never change, so any thread may run it."""

    snapshots: dict[str, Snapshot]
    known_channels: list[tuple[Channel, ...]]
    is_settled: bool
    settings: CountSettings
    previous_count: int

    def run(self, parameters: Parameters = DEFAULTS) -> CountResult | None:
        if not self.snapshots:
            return None
        snapshots = dict(sorted(self.snapshots.items()))
        channels = elect_channels(snapshots.values(), self.known_channels, self.is_settled)
        orders = {
            own: places_if_pooled(channels, own) for own in {snapshot.channels for snapshot in snapshots.values()}
        }
        summaries = {
            device: snapshot.summary if snapshot.channels == channels else snapshot.summary.of_channels(order)
            for device, snapshot in snapshots.items()
            if (order := orders[snapshot.channels])
        }
        return count_group(channels, summaries, self.settings, self.previous_count, parameters)


class Group:
    def __init__(self, name: str, registry: ModeRegistry | None = None) -> None:
        self.name = name
        self.registry = registry or ModeRegistry()
        self.devices: dict[str, DeviceRecord] = {}
        self.snapshots: dict[str, Snapshot] = {}
        self.evidence: dict[str, EvidenceMessage] = {}
        self._countable: dict[str, Snapshot] = {}  # each with its evidence, if its device sends any
        self.result: CountResult | None = None
        self.counted_at: float | None = None
        self.mode_ids: list[int] = []  # of the result's labels
        self.needs_recount = True
        self.problems: set[GroupProblem] = set()
        self.changes = Changes(registry=registry is None)
        self._is_unfamiliar = np.empty(0, bool)  # by the result's device rows

    def receive(self, device: str, message: DeviceMessage, payload: bytes, now: float) -> None:
        record = self.devices.setdefault(device, DeviceRecord())
        if isinstance(message, Status):
            record.status = message
        elif isinstance(message, Verdict):
            record.verdict = message
        elif isinstance(message, EvidenceMessage):
            known = self.evidence.get(device)
            if not known or known.stamp.lineage != message.stamp.lineage or known.stamp < message.stamp:
                self.evidence[device] = message
                self.changes.evidence[device] = payload
                self.pair_with_evidence(device)
        elif record.admit(message.stamp):
            record.seen_at = now
            self.snapshots[device] = message
            self.changes.snapshots[device] = payload
            self.pair_with_evidence(device)
        self.changes.devices.add(device)
        self._update_timeline(device, now)

    def pair_with_evidence(self, device: str) -> None:
        """The two messages come apart. Until both have come, the last whole pair of the same run is counted."""
        snapshot, evidence = self.snapshots.get(device), self.evidence.get(device)
        if not snapshot:
            return
        paired = evidence.added_to(snapshot) if evidence else None
        counted = self._countable.get(device)
        has_pair = counted and counted.summary.evidence and counted.stamp[:2] == snapshot.stamp[:2]
        if paired or not has_pair:
            self._countable[device] = paired or snapshot
            self.needs_recount = True

    def forget(self, device: str) -> None:
        del self.devices[device]
        for messages in (self.snapshots, self.evidence, self._countable):
            messages.pop(device, None)
        self.changes.devices.add(device)
        self.needs_recount = True

    def start_count(self) -> CountJob:
        self.needs_recount = False
        registry = self.registry
        return CountJob(
            snapshots=dict(self._countable),
            known_channels=[registry.channels, *(mode.channels for mode in registry.modes.values())],
            is_settled=any(mode.is_claimed for mode in registry.comparable),
            settings=registry.settings,
            previous_count=registry.best_count,
        )

    def finish_count(self, result: CountResult | None, now: float) -> None:
        registry = self.registry
        channels, shapes = (result.channels, result.shapes) if result else (registry.channels, [])
        self.mode_ids, events = registry.renew(channels, shapes)
        for label, mode_id in enumerate(self.mode_ids):
            registry.modes[mode_id].rule_name = result.count.rule_names.get(label, "") if result else ""
        self.result = result
        self.counted_at = now
        self.problems.discard(GroupProblem.COUNT_FAILED)
        registry.best_count = result.count.best if result else 0
        self.changes.registry = True
        self.changes.events += [(now, event) for event in events]
        self._judge_latest_samples()
        for device in self.devices:
            self._update_timeline(device, now)

    def edit_mode(self, mode_id: int, *, name: str | None = None, accepted: bool | None = None) -> None:
        mode = self.registry.modes[mode_id]
        if name is not None:
            mode.name = name.strip()
            if mode.rule_name and mode.name:
                self.set_count_settings(self.registry.settings.with_rule_renamed(mode.rule_name, mode.name))
                mode.rule_name = mode.name
        if accepted is not None:
            mode.baseline = mode.shape.outline.core() if accepted else None
            self._judge_latest_samples()
            for device in self.devices:  # the user's own doing is no event
                self._update_alarm(device)
        self.changes.registry = True

    def set_count_settings(self, settings: CountSettings) -> None:
        self.registry.settings = settings
        self.needs_recount = True
        self.changes.registry = True

    def has_its_channels(self, device: str) -> bool:
        snapshot, channels = self.snapshots.get(device), self.registry.channels
        if not snapshot or not channels or snapshot.channels == channels:
            return True
        return bool(places_if_pooled(channels, snapshot.channels))

    def row_of(self, device: str) -> int | None:
        """In the result's arrays; None unless the device is pooled."""
        return self.result.device_rows.get(device) if self.result else None

    def verdict(self, device: str) -> Verdict:
        """The device's own word while it is online; otherwise, as for a board, what its last snapshot shows."""
        record, row = self.devices[device], self.row_of(device)
        if self.result is None or row is None:
            return Verdict(NO_MODE, unfamiliar=False)
        if record.verdict and record.status.online and record.verdict.mode in (NO_MODE, *self.mode_ids):
            return record.verdict
        label = self.result.latest_labels[row]
        return Verdict(self.mode_ids[label] if label >= 0 else NO_MODE, bool(self._is_unfamiliar[row]))

    def model(self) -> FleetModel | None:
        if not self.result:
            return None
        current, width = self.registry.current, len(self.result.channels)
        return FleetModel(
            channels=self.result.channels,
            gains=self.result.gains,
            names={mode.id: mode.title for mode in current},
            modes=_pieces({mode.id: mode.shape.outline for mode in current}, width),
            baseline=_pieces({mode.id: mode.baseline for mode in self.registry.comparable if mode.baseline}, width),
        )

    def _judge_latest_samples(self) -> None:
        if self.result and (model := self.model()):
            self._is_unfamiliar = baseline_score(self.result.latest_places, model) > 1

    def _update_alarm(self, device: str) -> bool:
        """Returns whether it has just turned unfamiliar."""
        record = self.devices[device]
        if record.is_alarmed == self.verdict(device).unfamiliar:
            return False
        record.is_alarmed = not record.is_alarmed
        self.changes.devices.add(device)
        return record.is_alarmed

    def _update_timeline(self, device: str, now: float) -> None:
        record = self.devices[device]
        is_pooled = self.row_of(device) is not None
        mode = self.verdict(device).mode if is_pooled and record.status.online is not False else None
        if is_pooled and self._update_alarm(device):
            self.changes.events.append((now, Event("unfamiliar", self.verdict(device).mode, device=device)))
        if mode != record.mode:
            record.mode = mode
            self.changes.devices.add(device)
            self.changes.stays.append(Stay(now, device, mode))


def _pieces(outlines: dict[int, Outline], width: int) -> Pieces:
    none = np.empty((0, width))
    return Pieces(
        centres=np.vstack([none, *(outline.centres for outline in outlines.values())]),
        spreads=np.vstack([none, *(outline.spreads for outline in outlines.values())]),
        mode=np.repeat(np.array(list(outlines), int), [len(outline.shares) for outline in outlines.values()]),
    )
