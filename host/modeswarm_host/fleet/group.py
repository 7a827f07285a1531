"""One group: its devices' messages and its counts go in, and its plan comes out. It does no I/O and reads no clock."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from itertools import chain, islice

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.judging.recognise import baseline_score
from modeswarm_edge.protocol.alarms import Alarm, watch_of
from modeswarm_edge.protocol.channels import Channel, places_of, shared_places
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.evidence import EvidenceMessage
from modeswarm_edge.protocol.journal import Batch, longest_stretches
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.plan import Plan
from modeswarm_edge.protocol.snapshot import Snapshot, decode_snapshot
from modeswarm_edge.protocol.status import Health, Status, Verdict
from modeswarm_edge.rows.zones import find_zone
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet.added_channels import Widening, added_to_all
from modeswarm_host.fleet.census import Census, PanelCount
from modeswarm_host.fleet.changes import Changes
from modeswarm_host.fleet.context import named_among
from modeswarm_host.fleet.count_job import Counted, CountJob
from modeswarm_host.fleet.devices import RETIRED, UPLOADED, DeviceRecord, Setback, places_if_pooled
from modeswarm_host.fleet.kept import KeptEvidence, KeptSnapshot
from modeswarm_host.fleet.labelling import Labelling
from modeswarm_host.fleet.learned import Learned
from modeswarm_host.fleet.like_tags import with_like_tags
from modeswarm_host.fleet.modes import Mode, ModeRegistry
from modeswarm_host.fleet.planning import model_of, plan_of
from modeswarm_host.fleet.recordings import Recordings
from modeswarm_host.fleet.result import CountResult
from modeswarm_host.fleet.ruling import renew_labelling, take_count
from modeswarm_host.fleet.shares import Shares
from modeswarm_host.fleet.watching import watch_health, watch_readings
from modeswarm_host.history.estimates import estimate_days

DeviceMessage = Snapshot | EvidenceMessage | Status | Verdict | Batch

_NOTABLE_SETBACK = 0.9  # of the samples; every power cut loses a few


class GroupProblem(Enum):
    COUNT_FAILED = auto()
    PLAN_TOO_LARGE = auto()


class Group:
    def __init__(self, name: str, registry: ModeRegistry | None = None) -> None:
        self.name = name
        self.registry = registry or ModeRegistry()
        self.devices: dict[str, DeviceRecord] = {}
        self.learned = Learned()
        self.open_alarms: dict[str, list[Alarm]] = {}  # by device
        self.recordings: dict[str, Recordings] = {}  # by device
        self.own_norms: dict[str, bytes] = {}  # the message of each device that has any
        self.shares = Shares()
        self.result: CountResult | None = None
        self.is_unfamiliar = np.empty(0, bool)  # by the result's device rows
        self.counted_at: float | None = None
        self.mode_ids: list[int] = []  # of the result's labels
        self.judging = 0  # of the plan, as it was when the group was last saved
        self.needs_recount = True
        self._uncounted: set[str] = set()  # devices whose latest snapshot no count has started on
        self.next_expiry = 0.0
        self.problems: set[GroupProblem] = set()
        self.changes = Changes(registry=registry is None)
        self._census: Census | None = None
        self._edits = self._counted_edits = 0  # that the user has made; that the result holds
        self._counting = 0, self.registry.settings  # the edits and the settings of the latest count to start
        self._being_counted: set[str] = set()
        self._counted_settings = self.registry.settings

    # Messages

    def receive(
        self, device: str, message: DeviceMessage, payload: bytes, now: float, is_retained: bool = False
    ) -> None:
        record = self.record_of_feed(device)
        if isinstance(message, Status | Batch) and not is_retained and getattr(message, "online", True):
            record.note_instance(message.instance, now)
        if isinstance(message, Status):
            self._take_status(device, message, now)
        elif isinstance(message, Batch):
            self._take_batch(device, message, now)
        elif isinstance(message, Verdict):
            record.verdict = message
        elif isinstance(message, EvidenceMessage):
            self._take_evidence(device, message, payload)
        else:
            self._take_snapshot(device, message, payload, now, is_retained)
        self.next_expiry = min(self.next_expiry, record.expires_at)
        self.changes.devices.add(device)
        self._watch(device, now)

    def record_of_feed(self, device: str) -> DeviceRecord:
        """Return the record of a device that has sent a message. One that had only uploads keeps what the user set."""
        record = self.devices.get(device) or self.devices.setdefault(device, DeviceRecord())
        if not record.has_feed:
            record.has_feed, record.seen_at, record.status = True, None, RETIRED if record.is_retired else Status()
            self.open_alarms.pop(device, None)  # those at the end of its recordings
        return record

    def _take_evidence(self, device: str, message: EvidenceMessage, payload: bytes) -> None:
        known = self.learned.evidence.get(device)
        is_newer = not known or known.stamp.lineage != message.stamp.lineage or known.stamp < message.stamp
        if is_newer or self.devices[device].behind:
            self.learned.evidence[device] = KeptEvidence.of(message, payload)
            self.changes.evidence[device] = payload
            self._pair_with_evidence(device)

    def _take_snapshot(self, device: str, snapshot: Snapshot, payload: bytes, now: float, is_retained: bool) -> None:
        record, before = self.devices[device], self.learned.latest.get(device)
        is_stamp_reused = before and before.stamp == snapshot.stamp and before.samples != snapshot.samples
        if not (record.admit(snapshot.stamp, now, is_retained) or (is_stamp_reused and not is_retained)):
            if record.behind and record.behind[0] == snapshot.stamp:
                self.changes.behind.add(device)
            return
        kept = KeptSnapshot.of(snapshot, payload)
        if not before:
            self.take_like_tags(kept.channels)
        if before and snapshot.samples < before.samples:
            self.changes.setbacks[device] = Setback(before.samples, snapshot.samples, now)
        has_lost_much = before and snapshot.samples < _NOTABLE_SETBACK * before.samples
        if before and has_lost_much and before.channels == snapshot.channels:  # new channels have their own concern
            record.setback = self.changes.setbacks[device]
        if before and (has_lost_much or before.stamp.lineage != snapshot.stamp.lineage):
            self.learned.set_aside(device, successor=kept)
            self.changes.past_snapshots.add(device)
        if before and record.seen_at and self.labelling and not record.keeps_journal:
            earlier, model, edit = decode_snapshot(before.payload), self.labelling.bare_model, self.labelling.edit
            self.changes.noted_for(device).days += estimate_days(earlier, snapshot, model, edit, record.seen_at, now)
        record.seen_at = now
        self.learned.latest[device] = kept
        self.changes.snapshots[device] = payload
        self._pair_with_evidence(device)

    def _take_status(self, device: str, status: Status, now: float) -> None:
        record = self.devices[device]
        status = RETIRED if record.is_retired else status
        before, record.status = record.status, status
        if status.timezone and before.online is None and not (self.recordings or self._settled_channels()):
            self.take_first_zone(status.timezone)
        if status.online != before.online:
            record.status_since = now
            if before.online is not None and Health.FINISHED not in (status.health, before.health):
                self.changes.statuses.add(device)

    def _take_batch(self, device: str, batch: Batch, now: float) -> None:
        record = self.devices[device]
        record.keeps_journal, record.seen_at = True, now
        record.unknown = longest_stretches([*record.unknown, *batch.unknown])
        listed = {(alarm.start, watch_of(alarm)) for alarm in batch.alarms}
        unlisted = [each for each in self.open_alarms.get(device, []) if (each.start, watch_of(each)) not in listed]
        still_open = [alarm for alarm in unlisted if not batch.leaves_out_as_ended(alarm, now)]
        self.open_alarms[device] = still_open + [alarm for alarm in batch.alarms if alarm.end is None]
        self.changes.batches[device] = batch  # one that it replaces got no receipt, and so is sent again

    def _pair_with_evidence(self, device: str) -> None:
        if self.learned.pair_with_evidence(device):
            self.needs_recount = True
            self._uncounted.add(device)

    def _watch(self, device: str, now: float) -> None:
        record, is_pooled = self.devices[device], self.row_of(device) is not None
        watch_health(self, device, now)
        mode = self.verdict(device).mode if is_pooled and record.status.online is not False else None
        if is_pooled:
            watch_readings(self, device, now)
        if mode != record.mode:
            record.mode = mode
            record.is_excused = False
            self.changes.devices.add(device)

    # Devices

    def expire(self, now: float) -> bool:
        """End the shelvings and the concerns whose time is up. Return whether it had to look."""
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
        self._watch(device, now)

    def forget(self, device: str) -> None:
        self.forget_feed(device)
        for by_device in (self.devices, self.recordings, self.learned.recorded, self.own_norms):
            by_device.pop(device, None)

    def forget_feed(self, device: str) -> None:
        """Leave the device only its recordings, and what the user has set."""
        before = self.devices[device]
        self.devices[device] = DeviceRecord(
            RETIRED if before.is_retired else UPLOADED,
            has_feed=False,
            shelved_until=before.shelved_until,
            is_retired=before.is_retired,
            counters=before.counters,
        )
        self.learned.forget_feed(device)
        changes = self.changes
        for by_device in (self.open_alarms, changes.snapshots, changes.evidence, changes.batches, changes.receipts):
            by_device.pop(device, None)
        self.shares.forget(device)
        for devices in (changes.devices, changes.removed_feeds, changes.past_snapshots):
            devices.add(device)
        self.recount_for_user()

    def whole_snapshots(self, feeds: Mapping[str, KeptSnapshot]) -> dict[str, KeptSnapshot]:
        """Return these snapshots of the devices' feeds, each together with all else that its device has shown."""
        return self.learned.wholes(feeds, self._settled_channels(), self._aliases)

    def snapshot_of(self, device: str) -> KeptSnapshot | None:
        is_alone = device not in self.learned.former and device not in self.learned.recorded
        settled = () if is_alone else self._settled_channels()
        return self.learned.whole_of(device, self.learned.latest, settled, self._aliases)

    def channels_of(self, device: str) -> tuple[Channel, ...]:
        """Return the channels that the device has now, under the group's names for them."""
        snapshot = self.learned.present_of(device, self._aliases)
        return snapshot.channels if snapshot else ()

    def has_its_channels(self, device: str) -> bool:
        """Whether the device has, or has had, the channels on which the modes are found."""
        snapshot, channels = self.snapshot_of(device), self.registry.channels
        if not snapshot or not channels or snapshot.channels == channels:
            return True
        context = named_among(channels, self.registry.settings.knowledge.context_channels)
        without_context = [channel for channel in channels if channel.name not in context]
        return any(places_if_pooled(own, snapshot.channels) for own in (channels, without_context))

    def can_judge(self, device: str) -> bool:
        """Whether the device's gateway can label its samples by some channel, or the host its snapshots by all."""
        own, channels = self.channels_of(device), self.registry.channels
        if not own or not channels or own == channels:
            return True
        return bool(shared_places(channels, own) if self.devices[device].progress else places_if_pooled(channels, own))

    def row_of(self, device: str) -> int | None:
        """Return its row in the result's arrays; None unless the device is pooled."""
        return self.result.device_rows.get(device) if self.result else None

    def verdict(self, device: str) -> Verdict:
        """Return the device's own word while it is online; otherwise, as for a board, what its last snapshot shows."""
        record, row = self.devices[device], self.row_of(device)
        if record.verdict and record.status.online and record.verdict.mode in (NO_MODE, *self.mode_ids) and self.result:
            return record.verdict
        if self.result is None or row is None:
            return Verdict(NO_MODE, unfamiliar=False)
        label = self.result.latest_labels[row]
        return Verdict(self.mode_ids[label] if label >= 0 else NO_MODE, bool(self.is_unfamiliar[row]))

    def take_like_tags(self, channels: tuple[Channel, ...]) -> None:
        """Guess whether a new device's tags are the group's, but for their number. The user can undo the guess."""
        others = chain(self.learned.latest.values(), *islice(self.learned.recorded.values(), 1))
        known = self.registry.channels or next((each.channels for each in others), channels)
        if known != channels:
            settings = self.registry.settings
            knowledge = with_like_tags(settings.knowledge, known, channels, bool(self._settled_channels()))
            if knowledge != settings.knowledge:
                self.set_count_settings(replace(settings, knowledge=knowledge))

    def take_first_zone(self, zone: str) -> None:
        """Give a new group the zone of its first recording or gateway, unless it has one."""
        settings = self.registry.settings
        with suppress(Refusal):
            if find_zone(zone) and not settings.knowledge.timezone:
                self.set_count_settings(replace(settings, knowledge=replace(settings.knowledge, timezone=zone)))

    @property
    def _aliases(self) -> dict[str, str]:
        return self.registry.settings.knowledge.renamed_channels

    def _settled_channels(self) -> tuple[Channel, ...]:
        """Return the group's channels once the user has named, accepted or made a mode on them."""
        return self.registry.channels if any(mode.is_claimed for mode in self.registry.comparable) else ()

    # Counts

    def set_count_settings(self, settings: CountSettings) -> None:
        self.registry.settings = settings
        self.recount_for_user()
        self.changes.registry = True

    def replace_registry(self, registry: ModeRegistry) -> None:
        """Take another registry. The last count's labels mean nothing to it, so there is no plan until the next."""
        self.registry = registry
        self.result = None
        self.mode_ids = []
        self.changes.all_views = True
        self.set_count_settings(registry.settings)

    def recount_for_user(self) -> None:
        """Ask for a count whose result the user waits for, after an edit."""
        self.needs_recount = True
        self._edits += 1

    @property
    def awaits_count(self) -> bool:
        return self._counted_edits < self._edits

    def is_counting(self, device: str) -> bool:
        """Whether the modes have yet to be found from its latest snapshot."""
        return device in self._uncounted or device in self._being_counted or self.awaits_count

    def start_count(self, most_pooled: float = np.inf) -> CountJob:
        self.needs_recount = False
        self._being_counted, self._uncounted = self._being_counted | self._uncounted, set()
        registry, settled = self.registry, self._settled_channels()
        if settled and (added := added_to_all(settled, self.learned.channels_to_count(self._aliases))):
            settled += added
            registry.settings = registry.settings.ignoring([channel.name for channel in added])
        self._counting = self._edits, registry.settings
        return CountJob(
            snapshots=self.learned.wholes(self.learned.countable, settled, self._aliases),
            known_channels=[settled or registry.channels, *(mode.channels for mode in registry.modes.values())],
            is_settled=bool(settled),
            settings=registry.settings,
            # Recordings do not flap, and must give the same modes in whatever order they came.
            previous_count=registry.best_count if self.learned.countable else 0,
            census=self._census,
            most_pooled=most_pooled,
        )

    def finish_count(self, counted: Counted, now: float) -> None:
        (edits, settings), registry = self._counting, self.registry
        if settings != registry.settings:  # the user has changed them meanwhile, so another count follows
            return
        panel = counted if isinstance(counted, PanelCount) else None
        result = counted.result if isinstance(counted, PanelCount) else counted
        self._census = panel.census if panel else None
        self.needs_recount |= bool(panel and panel.is_provisional)
        shown, before = self.labelling, registry.labelling
        if result:
            self._take_added_channels(result)
        self.mode_ids, events = take_count(registry, result)
        if result:
            is_edited = settings.shaping != self._counted_settings.shaping
            renew_labelling(registry, result, self.mode_ids, is_edited, is_live=bool(self.learned.countable or panel))
        if before and registry.labelling and before.rules != registry.labelling.rules:
            for mode in registry.modes.values():  # other rules cut other stays
                mode.rhythm = None
        self.result, self.counted_at = result, now
        self._counted_edits, self._counted_settings, self._being_counted = edits, settings, set()
        self.problems.discard(GroupProblem.COUNT_FAILED)
        registry.best_count = result.count.best if result else 0
        has_same_edit = shown and self.labelling and shown.edit == self.labelling.edit
        self.shares.take_count(result, self.mode_ids, has_new_edit=not has_same_edit)
        self.changes.registry = True
        self.changes.events += [(now, event) for event in events]
        self.judge_latest_samples()
        changed = panel.changed if panel and shown is self.labelling else None
        self.changes.all_views |= changed is None
        for device in self.devices.keys() if changed is None else self.devices.keys() & changed:
            self.changes.views.add(device)
            self._watch(device, now)

    def _take_added_channels(self, result: CountResult) -> None:
        settled = self._settled_channels()
        added = len(result.channels) - len(settled)
        if settled and added > 0 and places_of(settled, result.channels) == list(range(len(settled))):
            widening = Widening(result.channels, added, result.counted_shapes)
            widening.widen(self.registry)
            self.own_norms = {device: widening.own_norms(message) for device, message in self.own_norms.items()}
            self.changes.own_norms |= self.own_norms.keys()

    def fail_count(self) -> None:
        self.problems.add(GroupProblem.COUNT_FAILED)
        (self._counted_edits, _), self._being_counted = self._counting, set()

    def judge_latest_samples(self) -> None:
        if self.result and (model := self.model()):
            self.is_unfamiliar = baseline_score(self.result.latest_places, model) > 1

    @property
    def shown_modes(self) -> list[Mode]:
        """The current modes, but for those to which the user's rules have left no reading."""
        modes, shares = self.registry.current, self.shares.of_modes
        if self.awaits_count or not any(mode.rule_name for mode in modes):
            return modes
        return [mode for mode in modes if mode.rule_name or shares.get(mode.id, 1)]

    @property
    def labelling(self) -> Labelling | None:
        return self.registry.labelling if self.result else None

    def model(self) -> FleetModel | None:
        """Return the model as the gateways have it."""
        return model_of(self.registry).as_received() if self.labelling else None

    def plan(self) -> Plan | None:
        return plan_of(self.registry, self.own_norms) if self.labelling else None
