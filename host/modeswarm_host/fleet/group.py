"""One group: messages and counts go in, the fleet model comes out. It does no I/O and reads no clock."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from modeswarm_edge.judging.blame import blame_by_pieces
from modeswarm_edge.judging.recognise import baseline_score
from modeswarm_edge.protocol.evidence import EvidenceMessage
from modeswarm_edge.protocol.journal import Alarm, Batch
from modeswarm_edge.protocol.model import NO_MODE, FleetModel
from modeswarm_edge.protocol.snapshot import Snapshot, decode_snapshot
from modeswarm_edge.protocol.status import Health, Status, Verdict
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet.accepting import accept
from modeswarm_host.fleet.census import Census, PanelCount
from modeswarm_host.fleet.count_job import Counted, CountJob
from modeswarm_host.fleet.devices import UPLOADED, DeviceRecord, Setback, places_if_pooled
from modeswarm_host.fleet.kept import KeptEvidence, KeptSnapshot
from modeswarm_host.fleet.modes import Event, ModeRegistry
from modeswarm_host.fleet.result import CountResult
from modeswarm_host.fleet.shapes import pieces_of
from modeswarm_host.history.estimates import estimate_stays

DeviceMessage = Snapshot | EvidenceMessage | Status | Verdict | Batch

_NOTABLE_SETBACK = 0.9  # of the samples; every power cut loses a few


class GroupProblem(Enum):
    COUNT_FAILED = auto()
    MODEL_TOO_LARGE = auto()


class Sighting(NamedTuple):
    """A change of a device's verdict, at the host's time. The journal has the stays at their own times."""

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
    stays: list[Sighting] = field(default_factory=list)
    batches: dict[str, Batch] = field(default_factory=dict)  # a device's journal, or what the host notes in its place
    statuses: set[str] = field(default_factory=set)  # devices that went offline, or came back
    views: set[str] = field(default_factory=set)  # devices that look different, though their records are the same
    all_views: bool = False
    setbacks: dict[str, Setback] = field(default_factory=dict)
    behind: set[str] = field(default_factory=set)  # devices whose snapshot was older than the host's


class Group:
    def __init__(self, name: str, registry: ModeRegistry | None = None) -> None:
        self.name = name
        self.registry = registry or ModeRegistry()
        self.devices: dict[str, DeviceRecord] = {}
        self.snapshots: dict[str, KeptSnapshot] = {}
        self.evidence: dict[str, KeptEvidence] = {}
        self.open_alarms: dict[str, list[Alarm]] = {}  # by device
        self._counted_model: FleetModel | None = None  # as it was after the last count
        self._countable: dict[str, KeptSnapshot] = {}  # each with its evidence, if its device sends any
        self.result: CountResult | None = None
        self._census: Census | None = None
        self.counted_at: float | None = None
        self.mode_ids: list[int] = []  # of the result's labels
        self.needs_recount = True
        self.next_expiry = 0.0
        self.problems: set[GroupProblem] = set()
        self.changes = Changes(registry=registry is None)
        self._is_unfamiliar = np.empty(0, bool)  # by the result's device rows

    def receive(
        self, device: str, message: DeviceMessage, payload: bytes, now: float, is_retained: bool = False
    ) -> None:
        record = self.devices.setdefault(device, DeviceRecord())
        if isinstance(message, Status | Batch) and not is_retained and getattr(message, "online", True):
            record.note_instance(message.instance, now)
        if isinstance(message, Status):
            self._take_status(device, message, now)
        elif isinstance(message, Batch):
            self._take_batch(device, message)
            record.seen_at = now
        elif isinstance(message, Verdict):
            record.verdict = message
        elif isinstance(message, EvidenceMessage):
            known = self.evidence.get(device)
            if (
                not known
                or known.stamp.lineage != message.stamp.lineage
                or known.stamp < message.stamp
                or record.behind
            ):
                self.evidence[device] = KeptEvidence.of(message, payload)
                self.changes.evidence[device] = payload
                self.pair_with_evidence(device)
        else:
            self._take_snapshot(device, message, payload, now, is_retained)
        self.next_expiry = min(self.next_expiry, record.expires_at)
        self.changes.devices.add(device)
        self._update_timeline(device, now)

    def expire(self, now: float) -> bool:
        """Ends the shelvings and concerns whose time is up. Returns whether it had to look."""
        if now < self.next_expiry:
            return False
        for device, record in self.devices.items():
            if record.expires_at <= now:
                record.expire(now)
                self.changes.devices.add(device)
        self.next_expiry = min((record.expires_at for record in self.devices.values()), default=np.inf)
        return True

    def shelve(self, device: str, until: float) -> None:
        self.devices[device].shelved_until = until
        self.next_expiry = min(self.next_expiry, until)
        self.changes.devices.add(device)

    def _take_snapshot(self, device: str, snapshot: Snapshot, payload: bytes, now: float, is_retained: bool) -> None:
        record, before = self.devices[device], self.snapshots.get(device)
        is_stamp_reused = before and before.stamp == snapshot.stamp and before.samples != snapshot.samples
        if not (record.admit(snapshot.stamp, now, is_retained) or (is_stamp_reused and not is_retained)):
            if record.behind and record.behind[0] == snapshot.stamp:
                self.changes.behind.add(device)
            return
        if before and snapshot.samples < before.samples and record.status.detail != UPLOADED:
            self.changes.setbacks[device] = Setback(before.samples, snapshot.samples, now)
            if snapshot.samples < _NOTABLE_SETBACK * before.samples:
                record.setback = self.changes.setbacks[device]
        self._estimate_hours(device, snapshot, now)
        record.seen_at = now
        self.snapshots[device] = KeptSnapshot.of(snapshot, payload)
        self.changes.snapshots[device] = payload
        self.pair_with_evidence(device)

    def _take_status(self, device: str, status: Status, now: float) -> None:
        record = self.devices[device]
        before, record.status = record.status, status
        if status.online != before.online:
            record.status_since = now
            if before.online is not None and Health.FINISHED not in (status.health, before.health):
                self.changes.statuses.add(device)

    def _take_batch(self, device: str, batch: Batch) -> None:
        self.devices[device].keeps_journal = True
        if [name.casefold() for name in batch.channels] != [channel.key for channel in self.registry.channels]:
            for stay in batch.stays:
                stay.means = []
        if batch.is_whole:
            self.open_alarms[device] = [alarm for alarm in batch.alarms if alarm.end is None]
        self.changes.batches[device] = batch  # one that it replaces got no receipt, and so is sent again

    def _noted_for(self, device: str) -> Batch:
        return self.changes.batches.setdefault(device, Batch(version=1, number=0))

    def _estimate_hours(self, device: str, snapshot: Snapshot, now: float) -> None:
        record, before = self.devices[device], self.snapshots.get(device)
        if before and record.seen_at and self._counted_model and not record.keeps_journal:
            earlier = decode_snapshot(before.payload)
            self._noted_for(device).stays += estimate_stays(earlier, snapshot, self._counted_model, record.seen_at, now)

    def pair_with_evidence(self, device: str) -> None:
        """The two messages come apart. Until both have come, the last whole pair of the same run is counted."""
        snapshot, evidence = self.snapshots.get(device), self.evidence.get(device)
        if not snapshot:
            return
        paired = snapshot.with_evidence(evidence)
        counted = self._countable.get(device)
        has_pair = counted and counted.kept_evidence and counted.stamp[:2] == snapshot.stamp[:2]
        if paired or not has_pair:
            self._countable[device] = paired or snapshot
            self.needs_recount = True

    def forget(self, device: str) -> None:
        del self.devices[device]
        for messages in (self.snapshots, self.evidence, self._countable, self.open_alarms):
            messages.pop(device, None)
        self.changes.devices.add(device)
        self.needs_recount = True

    def start_count(self, most_pooled: float = np.inf) -> CountJob:
        self.needs_recount = False
        registry = self.registry
        return CountJob(
            snapshots=dict(self._countable),
            known_channels=[registry.channels, *(mode.channels for mode in registry.modes.values())],
            is_settled=any(mode.is_claimed for mode in registry.comparable),
            settings=registry.settings,
            previous_count=registry.best_count,
            census=self._census,
            most_pooled=most_pooled,
        )

    def finish_count(self, counted: Counted, now: float) -> None:
        panel = counted if isinstance(counted, PanelCount) else None
        result = counted.result if isinstance(counted, PanelCount) else counted
        self._census = panel.census if panel else None
        self.needs_recount |= bool(panel and panel.is_provisional)
        registry, had_result = self.registry, bool(self.result)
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
        self._counted_model = self.model()
        self._judge_latest_samples()
        changed = panel.changed if panel and had_result and not events else None
        self.changes.all_views |= changed is None
        for device in self.devices.keys() if changed is None else self.devices.keys() & changed:
            self.changes.views.add(device)
            self._update_timeline(device, now)

    def edit_mode(
        self, mode_id: int, *, name: str | None = None, accepted: bool | None = None, now: float = 0.0
    ) -> None:
        mode = self.registry.modes[mode_id]
        if name is not None:
            mode.name = name.strip()
            if mode.rule_name and mode.name:
                self.set_count_settings(self.registry.settings.with_rule_renamed(mode.rule_name, mode.name))
                mode.rule_name = mode.name
        if accepted is not None:
            if accepted:
                accept(mode, self.result, self.mode_ids.index(mode_id) if mode_id in self.mode_ids else None)
            else:
                mode.stop_accepting()
            self.judge_after_edit(now)
        self.changes.registry = True

    def judge_after_edit(self, now: float) -> None:
        """What the user's change of the baseline makes unfamiliar is the user's own doing, and no event."""
        self._judge_latest_samples()
        self.changes.all_views = True
        for device, record in self.devices.items():
            record.is_excused = True
            self._update_alarm(device, now)
            mode = self.registry.modes.get(self.verdict(device).mode)
            record.is_excused = bool(mode and not mode.baseline and not record.is_alarmed)
        self.changes.registry = True

    def replace_registry(self, registry: ModeRegistry) -> None:
        """The last count's labels mean nothing to it, so there is no model until the next."""
        self.registry = registry
        self.result = self._counted_model = None
        self.mode_ids = []
        self.changes.all_views = True
        self.set_count_settings(registry.settings)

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
            modes=pieces_of({mode.id: mode.shape.outline for mode in current}, width),
            baseline=pieces_of({mode.id: mode.baseline for mode in self.registry.comparable if mode.baseline}, width),
        )

    def _judge_latest_samples(self) -> None:
        if self.result and (model := self.model()):
            self._is_unfamiliar = baseline_score(self.result.latest_places, model) > 1

    def _update_alarm(self, device: str, now: float) -> None:
        record, verdict = self.devices[device], self.verdict(device)
        if record.is_alarmed == verdict.unfamiliar:
            return
        record.is_alarmed = verdict.unfamiliar
        self.changes.devices.add(device)
        is_news = record.is_alarmed and not record.is_excused
        record.is_excused = False
        if not record.keeps_journal:
            ended = self.open_alarms.pop(device, [])
            for alarm in ended:
                alarm.end = max(now, alarm.start)
            if is_news:
                self.open_alarms[device] = [self._alarm_from_snapshot(device, now)]
            self._noted_for(device).alarms += ended + self.open_alarms.get(device, [])

    def _alarm_from_snapshot(self, device: str, now: float) -> Alarm:
        row, model = self.row_of(device), self.model()
        if not self.result or row is None or not model or not self._is_unfamiliar[row]:
            return Alarm("reading", now, self.verdict(device).mode)
        place = self.result.latest_places[row]
        mode, channels = blame_by_pieces(model, place)
        return Alarm("reading", now, mode, channels=channels, centre=place.tolist(), spread=[0.0] * len(place))

    def _update_timeline(self, device: str, now: float) -> None:
        record = self.devices[device]
        is_pooled = self.row_of(device) is not None
        mode = self.verdict(device).mode if is_pooled and record.status.online is not False else None
        if is_pooled:
            self._update_alarm(device, now)
        if mode != record.mode:
            record.mode = mode
            record.is_excused = False
            self.changes.devices.add(device)
            self.changes.stays.append(Sighting(now, device, mode))
