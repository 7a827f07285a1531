"""How the parts of a device's history are added, removed and renewed. Each runs on the thread that owns the state."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from modeswarm_edge.errors import Refusal
from modeswarm_host.core.rhythms import find_rhythms
from modeswarm_host.core.state import HostState
from modeswarm_host.fleet import uploading
from modeswarm_host.fleet.changes import Rejudged
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.kept import KeptSnapshot
from modeswarm_host.fleet.recordings import JudgedBy, Part
from modeswarm_host.history.totals import Totals
from modeswarm_host.storage import upload_files

log = logging.getLogger(__name__)


def set_parts(state: HostState, group: str, device: str, parts: tuple[Part, ...]) -> None:
    """Give a device these recordings. One that is left with no part at all is forgotten."""
    if parts and (limit := state.capacity.limit_passed(group, device)):
        raise Refusal(f"the host is at its limit of {limit}")
    edited = state.group(group)
    if not parts and not (device in edited.devices and edited.devices[device].has_feed):
        state.forget_devices(group, [device])
        return
    if parts and not edited.devices and (zone := parts[0].reading.timezone):
        edited.take_first_zone(zone)
    uploading.set_parts(edited, device, parts)
    state.commit_command(edited, is_edit=False)


def hand_over(state: HostState, old: tuple[str, str], new: tuple[str, str]) -> None:
    """Forget a device whose recordings another has got. What the user said of it goes along, within its group."""
    (source, before), (target, after) = ((state.existing(group), device) for group, device in (old, new))
    state.database.hand_over_notes(old, new)
    if source is target:
        told = source.registry.settings.knowledge.with_device_renamed(before, after)
        source.set_count_settings(replace(source.registry.settings, knowledge=told))
        if before in source.own_norms:
            source.own_norms.setdefault(after, source.own_norms[before])
            source.changes.own_norms.add(after)
    state.forget_devices(source.name, [before])


def read_in_plant_zone(state: HostState, group: str) -> None:
    edited = state.existing(group)
    zone = edited.registry.settings.knowledge.timezone or None
    for device, own in list(edited.recordings.items()):
        parts = tuple(replace(part, reading=replace(part.reading, timezone=zone)) for part in own.parts)
        uploading.set_parts(edited, device, parts)
    state.commit_command(edited, is_edit=False)


def add_context(state: HostState, group: str, names: Sequence[str]) -> None:
    edited = state.existing(group)
    settings = edited.registry.settings
    context = tuple(dict.fromkeys([*settings.knowledge.context_channels, *names]))
    edited.set_count_settings(replace(settings, knowledge=replace(settings.knowledge, context_channels=context)))
    state.commit_command(edited)


def take_learned(
    state: HostState,
    group: str,
    device: str,
    parts: tuple[Part, ...],
    described: tuple[Part, ...],
    snapshots: Sequence[KeptSnapshot],
) -> None:
    """Take in what was learned from a device's recordings.

    `described` are the same parts, with the rows and the times that were found in them.
    """
    if edited := _if_unchanged(state, group, device, parts):
        uploading.take_learned(edited, device, described, snapshots, state.now)
        state.commit(edited)


def take_judged(
    state: HostState,
    group: str,
    device: str,
    parts: tuple[Part, ...],
    judged_by: JudgedBy,
    judged: Rejudged,
    row_totals: Totals | None,
) -> None:
    """Take in the days and alarms of a device's recordings.

    `row_totals` are those of recordings without dates, which have no days.
    """
    if edited := _if_unchanged(state, group, device, parts):
        uploading.take_judged(edited, device, judged_by, judged, row_totals)
        state.save(edited)
        if find_rhythms(edited, state.hours, state.now):
            state.commit(edited)


def take_problem(state: HostState, group: str, device: str, parts: tuple[Part, ...], problem: str) -> None:
    if edited := _if_unchanged(state, group, device, parts):
        edited.recordings[device].problem = problem
        edited.changes.views.add(device)
        state.save(edited)


def adopt_earlier_uploads(state: HostState, folder: Path) -> None:
    """Take over the files of earlier releases: those that the database did not list, and each device's copies."""
    for name, device, options_file in upload_files.earlier_parts(folder):
        group = state.groups.get(name)
        has_parts = group and device in group.recordings and group.recordings[device].parts
        if (
            group
            and device in group.devices
            and not has_parts
            and (part := upload_files.read_earlier_part(folder, options_file))
        ):
            uploading.set_parts(group, device, (part,))
            state.save(group)
    for group in state.groups.values():
        for device, recordings in group.recordings.items():
            if copies := [part for part in recordings.parts if not upload_files.is_kept_once(part)]:
                recordings.parts = tuple(_kept_once(folder, part) for part in recordings.parts)
                group.changes.recordings.add(device)
                state.save(group)
                for part in copies:
                    if not state.database.has_part_in(part.file):
                        upload_files.delete(folder, part.file)


def _kept_once(folder: Path, part: Part) -> Part:
    if upload_files.is_kept_once(part):
        return part
    try:
        draft = Path(shutil.copy(folder / part.file, folder / f"draft{upload_files.suffix_of(part.file)}"))
        return replace(part, file=upload_files.store(folder, draft, part.id))
    except OSError as error:
        log.warning("%s stays where it is: %s", folder / part.file, error)
        return part


def _if_unchanged(state: HostState, group: str, device: str, parts: tuple[Part, ...]) -> Group | None:
    """Return the group if the device still has these parts. It may have been forgotten, or the database restored."""
    found = state.groups.get(group)
    return found if found and device in found.recordings and found.recordings[device].parts == parts else None
