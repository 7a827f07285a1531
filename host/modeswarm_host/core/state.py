"""All that a host knows, and how messages, counts and commands change it. It has no thread, and is told the time."""

import logging
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from math import inf

import msgspec
from msgspec.structs import replace

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.journal import UNASKED, Batch, Receipt
from modeswarm_edge.protocol.status import Health, Status
from modeswarm_host.core.broadcast import Publish
from modeswarm_host.core.capacity import Capacity, values_of
from modeswarm_host.core.forgotten import Forgotten
from modeswarm_host.core.gateways import Gateways
from modeswarm_host.core.hours import Hours
from modeswarm_host.core.journals import take_batch
from modeswarm_host.core.ownership import Ownership, begin_lineage
from modeswarm_host.core.refusals import Refusals
from modeswarm_host.core.rhythms import find_rhythms
from modeswarm_host.core.today import raise_counters, today
from modeswarm_host.fleet.count_job import Counted
from modeswarm_host.fleet.group import DeviceMessage, Group, GroupProblem
from modeswarm_host.fleet.notices import Notice
from modeswarm_host.ingest.messages import RESEND, Received, Refused
from modeswarm_host.storage.database import Database
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.host import HostView, describe_disk_error

log = logging.getLogger(__name__)

_ROLL_CALL_SECONDS = 75.0  # after the host has connected, in which a device that is online must be heard
_LISTENING_SECONDS = 10.0  # after it has connected, for its own request to come back behind the retained plans
_JOURNAL_SECONDS = 60.0  # between two requests for the journal of a device that somebody is looking at
_RHYTHM_SECONDS = 3600.0  # between two looks at the history, for accepted modes that have no limits in time yet


class NotFound(Exception):
    """A request names a group, device, mode or alarm that the host does not have."""


class Invalid(Exception):
    """A request asks for what cannot be."""


class DiskError(Refusal):
    """A change could not be written."""


class HostState:
    """A command raises DiskError if its change could not be written."""

    def __init__(self, database: Database, publish: Publish, served: Sequence[str] = ()) -> None:
        self.database = database
        self._publish = publish
        self.groups = {name: group for name, group in database.load().items() if not served or name in served}
        self.capacity = Capacity(self.groups)
        self.now = 0.0
        self._edited: set[str] = set()  # groups whose devices have yet to hear of a command
        self._reworked: set[str] = set()  # groups whose gateways have just gone through their archives
        self._ownership = Ownership(publish)
        self._gateways = Gateways()
        self._listening_ends_at = inf
        self._is_deaf = False
        self._has_heard_anything = False
        self._journals_asked_at: dict[tuple[str, str], float] = {}
        self._forgotten = Forgotten(database, publish)
        self._unheard: set[tuple[str, str]] = set()  # devices that count as online, since the host connected
        self._roll_call_ends_at = 0.0
        self._next_rhythms_at = self._next_todays_at = 0.0
        self._refusals = Refusals()
        self._recount_seconds: dict[str, float] = {}
        self._disk_error: str | None = None
        self._group_views: dict[str, GroupView] = {}
        self._stale: dict[str, set[str]] = {}  # the groups that have changed since, and their devices that have
        self.hours = Hours(database.history)

    def view(self) -> HostView:
        for name in self.groups.keys() - (self._group_views.keys() - self._stale.keys()):
            self._group_views[name] = GroupView.of(
                self.groups[name], self._group_views.get(name), self._stale.get(name, ())
            )
        self._stale = {}
        return HostView(
            groups={name: self._group_views[name] for name in self.groups},
            refusals=dict(self._refusals.latest),
            refused_messages=self._refusals.count,
            recount_seconds=dict(self._recount_seconds),
            disk_error=self._disk_error,
            is_deaf=self._is_deaf,
            of_groups=self._ownership.concerns(self.now),
        )

    def existing(self, name: str) -> Group:
        if name not in self.groups:
            raise NotFound(f'there is no group "{name}"; the groups are {", ".join(self.groups)}')
        return self.groups[name]

    # What the clock, the broker and the counting bring

    def tick(self, now: float, is_connected: bool) -> None:
        """Do what has become due. Call it about once a second."""
        self.now = now
        if is_connected and now >= self._listening_ends_at:
            self._is_deaf = not self._has_heard_anything
            self._end_listening()
        unheard = self._unheard if is_connected and now >= self._roll_call_ends_at else set()
        changed = set()
        for name, device in unheard:
            if name in self.groups and device in self.groups[name].devices:
                status = Status(online=False, health=Health.OFFLINE, detail="not heard since the host connected")
                self.groups[name].receive(device, status, b"", now)
                changed.add(name)
        self._unheard -= set(unheard)
        for name, group in self.groups.items():
            if group.expire(now) or self._disk_error:  # what could not be written is tried again
                changed.add(name)
            if now >= self._next_rhythms_at and find_rhythms(group, self.hours, now):
                changed.add(name)
        if now >= self._next_todays_at:  # Home Assistant takes a silent host for a dead one
            self._next_todays_at = now + topics.TODAY_SECONDS
            for group in self.groups.values():
                self.hours.note(group, [name for name, each in group.devices.items() if each.status.home_assistant])
        if now >= self._next_rhythms_at:
            self._next_rhythms_at = now + _RHYTHM_SECONDS
        for name in changed:
            self.commit(self.groups[name])

    def take_messages(self, messages: Sequence[Received | Refused], now: float) -> None:
        self.now = now
        changed = set()
        for message in messages:
            self._has_heard_anything, self._is_deaf = True, False
            if isinstance(message, Refused):
                self._refusals.note(message)
            elif not topics.is_temporary(message.address.group):
                try:
                    changed |= self._take(message)
                except Exception as error:  # the other messages must go on
                    log.exception("a message from %r could not be taken", message.address.device)
                    self._refusals.note(Refused(message.address, f"{error!r:.200}; the host's log has more"))
        for name in changed & self.groups.keys():
            self.save(self.groups[name])
        for name in self._reworked & self.groups.keys():
            if find_rhythms(self.groups[name], self.hours, now):
                self.commit(self.groups[name])
        self._reworked = set()

    def take_connection(self, now: float) -> None:
        """Ask all devices to report, now that the host has connected.

        A broker that restarted may have kept nothing, not even the last will of a device that died meanwhile.
        """
        self.ask_everyone()
        self._roll_call_ends_at = now + _ROLL_CALL_SECONDS
        self._listening_ends_at = now + _LISTENING_SECONDS
        self._ownership.has_listened = self._has_heard_anything = False
        for name, group in self.groups.items():
            begin_lineage(group, now)
            self._ownership.broadcast.forget_what_was_sent(name)
            self._unheard |= {(name, device) for device, record in group.devices.items() if record.status.online}

    def finish_count(self, group: Group, result: Counted, seconds: float, now: float) -> None:
        if self.groups.get(group.name) is group:  # it may have been forgotten meanwhile
            group.finish_count(result, now)
            self._recount_seconds[group.name] = seconds
            self.commit(group)

    def sum_hours(self, seconds: float) -> None:
        """Sum up the devices' hours for about so many seconds."""
        changed = set()
        for name, device in self.hours.sum_ahead(self.groups, seconds):
            group = self.groups[name]
            self._stale.setdefault(name, set()).add(device)
            raise_counters(group, device, self.hours, self.now)
            changed |= {name} if group.changes.devices else set()
            view = self._group_views.get(name)
            if view and group.devices[device].status.home_assistant and self._ownership.may_speak(name):
                self._publish(
                    topics.of_device(name, device, topics.TODAY), today(group, view, device, self.hours, self.now)
                )
        for name in changed:
            self.save(self.groups[name])

    def fail_count(self, group: Group, error: BaseException) -> None:
        if GroupProblem.COUNT_FAILED not in group.problems:
            log.error("group %r could not be counted", group.name, exc_info=error)
        group.fail_count()
        self._group_views.pop(group.name, None)

    # The user's commands; those that only edit a group are in edits.py

    def commit_command(self, group: Group, is_edit: bool = True) -> None:
        if group.changes.registry and is_edit:
            self._ownership.note_edit(group)
        self.save(group)
        self._edited.add(group.name)
        if self._disk_error:
            raise DiskError(describe_disk_error(self._disk_error))

    def send_edits(self) -> None:
        """Send the plans of the edited groups.

        Call it once commands pause: modes that are accepted one by one must not reach the devices one by one.
        """
        edited, self._edited = self._edited, set()
        for name in edited & self.groups.keys():
            self.commit(self.groups[name])

    def take_over(self, group: str, keeps_theirs: bool) -> None:
        if group not in self.groups or not self._ownership.has_given_way(group):
            raise Invalid(f'no other host has a claim on the group "{group}"')
        self._ownership.take_over(self.groups[group], keeps_theirs)
        self.commit_command(self.groups[group], is_edit=not keeps_theirs)
        self.ask_everyone()  # the journals have waited

    def ask_everyone(self) -> None:
        self._publish(topics.RESEND, b"{}", retain=False)

    def ask_for_journals(self, group: str, devices: Sequence[str]) -> None:
        """Ask for these devices' newest days. Once an hour is too seldom for somebody who is looking at them."""
        recent = {key: at for key, at in self._journals_asked_at.items() if self.now - at < _JOURNAL_SECONDS}
        for device in devices:
            record = self.groups[group].devices.get(device) if group in self.groups else None
            if record and record.keeps_journal and record.status.online and (group, device) not in recent:
                recent[group, device] = self.now
                self._send_receipt(group, device, Receipt(1, UNASKED, 0))
        self._journals_asked_at = recent

    def forget_devices(self, group: str, devices: Sequence[str], keeps_recordings: bool = False) -> None:
        """Forget the devices and their retained messages. A device that is still running will come back."""
        if edited := self.groups.get(group):
            known = edited.devices.keys() & devices
            for device in known:
                self.capacity.values -= values_of(edited, device)
                if keeps_recordings and device in edited.recordings:
                    edited.forget_feed(device)
                else:
                    edited.forget(device)
                if not self._ownership.has_given_way(group):
                    self._forgotten.clear_retained(group, device)
            self._forgotten.add(group, known)
            self.commit_command(edited)

    def forget_group(self, group: str) -> None:
        if group in self.groups:
            self.forget_devices(group, list(self.groups[group].devices))
            self.database.delete_group(group)
            self.hours.forget(self.groups.pop(group))
            self._group_views.pop(group, None)
            self._recount_seconds.pop(group, None)
            self._ownership.forget(group)

    def _end_listening(self) -> None:
        self._listening_ends_at = inf
        self._ownership.has_listened = True
        for group in self.groups.values():
            self.commit(group)

    def _take(self, received: Received) -> set[str]:
        """Apply a message, and return the groups that it may have changed."""
        (group, device, kind), message = received.address, received.message
        if received.address == RESEND:
            if self._listening_ends_at < inf:
                self._end_listening()
        elif message is None:
            self._take_from_host(received)
        elif kind == topics.HELLO and isinstance(message, Batch):
            self._send_receipt(group, device, Receipt(1, message.number, 0))
        elif kind == topics.GATEWAY and isinstance(message, Status):
            return self._take_gateway(device, message)
        elif limit := self.capacity.limit_passed(group, device, message):
            self._refusals.note(
                Refused(received.address, f"the host is at its limit of {limit}, or add a host with --group")
            )
        else:
            self._take_from_device(received.address, message, received.payload, received.is_retained)
            return {group}
        return set()

    def _take_from_host(self, received: Received) -> None:
        name = received.address.group
        concern = self._ownership.hear(received, self.groups.get(name), self.now)
        if concern and (name in self.groups or self.capacity.has_room_for_group):
            self.save(self.group(name))
            with suppress(sqlite3.Error):  # saving the group reports it
                self.database.add_notice(Notice(repr((name, "rival")), f"{name}: {concern.text}"), self.now)

    def _take_gateway(self, gateway: str, status: Status) -> set[str]:
        changed = set()
        for (name, device), in_effect in self._gateways.take_gateway(gateway, status).items():
            if name in self.groups and device in self.groups[name].devices:
                self.groups[name].receive(device, in_effect, b"", self.now, is_retained=True)
                changed.add(name)
        return changed

    def group(self, name: str) -> Group:
        """Return the group of this name, and make it if it is new."""
        if name not in self.groups:
            self.groups[name] = Group(name)
            begin_lineage(self.groups[name], self.now)
        return self.groups[name]

    def _send_receipt(self, group: str, device: str, receipt: Receipt) -> None:
        """Send a receipt, if this host owns the group. No other may, since a gateway drops what is confirmed."""
        if not self._ownership.has_given_way(group):
            payload = msgspec.json.encode(replace(receipt, time=self.now))
            self._publish(topics.of_device(group, device, topics.RECEIPT), payload, retain=False)

    def _take_from_device(
        self, address: topics.Address, message: DeviceMessage, payload: bytes, is_retained: bool
    ) -> None:
        name, device, _ = address
        self._unheard.discard((name, device))
        if self._forgotten.keeps_out(name, device, message, is_retained):
            return
        if isinstance(message, Status):
            message = self._gateways.take_device(name, device, message)
        group = self.group(name)
        if isinstance(message, Batch):
            self._take_batch(group, device, message)
        size_before = values_of(group, device)
        group.receive(device, message, payload, self.now, is_retained)
        self.capacity.values += values_of(group, device) - size_before
        self._refusals.latest.pop(address, None)

    def _take_batch(self, group: Group, device: str, batch: Batch) -> None:
        record = group.record_of_feed(device)
        was_reworking = record.is_reworking(group.judging)
        group.changes.receipts[device] = take_batch(group, device, batch, self.database.history)
        if was_reworking and batch.days:
            group.shares.awaited.add(device)
        is_done = was_reworking and not record.is_reworking(group.judging)
        if is_done and not any(each.is_reworking(group.judging) for each in group.devices.values()):
            self._reworked.add(group.name)

    def save(self, group: Group) -> None:
        changes = group.changes
        if changes.registry and (judging := plan.judging if (plan := group.plan()) else 0) != group.judging:
            group.judging, changes.all_views = judging, True
        self._stale.setdefault(group.name, set()).update(changes.devices, changes.views)
        if changes.all_views:
            self._group_views.pop(group.name, None)
        group.shares.awaited |= changes.rejudged.keys() & group.recordings.keys()
        self.hours.note(group, [*changes.batches, *changes.rejudged, *changes.removed_feeds, *changes.unjudged])
        for device, (before, after, _) in changes.setbacks.items():
            log.warning("%r of group %r went back from %d samples to %d", device, group.name, before, after)
        changes.setbacks = {}
        try:
            self.database.save(group, self.now)
            self._disk_error = None
        except sqlite3.Error as error:
            if not self._disk_error:
                log.error("%s", describe_disk_error(str(error)))
            self._disk_error = str(error)
            return
        for device in (changes.receipts.keys() | changes.behind) & group.devices.keys():
            record = group.devices[device]
            if receipt := changes.receipts.get(device) or (Receipt(1, UNASKED, 0) if record.behind else None):
                receipt.stamp = record.stamps[-1] if record.behind else None
                if record.progress:
                    receipt.is_counting, receipt.judging = group.is_counting(device), group.judging
                self._send_receipt(group.name, device, receipt)

    def commit(self, group: Group) -> None:
        """Save the group, and send its plan if that has changed."""
        self.save(group)
        self._ownership.send_changes(group)
