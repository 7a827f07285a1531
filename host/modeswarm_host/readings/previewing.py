"""Says what an upload would do, before it is made."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from modeswarm_edge.features.windows import Windows
from modeswarm_edge.protocol.channels import Channel, renamed, shared_places
from modeswarm_edge.protocol.readings import Readings
from modeswarm_edge.rows.track import Block
from modeswarm_edge.sources.notices import counted
from modeswarm_edge.sources.probing import describe, read_until, report_of
from modeswarm_edge.sources.source import Source
from modeswarm_host.fleet.devices import places_if_pooled
from modeswarm_host.fleet.recordings import Part
from modeswarm_host.readings.archives import settings_of
from modeswarm_host.readings.uploads import Upload, is_replaced
from modeswarm_host.storage.upload_files import digest_of
from modeswarm_host.views.group import GroupView

_PLOTTED_ROWS = 400
_PLOTTED_CHANNELS = 4


@dataclass(frozen=True)
class Preview:
    """`text` is what `probe` prints, and `warnings` are what the user should know first.

    `channels` are used, and `ignored` has the reason for each other field. `guesses` are settings of [source].
    `plot` has a few hundred values of the first channels. `devices` are those that `device_by` tells apart.
    """

    device: str
    text: str
    warnings: list[str]
    channels: list[str]
    ignored: dict[str, str]
    guesses: dict[str, object]
    notices: list[str]
    rows: int
    start: float | None
    end: float | None
    plot: dict[str, list[float]]
    devices: list[str]


def preview(upload: Upload, group: GroupView | None) -> Preview:
    settings = settings_of(upload.reading)
    source = Source(str(upload.file), settings.source)
    plotted = []
    for block in map(Block.only_usable, read_until(source, None, threading.Event())):
        if len(block.rows) and block.device == next(iter(source.tracks)):
            plotted.append(_thinned(block.rows[:, :_PLOTTED_CHANNELS]))
    assert source.schema
    report, is_dated = report_of(source), source.clock.is_unix
    start, end = (report["start"], report["end"]) if is_dated else (None, None)
    new = Part(digest_of(upload.file), upload.name, "", upload.reading, added_at=0, start=start)
    warnings = [] if is_dated else ["It has no dates, so it gives modes, but no hours or alarms."]
    if group:
        channels = Windows(source.channels, settings.learner.window, settings.learner.features).channels
        warnings += [*_of_history(upload.device, new, group), *_of_channels(channels, group)]
    columns = _thinned(np.vstack(plotted)).T.tolist() if plotted else []
    return Preview(
        upload.device,
        text="\n\n".join([describe(report, source).partition("\n\nTo pin")[0], *warnings]),
        warnings=warnings,
        channels=[each.field for each in source.schema.channels],
        ignored=source.schema.ignored,
        guesses=source.schema.settings(),
        notices=[report["energy"], *report["notices"]],
        rows=report["rows"],
        start=start,
        end=end,
        plot=dict(zip(map(str, source.channels), columns, strict=False)),
        devices=[name for name in source.tracks if name],
    )


def _thinned(rows: np.ndarray) -> np.ndarray:
    return Readings((), np.arange(len(rows), dtype=float), rows).at_most(_PLOTTED_ROWS).values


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
    if not group.model:
        return
    own, theirs = renamed(tuple(channels), group.model.aliases), group.model.channels
    shared, names = shared_places(theirs, own), ", ".join(map(str, theirs[:12]))
    if 0 < len(shared) < len(theirs):
        lacking = ", ".join(str(channel) for place, channel in enumerate(theirs) if place not in shared)
        cause = f'It lacks {lacking[:300]} of the group "{group.name}", so its modes come from the other channels'
        yield f"{cause}. For another kind of machine, name a new group."
    elif not places_if_pooled(theirs, own):
        yield f'The group "{group.name}" has other channels: {names}. For another kind of machine, name a new group.'
