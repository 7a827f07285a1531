"""Says what an upload would do, before it is made."""

import threading
from collections.abc import Iterator, Sequence

from modeswarm_edge.features.windows import Windows
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.sources.notices import counted
from modeswarm_edge.sources.probing import describe, probe
from modeswarm_edge.sources.source import Source
from modeswarm_host.fleet.devices import places_if_pooled
from modeswarm_host.fleet.recordings import Part
from modeswarm_host.runtime.part_reader import settings_of
from modeswarm_host.runtime.uploads import Upload, is_replaced
from modeswarm_host.storage.upload_files import digest_of
from modeswarm_host.views.group import GroupView


def preview(upload: Upload, group: GroupView | None) -> tuple[str, list[str]]:
    """What is read, and what the user should know first."""
    settings = settings_of(upload.reading)
    source = Source(str(upload.file), settings.source)
    report = probe(source, None, threading.Event())
    start = report["start"] if source.clock.is_unix else None
    new = Part(digest_of(upload.file), upload.name, "", upload.reading, added_at=0, start=start)
    warnings = [] if source.clock.is_unix else ["It has no dates, so it gives modes, but no hours or alarms."]
    if group:
        channels = Windows(source.channels, settings.learner.window, settings.learner.features).channels
        warnings += [*_of_history(upload.device, new, group), *_of_channels(channels, group)]
    return describe(report, source).partition("\n\nTo pin")[0], warnings


def _of_history(device: str, new: Part, group: GroupView) -> Iterator[str]:
    parts = group.parts.get(device, ())
    replaced = next((part for part in parts if is_replaced(part, new)), None)
    if replaced and replaced.id == new.id:
        yield f'"{device}" has this very file already, as {replaced.name}. It is read anew, and counts once.'
    elif replaced:
        yield f'It replaces the earlier {replaced.name} of "{device}", since neither has dates.'
    elif device in group.devices:
        others = counted(len(parts), "recording") if parts else "a live feed"
        yield f'It adds to the history of "{device}", which has {others}. Each moment counts once.'


def _of_channels(channels: Sequence[Channel], group: GroupView) -> Iterator[str]:
    if group.model and not places_if_pooled(group.model.channels, channels):
        theirs = ", ".join(map(str, group.model.channels[:12]))
        yield f'The group "{group.name}" has other channels: {theirs}. For another kind of machine, name a new group.'
