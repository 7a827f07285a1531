"""All that a host knows, and every way in which it changes. It has no thread, and is told the time."""

import logging
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.judging.recognise import assign
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE
from modeswarm_edge.protocol.model import FleetModel, encode_model
from modeswarm_edge.protocol.snapshot import Snapshot
from modeswarm_host.counting.settings import CountSettings, Knowledge
from modeswarm_host.fleet.group import DeviceMessage, Group, GroupProblem
from modeswarm_host.fleet.modes import ModeRegistry
from modeswarm_host.fleet.result import CountResult
from modeswarm_host.ingest.messages import DECODERS, Received, Refused
from modeswarm_host.storage.database import Database
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.host import HostView, describe_disk_error
from modeswarm_host.views.timeline import TimelineView, event_views, lane_of

log = logging.getLogger(__name__)

MOST_GROUPS = 100
MOST_DEVICES = 50_000
MOST_VALUES = 50_000_000  # prototypes × channels, over all devices
_SHOWN_REFUSALS = 20
_SHOWN_STAYS = 300
_SHOWN_EVENTS = 200
_MISPLACED_SHARE = 0.02  # of a mode: a model that assigns more than this wrongly is worth sending again


class NotFound(Exception):
    """A request names a group, device or mode that the host does not have."""


class Invalid(Exception):
    """A request asks for what cannot be."""


class HostState:
    """`publish` sends a retained message. A command raises Refusal if its change could not be written."""

    def __init__(self, database: Database, publish: Callable[[str, bytes], None], served: Sequence[str] = ()) -> None:
        self._database = database
        self._publish = publish
        self.groups = {name: group for name, group in database.load().items() if not served or name in served}
        self._values = sum(_size(snapshot) for group in self.groups.values() for snapshot in group.snapshots.values())
        self._sent_models: dict[str, FleetModel] = {}
        self._refusals: dict[topics.Address, str] = {}
        self._refused_messages = 0
        self._recount_seconds: dict[str, float] = {}
        self._disk_error: str | None = None
        self._group_views: dict[str, GroupView] = {}  # of the groups that have not changed since

    def view(self) -> HostView:
        for name in self.groups.keys() - self._group_views.keys():
            self._group_views[name] = GroupView.of(self.groups[name])
        return HostView(
            groups={name: self._group_views[name] for name in self.groups},
            refusals=dict(self._refusals),
            refused_messages=self._refused_messages,
            recount_seconds=dict(self._recount_seconds),
            disk_error=self._disk_error,
        )

    def timeline(self, group: str, devices: Sequence[str], now: float) -> TimelineView:
        if group not in self.groups:
            return TimelineView(lanes=[], events=[])
        return TimelineView(
            lanes=[lane_of(device, self._database.stays(group, device, _SHOWN_STAYS), now) for device in devices],
            events=event_views(self.groups[group].registry, self._database.events(group, _SHOWN_EVENTS)),
        )

    # What the broker and the counting bring

    def take_messages(self, messages: Sequence[Received | Refused], now: float) -> None:
        for message in messages:
            if isinstance(message, Refused):
                self._refuse(message)
            elif limit := self._limit_passed(message):
                self._refuse(
                    Refused(message.address, f"the host is at its limit of {limit}, or add a host with --group")
                )
            elif not topics.is_temporary(message.address.group):
                self._take_message(message, now)
        for name in {message.address.group for message in messages} & self.groups.keys():
            self._save(self.groups[name])

    def send_models_again(self) -> None:
        """A broker that restarted may have kept nothing."""
        self._sent_models = {}
        for group in self.groups.values():
            self._commit(group)

    def finish_count(self, group: Group, result: CountResult | None, seconds: float, now: float) -> None:
        if self.groups.get(group.name) is group:  # it may have been forgotten meanwhile
            group.finish_count(result, now)
            self._recount_seconds[group.name] = seconds
            self._commit(group)

    def fail_count(self, group: Group, error: BaseException) -> None:
        if GroupProblem.COUNT_FAILED not in group.problems:
            log.error("group %r could not be counted", group.name, exc_info=error)
        group.problems.add(GroupProblem.COUNT_FAILED)
        self._group_views.pop(group.name, None)

    # The user's commands

    def edit_mode(self, group: str, mode: int, *, name: str | None = None, accepted: bool | None = None) -> None:
        edited = self.groups.get(group)
        if not edited or mode not in edited.registry.modes:
            raise NotFound(f'group "{group}" has no mode {mode}; /api/fleet lists them')
        edited.edit_mode(mode, name=name, accepted=accepted)
        self._commit_command(edited)

    def steer_count(self, group: str, change: Callable[[CountSettings], CountSettings]) -> None:
        if edited := self.groups.get(group):
            edited.set_count_settings(change(edited.registry.settings))
            self._commit_command(edited)

    def tell_knowledge(self, group: str, knowledge: Knowledge) -> None:
        registry = self.groups[group].registry if group in self.groups else ModeRegistry()
        # What was said of a channel that has since gone may stay.
        lists = [registry.channels, *(mode.channels for mode in registry.modes.values())]
        try:
            knowledge.check(list(dict.fromkeys(channel.name for channels in lists for channel in channels)))
        except Refusal as error:
            raise Invalid(str(error)) from error
        self.steer_count(group, lambda settings: replace(settings, knowledge=knowledge))

    def forget_devices(self, group: str, devices: Sequence[str]) -> None:
        """Their retained messages go too. A device that is still running will come back."""
        if edited := self.groups.get(group):
            for device in edited.devices.keys() & devices:
                self._values -= _size(edited.snapshots.get(device))
                edited.forget(device)
                for kind in DECODERS:
                    self._publish(topics.of_device(group, device, kind), b"")
            self._commit_command(edited)

    def forget_group(self, group: str) -> None:
        if group in self.groups:
            self.forget_devices(group, list(self.groups[group].devices))
            self._database.delete_group(group)
            for table in (self.groups, self._sent_models, self._recount_seconds):
                table.pop(group, None)
            self._publish(topics.model(group), b"")

    def _limit_passed(self, received: Received) -> str | None:
        group, device = self.groups.get(received.address.group), received.address.device
        if not group and len(self.groups) >= MOST_GROUPS:
            return f"{MOST_GROUPS} groups; forget one"
        is_new = not group or device not in group.devices
        if is_new and sum(len(each.devices) for each in self.groups.values()) >= MOST_DEVICES:
            return f"{MOST_DEVICES} devices; forget some"
        replaced = _size(group.snapshots.get(device)) if group else 0
        if self._values - replaced + _size(received.message) > MOST_VALUES:
            return f"{MOST_VALUES} prototype values; forget some devices"
        return None

    def _take_message(self, received: Received, now: float) -> None:
        name, device, _ = received.address
        group = self.groups.get(name) or self.groups.setdefault(name, Group(name))
        self._values -= _size(group.snapshots.get(device))
        group.receive(device, received.message, received.payload, now)
        self._values += _size(group.snapshots.get(device))
        self._refusals.pop(received.address, None)

    def _refuse(self, refused: Refused) -> None:
        self._refused_messages += 1
        if self._refused_messages <= _SHOWN_REFUSALS or self._refused_messages.bit_count() == 1:
            log.warning("refused from %r (%d so far): %s", refused.address.device, self._refused_messages, refused.why)
        self._refusals = dict([*self._refusals.items(), (refused.address, refused.why)][-_SHOWN_REFUSALS:])

    def _save(self, group: Group) -> None:
        self._group_views.pop(group.name, None)
        try:
            self._database.save(group)
            self._disk_error = None
        except sqlite3.Error as error:
            if not self._disk_error:
                log.error("%s", describe_disk_error(str(error)))
            self._disk_error = str(error)

    def _commit(self, group: Group) -> None:
        """Save the group, and send its model if the devices need it."""
        self._save(group)
        model, sent = group.model(), self._sent_models.get(group.name)
        if not model or (sent and not _is_outdated(sent, model, group)):
            return
        self._sent_models[group.name] = model
        message = encode_model(model)
        if len(message) > LARGEST_MESSAGE:
            group.problems.add(GroupProblem.MODEL_TOO_LARGE)
        else:
            group.problems.discard(GroupProblem.MODEL_TOO_LARGE)
            self._publish(topics.model(group.name), message)

    def _commit_command(self, group: Group) -> None:
        self._commit(group)
        if self._disk_error:
            raise Refusal(describe_disk_error(self._disk_error))


def _size(message: DeviceMessage | None) -> int:
    return message.summary.prototypes.size if isinstance(message, Snapshot) else 0


def _is_outdated(sent: FleetModel, model: FleetModel, group: Group) -> bool:
    """Every device downloads each model, so a new one must change some answer."""
    if (sent.channels, sent.names) != (model.channels, model.names):
        return True
    if not np.array_equal(sent.baseline.centres, model.baseline.centres):
        return True
    outlines = {mode.id: mode.shape.outline for mode in group.registry.current}
    misplaced = (outline.shares @ (assign(outline.centres, sent) != mode) for mode, outline in outlines.items())
    return any(share > _MISPLACED_SHARE for share in misplaced)
