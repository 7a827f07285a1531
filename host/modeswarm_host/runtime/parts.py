"""How the parts of a device's history are added, removed and renewed. Each runs on the thread that owns the state."""

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

from modeswarm_edge.errors import Refusal
from modeswarm_host.fleet import uploading
from modeswarm_host.fleet.changes import Rejudged
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.kept import KeptSnapshot
from modeswarm_host.fleet.recordings import Part
from modeswarm_host.fleet.shares import Totals
from modeswarm_host.runtime.rhythms import find_rhythms
from modeswarm_host.runtime.state import HostState
from modeswarm_host.storage import upload_files


def set_parts(state: HostState, group: str, device: str, parts: tuple[Part, ...]) -> None:
    """A device that is left with no part at all is forgotten."""
    if parts and (limit := state.limit_passed(group, device)):
        raise Refusal(f"the host is at its limit of {limit}")
    edited = state.group(group)
    if not parts and not (device in edited.devices and edited.devices[device].has_feed):
        state.forget_devices(group, [device])
        return
    settings = edited.registry.settings
    if parts and not edited.devices and not settings.knowledge.timezone:  # a new group has its first file's zone
        knowledge = replace(settings.knowledge, timezone=parts[0].reading.timezone or "")
        edited.set_count_settings(replace(settings, knowledge=knowledge))
    uploading.set_parts(edited, device, parts)
    state.commit_command(edited, is_edit=False)


def take_learned(
    state: HostState,
    group: str,
    device: str,
    parts: tuple[Part, ...],
    described: tuple[Part, ...],
    snapshot: KeptSnapshot,
) -> None:
    """`described` are the same parts, with the rows and the times that were found in them."""
    if edited := _if_unchanged(state, group, device, parts):
        uploading.take_learned(edited, device, described, snapshot, state.now)
        state.commit_command(edited, is_edit=False)


def take_judged(
    state: HostState,
    group: str,
    device: str,
    parts: tuple[Part, ...],
    judged_by: Hashable,
    judged: Rejudged,
    row_totals: Totals | None,
) -> None:
    """`row_totals` are those of recordings without dates, which have no stays."""
    if edited := _if_unchanged(state, group, device, parts):
        uploading.take_judged(edited, device, judged_by, judged)
        if row_totals:
            edited.shares.take_totals(device, row_totals)
        state.commit_command(edited, is_edit=False)
        if find_rhythms(edited, state.hours):
            state.commit_command(edited, is_edit=False)


def take_problem(state: HostState, group: str, device: str, parts: tuple[Part, ...], problem: str) -> None:
    if edited := _if_unchanged(state, group, device, parts):
        edited.recordings[device].problem = problem
        edited.changes.views.add(device)
        state.save(edited)


def adopt_earlier_uploads(state: HostState, folder: Path) -> None:
    """Those from before version 4 of the database, which knew nothing of their files."""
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


def _if_unchanged(state: HostState, group: str, device: str, parts: tuple[Part, ...]) -> Group | None:
    """The device may have been forgotten meanwhile, or the database restored."""
    found = state.groups.get(group)
    return found if found and device in found.recordings and found.recordings[device].parts == parts else None
