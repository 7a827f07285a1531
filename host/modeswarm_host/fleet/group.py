"""One group: messages and counts go in, the fleet model comes out. It does no I/O and reads no clock."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from modeswarm_edge.judging.blame import blame_by_pieces
from modeswarm_edge.judging.recognise import baseline_score
from modeswarm_edge.protocol.baseline import Baseline, Norm
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.evidence import EvidenceMessage
from modeswarm_edge.protocol.journal import Alarm, Batch, watch_of
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.snapshot import Snapshot, decode_snapshot
from modeswarm_edge.protocol.status import Health, Status, Verdict
from modeswarm_host.counting.settings import CountSettings, Knowledge
from modeswarm_host.fleet.accepting import accept, accepted_outline, limits_of
from modeswarm_host.fleet.census import Census, PanelCount
from modeswarm_host.fleet.changes import Changes, Sighting
from modeswarm_host.fleet.count_job import Counted, CountJob
from modeswarm_host.fleet.devices import RETIRED, UPLOADED, DeviceRecord, Setback, places_if_pooled
from modeswarm_host.fleet.kept import KeptEvidence, KeptSnapshot
from modeswarm_host.fleet.labelling import Labelling
from modeswarm_host.fleet.modes import Mode, ModeRegistry
from modeswarm_host.fleet.recordings import Recordings
from modeswarm_host.fleet.result import CountResult
from modeswarm_host.fleet.ruling import take_count
from modeswarm_host.fleet.shapes import pieces_of
from modeswarm_host.fleet.shares import Shares
from modeswarm_host.history.estimates import estimate_stays

DeviceMessage = Snapshot | EvidenceMessage | Status | Verdict | Batch

_NOTABLE_SETBACK = 0.9  # of the samples; every power cut loses a few


class GroupProblem(Enum):
    COUNT_FAILED = auto()
    MODEL_TOO_LARGE = auto()


class Group:
    def __init__(self, name: str, registry: ModeRegistry | None = None) -> None:
        self.name = name
        self.registry = registry or ModeRegistry()
        self.devices: dict[str, DeviceRecord] = {}
        self.snapshots: dict[str, KeptSnapshot] = {}
        self.evidence: dict[str, KeptEvidence] = {}
        self.open_alarms: dict[str, list[Alarm]] = {}  # by device
        self.recordings: dict[str, Recordings] = {}  # by device
        self.own_norms: dict[str, Baseline] = {}  # by device
        self.shares = Shares()
        self._countable: dict[str, KeptSnapshot] = {}  # each with its evidence, if its device sends any
        self.result: CountResult | None = None
        self._census: Census | None = None
        self.counted_at: float | None = None
        self.mode_ids: list[int] = []  # of the result's labels
        self.needs_recount = True
        self._edits = self._counted_edits = 0  # that the user has made; that the result holds
        self._counting = 0, self.registry.settings  # the edits and the settings of the latest count to start
        self.next_expiry = 0.0
        self.problems: set[GroupProblem] = set()
        self.changes = Changes(registry=registry is None)
        self._is_unfamiliar = np.empty(0, bool)  # by the result's device rows

    def receive(
        self, device: str, message: DeviceMessage, payload: bytes, now: float, is_retained: bool = False
    ) -> None:
        if device not in self.devices or not self.devices[device].has_feed:
            self.devices[device] = DeviceRecord()
            self.open_alarms.pop(device, None)  # those at the end of its recordings
        record = self.devices[device]
        if isinstance(message, Status | Batch) and not is_retained and getattr(message, "online", True):
            record.note_instance(message.instance, now)
        if isinstance(message, Status):
            self._take_status(device, message, now)
        elif isinstance(message, Batch):
            self._take_batch(device, message, now)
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
                if 0 < record.shelved_until <= now:
                    self.changes.unshelved.add(device)
                record.expire(now)
                self.changes.devices.add(device)
        self.next_expiry = min((record.expires_at for record in self.devices.values()), default=np.inf)
        return True

    def shelve(self, device: str, until: float) -> None:
        if self.devices[device].shelved_until and not until:
            self.changes.unshelved.add(device)
        self.devices[device].shelved_until = until
        self.next_expiry = min(self.next_expiry, until)
        self.changes.devices.add(device)

    def retire(self, device: str, is_retired: bool, now: float) -> None:
        record = self.devices[device]
        record.is_retired = is_retired
        record.status = RETIRED if is_retired else Status() if record.has_feed else UPLOADED
        self.changes.devices.add(device)
        self._update_timeline(device, now)

    def _take_snapshot(self, device: str, snapshot: Snapshot, payload: bytes, now: float, is_retained: bool) -> None:
        record, before = self.devices[device], self.snapshots.get(device)
        is_stamp_reused = before and before.stamp == snapshot.stamp and before.samples != snapshot.samples
        if not (record.admit(snapshot.stamp, now, is_retained) or (is_stamp_reused and not is_retained)):
            if record.behind and record.behind[0] == snapshot.stamp:
                self.changes.behind.add(device)
            return
        if before and snapshot.samples < before.samples:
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
        status = RETIRED if record.is_retired else status
        before, record.status = record.status, status
        if status.online != before.online:
            record.status_since = now
            if before.online is not None and Health.FINISHED not in (status.health, before.health):
                self.changes.statuses.add(device)

    def _take_batch(self, device: str, batch: Batch, now: float) -> None:
        self.devices[device].keeps_journal = True
        # An older gateway names no channels until it has judged a sample, and a new host has none until its count.
        keys, own_keys = [name.casefold() for name in batch.channels], [each.key for each in self.registry.channels]
        if keys and own_keys and keys != own_keys:
            for stay in batch.stays:
                stay.means = []
        listed = {(alarm.start, watch_of(alarm)) for alarm in batch.alarms}
        unlisted = [each for each in self.open_alarms.get(device, []) if (each.start, watch_of(each)) not in listed]
        still_open = [alarm for alarm in unlisted if not batch.leaves_out_as_ended(alarm, now)]
        self.open_alarms[device] = still_open + [alarm for alarm in batch.alarms if alarm.end is None]
        self.changes.batches[device] = batch  # one that it replaces got no receipt, and so is sent again

    def _noted_for(self, device: str) -> Batch:
        return self.changes.batches.setdefault(device, Batch(version=1, number=0))

    def _estimate_hours(self, device: str, snapshot: Snapshot, now: float) -> None:
        record, before = self.devices[device], self.snapshots.get(device)
        if before and record.seen_at and self.labelling and not record.keeps_journal:
            earlier, model = decode_snapshot(before.payload), self.labelling.bare_model
            self._noted_for(device).stays += estimate_stays(earlier, snapshot, model, record.seen_at, now)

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

    def with_uploads(self, snapshots: Mapping[str, KeptSnapshot]) -> dict[str, KeptSnapshot]:
        """These snapshots of the devices' feeds, each together with that of the device's recordings."""
        return dict(snapshots) | {
            device: snapshot for device in self.recordings if (snapshot := self._with_upload(device, snapshots))
        }

    def snapshot_of(self, device: str) -> KeptSnapshot | None:
        """Of its feed and its recordings together."""
        return self._with_upload(device, self.snapshots)

    def _with_upload(self, device: str, snapshots: Mapping[str, KeptSnapshot]) -> KeptSnapshot | None:
        of_feed = snapshots.get(device)
        recorded = self.recordings[device].snapshot if device in self.recordings else None
        return of_feed.with_recorded(recorded) if of_feed and recorded else of_feed or recorded

    def forget(self, device: str) -> None:
        self.forget_feed(device)
        del self.devices[device]
        self.recordings.pop(device, None)
        self.own_norms.pop(device, None)

    def forget_feed(self, device: str) -> None:
        """What is left of the device is its recordings."""
        self.devices[device] = DeviceRecord(UPLOADED, has_feed=False)
        for messages in (self.snapshots, self.evidence, self._countable, self.open_alarms):
            messages.pop(device, None)
        for unsaved in (self.changes.snapshots, self.changes.evidence, self.changes.batches):
            unsaved.pop(device, None)
        self.shares.forget(device)
        self.changes.devices.add(device)
        self.changes.removed_feeds.add(device)
        self.recount_for_user()

    def recount_for_user(self) -> None:
        """The user has changed something, and waits to see just what comes of it."""
        self.needs_recount = True
        self._edits += 1

    @property
    def awaits_count(self) -> bool:
        return self._counted_edits < self._edits

    def start_count(self, most_pooled: float = np.inf) -> CountJob:
        self.needs_recount = False
        registry = self.registry
        self._counting = self._edits, registry.settings
        return CountJob(
            snapshots=self.with_uploads(self._countable),
            known_channels=[registry.channels, *(mode.channels for mode in registry.modes.values())],
            is_settled=any(mode.is_claimed for mode in registry.comparable),
            settings=registry.settings,
            # Recordings do not flap, and must give the same modes in whatever order they came.
            previous_count=registry.best_count if self._countable else 0,
            census=self._census,
            most_pooled=most_pooled,
        )

    def finish_count(self, counted: Counted, now: float) -> None:
        edits, settings = self._counting
        if settings != self.registry.settings:  # the user has changed them meanwhile, so another count follows
            return
        panel = counted if isinstance(counted, PanelCount) else None
        result = counted.result if isinstance(counted, PanelCount) else counted
        self._census = panel.census if panel else None
        self.needs_recount |= bool(panel and panel.is_provisional)
        had_result, fingerprint = bool(self.result), self.fingerprint
        is_exact = (self._counted_edits < edits or not self._countable) and not panel
        before = self.registry.labelling
        self.mode_ids, events = take_count(self.registry, result, is_exact)
        if before and self.registry.labelling and before.rules != self.registry.labelling.rules:
            for mode in self.registry.modes.values():  # other rules cut other stays
                mode.rhythm = None
        self.result = result
        self.counted_at = now
        self._counted_edits = edits
        self.problems.discard(GroupProblem.COUNT_FAILED)
        self.registry.best_count = result.count.best if result else 0
        self.shares.take_count(result, self.mode_ids, has_new_model=self.fingerprint != fingerprint)
        for own in self.recordings.values() if self.fingerprint != fingerprint else ():
            own.judged_by = None
        self.changes.registry = True
        self.changes.events += [(now, event) for event in events]
        self._judge_latest_samples()
        changed = panel.changed if panel and had_result and self.fingerprint == fingerprint else None
        self.changes.all_views |= changed is None
        for device in self.devices.keys() if changed is None else self.devices.keys() & changed:
            self.changes.views.add(device)
            self._update_timeline(device, now)

    def fail_count(self) -> None:
        self.problems.add(GroupProblem.COUNT_FAILED)
        self._counted_edits, _ = self._counting

    def edit_mode(
        self,
        mode_id: int,
        *,
        name: str | None = None,
        accepted: bool | None = None,
        now: float = 0.0,
        faults: Sequence[Alarm] = (),
    ) -> None:
        """`faults` are the group's past alarms, whose readings are not accepted."""
        mode = self.registry.modes[mode_id]
        if name is not None:
            self._rename(mode, name.strip())
        if accepted is not None:
            if accepted:
                label = self.mode_ids.index(mode_id) if mode_id in self.mode_ids else None
                self.set_own_norms(mode_id, accept(mode, self.result, label, faults))
            else:
                mode.stop_accepting()
                self.set_own_norms(mode_id, {})
            self.judge_after_edit(now)
        self.changes.registry = True

    def set_own_norms(self, mode_id: int, by_device: Mapping[str, list[Norm]]) -> None:
        for device in (by_device.keys() | self.own_norms.keys()) & self.devices.keys():
            before = self.own_norms.pop(device, None)
            kept = before.norms if before and before.channels == self.registry.channels else []
            if norms := [norm for norm in kept if norm.mode != mode_id] + by_device.get(device, []):
                self.own_norms[device] = Baseline(self.registry.channels, norms)
            self.changes.own_norms.add(device)

    def _rename(self, mode: Mode, name: str) -> None:
        title = mode.title
        if not mode.rule_name:
            mode.name = name
            mode.named_at = mode.shown_shape.outline.core() if name else None
            mode.is_outnamed = False
        elif name and mode.is_current:
            self.set_count_settings(self.registry.settings.with_rule_renamed(mode.rule_name, name))
            mode.rule_name = name
        if mode.is_current:
            self._follow_name(title, mode.title)

    def _follow_name(self, old: str, new: str) -> None:
        settings, channels = self.registry.settings, [channel.name for channel in self.registry.channels]
        knowledge = settings.knowledge.with_mode_renamed(old, new, channels)
        if knowledge != settings.knowledge:
            self.set_count_settings(replace(settings, knowledge=knowledge))

    def tell(self, knowledge: Knowledge) -> None:
        """Raises Refusal if it cannot be obeyed."""
        renamed = self.registry.settings.renamed_rules(knowledge)
        self.set_count_settings(self.registry.settings.told(knowledge))
        for mode in self.registry.current:
            mode.rule_name = renamed.get(mode.rule_name, mode.rule_name)
        for old, new in renamed.items():
            self._follow_name(old, new)

    def judge_after_edit(self, now: float) -> None:
        """What the user's change of the baseline makes unfamiliar is the user's own doing, and no event."""
        self._judge_latest_samples()
        self.changes.all_views = True
        for device, record in self.devices.items():
            record.is_excused = True
            self._update_alarm(device, now)
            mode = self.registry.modes.get(self.verdict(device).mode)
            record.is_excused = bool(mode and not mode.is_accepted and not record.is_alarmed)
        self.changes.registry = True

    def replace_registry(self, registry: ModeRegistry) -> None:
        """The last count's labels mean nothing to it, so there is no model until the next."""
        self.registry = registry
        self.result = None
        self.mode_ids = []
        self.changes.all_views = True
        self.set_count_settings(registry.settings)

    def set_count_settings(self, settings: CountSettings) -> None:
        self.registry.settings = settings
        self.recount_for_user()
        self.changes.registry = True

    def has_its_channels(self, device: str) -> bool:
        snapshot, channels = self.snapshot_of(device), self.registry.channels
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

    @property
    def labelling(self) -> Labelling | None:
        return self.registry.labelling if self.result else None

    @property
    def fingerprint(self) -> int:
        """Of the model in force; 0 while there is none."""
        return self.labelling.bare_model.fingerprint if self.labelling else 0

    def model_to_send(self) -> FleetModel | None:
        if not self.labelling:
            return None
        accepted = {mode.id: outline for mode in self.registry.comparable if (outline := accepted_outline(mode))}
        names = {mode.id: mode.title for mode in self.registry.current}
        model = self.labelling.model(names, pieces_of(accepted, len(self.labelling.channels)))
        services: dict[str, list[float]] = {}
        for device, time in self.registry.settings.knowledge.services:
            services.setdefault(device, []).append(time)
        return replace(model, limits=tuple(limits_of(self.registry).values()), services=services)

    def model(self) -> FleetModel | None:
        """As the gateways have it."""
        model = self.model_to_send()
        return model.as_received() if model else None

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
        if record.has_feed and not record.keeps_journal:
            started = [self._alarm_from_snapshot(device, now)] if is_news else []
            self._noted_for(device).alarms += self._replace_alarms(device, started, now, are_unjudged=False)

    def _update_unjudged(self, device: str, now: float) -> None:
        """A machine whose readings cannot be judged may be failing unseen."""
        status, why = self.devices[device].status, ""
        if status.online and status.health in (Health.SILENT, Health.STUCK, Health.REFUSING):
            why = status.detail or status.health
        elif status.online and not self.has_its_channels(device):
            why = "its channels are not the group's"
        if bool(why) != any(alarm.kind == "unjudged" for alarm in self.open_alarms.get(device, [])):
            started = [Alarm("unjudged", now, NO_MODE, rule=why)] if why else []
            changed = self._replace_alarms(device, started, now, are_unjudged=True)
            self.changes.unjudged.setdefault(device, []).extend(changed)
            self.changes.views.add(device)

    def _replace_alarms(self, device: str, started: list[Alarm], now: float, are_unjudged: bool) -> list[Alarm]:
        """Ends the open ones of this sort. Returns them, and the new ones."""
        before = self.open_alarms.get(device, [])
        ended = [alarm for alarm in before if (alarm.kind == "unjudged") == are_unjudged]
        for alarm in ended:
            alarm.end = max(now, alarm.start)
        self.open_alarms[device] = [alarm for alarm in before if alarm.end is None] + started
        return ended + started

    def _alarm_from_snapshot(self, device: str, now: float) -> Alarm:
        row, model = self.row_of(device), self.model()
        if not self.result or row is None or not model or not self._is_unfamiliar[row]:
            return Alarm("reading", now, self.verdict(device).mode)
        place = self.result.latest_places[row]
        mode, channels = blame_by_pieces(model, place)
        return Alarm("reading", now, mode, channels=channels, centre=place.tolist(), spread=[0.0] * len(place))

    def _update_timeline(self, device: str, now: float) -> None:
        record = self.devices[device]
        self._update_unjudged(device, now)
        is_pooled = self.row_of(device) is not None
        mode = self.verdict(device).mode if is_pooled and record.status.online is not False else None
        if is_pooled:
            self._update_alarm(device, now)
        if mode != record.mode:
            record.mode = mode
            record.is_excused = False
            self.changes.devices.add(device)
            self.changes.stays.append(Sighting(now, device, mode))
