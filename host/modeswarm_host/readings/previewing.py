"""Says what an upload would do, before it is made."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from modeswarm_edge.features.windows import Windows
from modeswarm_edge.protocol.channels import Channel, renamed, shared_places
from modeswarm_edge.sources.wording import counted
from modeswarm_host.fleet.context import is_weather
from modeswarm_host.fleet.devices import places_if_pooled
from modeswarm_host.fleet.like_tags import with_like_tags
from modeswarm_host.fleet.recordings import Part
from modeswarm_host.readings.archives import settings_of
from modeswarm_host.readings.contained import contained
from modeswarm_host.readings.placing import fits, fitting_device, fitting_group
from modeswarm_host.readings.surveying import survey
from modeswarm_host.readings.uploads import Upload, is_replaced
from modeswarm_host.storage.upload_files import digest_of
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.modes import ChannelView


@dataclass(frozen=True)
class Preview:
    """How a file would be read. `text` is what `probe` prints, and `warnings` are what the user should know first.

    `channels` are used, and `ignored` has the reason for each other field. `guesses` are settings of [source]. `plot`
    has a few hundred values of the first channels. `devices` are those that `device_by` tells apart.
    """

    device: str
    text: str
    warnings: list[str]
    channels: list[str]
    roles: list[ChannelView]
    ignored: dict[str, str]
    guesses: dict[str, object]
    notices: list[str]
    balance: list[str]
    rows: int
    start: float | None
    end: float | None
    plot: dict[str, list[float]]
    devices: list[str]
    may_be_context: bool
    is_of_another_kind: bool  # than the group that was named
    fitting_group: str
    fitting_device: str


def preview(upload: Upload, groups: Mapping[str, GroupView]) -> Preview:
    group = groups.get(upload.group)
    settings = settings_of(upload.reading)
    found = contained(partial(survey, upload.file, settings.source, upload.reading.told))
    report, schema = found.report, found.schema
    start, end = (report["start"], report["end"]) if found.is_dated else (None, None)
    new = Part(digest_of(upload.file), upload.name, "", upload.reading, added_at=0, start=start)
    warnings = [] if found.is_dated else ["It has no dates, so it gives modes, but no hours or alarms."]
    channels = Windows(found.channels, settings.learner.window, settings.learner.features).channels
    is_apart = not (group and group.model and shared_places(group.model.channels, channels))
    may_be_context = found.is_dated and is_apart and is_weather(upload.name, channels)
    if may_be_context:
        warnings.append("It seems to be the weather, and no machine. It can be context for all the machines.")
    elif group and not upload.reading.is_context:
        warnings += [*_of_history(upload.device, new, group), *_of_channels(channels, schema.ignored, group)]
    is_alien = bool(group and group.model and not may_be_context and not _fits_with_like_tags(group, channels))
    return Preview(
        upload.device,
        text="\n\n".join([found.text, *warnings]),
        warnings=warnings,
        channels=[part.field for each in schema.channels for part in each.parts],
        roles=[ChannelView(each["name"], each["unit"], each["role"]) for each in report["channels"]],
        ignored=schema.ignored,
        guesses=schema.settings(),
        notices=[report["energy"], *report["notices"]],
        balance=found.balance,
        rows=report["rows"],
        start=start,
        end=end,
        plot=found.plot,
        devices=found.devices,
        may_be_context=may_be_context,
        is_of_another_kind=is_alien,
        fitting_group=fitting_group(groups.values(), channels) if is_alien else "",
        fitting_device=fitting_device(group, upload.name, start) if group and not (is_alien or may_be_context) else "",
    )


def _fits_with_like_tags(group: GroupView, channels: tuple[Channel, ...]) -> bool:
    told = with_like_tags(group.knowledge, group.interpretation.channels, channels, is_settled=True)
    return fits(group, renamed(channels, told.renamed_channels))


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


def _of_channels(channels: Sequence[Channel], ignored: Mapping[str, str], group: GroupView) -> Iterator[str]:
    if not group.model:
        return
    theirs = group.model.channels
    aliases = with_like_tags(group.knowledge, theirs, tuple(channels), is_settled=True).renamed_channels
    if aliases != group.knowledge.renamed_channels:
        yield f'Its tags differ from those of "{group.name}" only by a number, so they are taken to be the same.'
    own = renamed(tuple(channels), aliases)
    shared, names = shared_places(theirs, own), ", ".join(map(str, theirs[:12]))
    if 0 < len(shared) < len(theirs):
        missing = (channel for place, channel in enumerate(theirs) if place not in shared)
        lacking = ", ".join(
            str(each) + (f" (it {ignored[each.name]})" if each.name in ignored else "") for each in missing
        )
        cause = f'It lacks {lacking[:300]} of the group "{group.name}", so its modes come from the other channels'
        yield f"{cause}. For another kind of machine, name a new group."
    elif not places_if_pooled(theirs, own):
        yield f'The group "{group.name}" has other channels: {names}. For another kind of machine, name a new group.'
