"""What the stored history says of single devices: their parts and their latest stays."""

from collections.abc import Sequence

from modeswarm_edge.protocol.journal import UnknownTime, longest_stretches
from modeswarm_edge.protocol.stays import DAY
from modeswarm_edge.rows.stopwatch import SILENT
from modeswarm_host.core.state import HostState
from modeswarm_host.fleet.recordings import LIVE_PART
from modeswarm_host.storage.history import History, Key
from modeswarm_host.views.parts import PartView, part_views
from modeswarm_host.views.timeline import SHOWN_STAYS, Lane, TimelineView, event_views, lane_of

_SHOWN_EVENTS = 200


def timeline(state: HostState, name: str, devices: Sequence[str]) -> TimelineView:
    if name not in state.groups:
        return TimelineView(lanes=[], events=[])
    events = event_views(state.groups[name].registry, state.database.events(name, _SHOWN_EVENTS))
    return TimelineView([lane(state, name, device) for device in devices], events)


def lane(state: HostState, name: str, device: str) -> Lane:
    group, (start, end) = state.existing(name), state.hours.extent(name, device, state.now) or (0, 0)
    seconds = 2 * DAY
    while (stays := state.hours.stays(group, device, end - seconds, end)).starts.sum() < SHOWN_STAYS:
        if end - seconds <= start:
            break
        seconds *= 8
    return lane_of(device, stays, group.devices[device].mode if device in group.devices else None, state.now)


def parts(state: HostState, name: str, devices: Sequence[str]) -> list[PartView]:
    if not (group := state.groups.get(name)):
        return []
    owners: dict[str, list[str]] = {}  # by file
    for device, recordings in group.recordings.items():
        for part in recordings.parts:
            owners.setdefault(part.file, []).append(device)
    views: list[PartView] = []
    for device in (each for each in devices if each in group.devices):
        own = group.recordings[device].parts if device in group.recordings else ()
        views += part_views(device, own, owners)
        if group.devices[device].has_feed:
            views.append(_feed_view(state.database.history, (name, device), group.devices[device].unknown))
    return views


def _feed_view(history: History, key: Key, told: Sequence[UnknownTime]) -> PartView:
    """Return the live feed as a part. A gateway cannot tell of the time in which it did not run."""
    gaps = (
        gap for gap in history.gaps_of_feed(key) if not any(start < gap[1] and end > gap[0] for start, end, _ in told)
    )
    unknown = longest_stretches([*told, *((*gap, SILENT) for gap in gaps)])
    start, end = history.extent(key, of_feed=True) or (None, None)
    return PartView(key[1], LIVE_PART, "The live feed", start, end, None, None, unknown=unknown)
