"""A group's stored alarms and incidents, as views. Each runs on the thread that owns the state."""

from dataclasses import replace

from modeswarm_host.alarms.incidents import find_incidents
from modeswarm_host.core.state import HostState
from modeswarm_host.storage.alarms import Origin, Wanted
from modeswarm_host.views.alarms import AlarmsView, AlarmView, alarm_view
from modeswarm_host.views.incidents import IncidentView, incident_view

_MOST_GROUPED = 20_000  # alarms, the latest


def alarms(state: HostState, name: str, wanted: Wanted, most: int) -> AlarmsView:
    raised: list[AlarmView] = []
    withdrawn: list[AlarmView] = []
    for number, device, alarm, acknowledged, note, origin, is_withdrawn in state.database.alarms.latest(
        name, wanted, most
    ):
        registry = state.groups[name].registry
        view = alarm_view(number, device, alarm, registry.reason_of(alarm), acknowledged, note)
        is_normal = acknowledged and number in registry.lessons
        (withdrawn if is_withdrawn else raised).append(replace(view, normal=is_normal, live=origin == Origin.FEED))
    total, still_open = state.database.alarms.count(name, wanted)
    return replace(AlarmsView.of(raised, withdrawn), total=total, open=still_open)


def incidents(state: HostState, name: str, wanted: Wanted) -> list[IncidentView]:
    """Those that reach into the wanted time, each with all its alarms."""
    latest = state.database.alarms.latest(name, Wanted(wanted.search, wanted.device), _MOST_GROUPED)
    stored = {each.id: each for each in latest if not each.is_withdrawn}
    since: dict[str, float] = {}
    for each in stored.values():
        since[each.device] = min(each.alarm.start, since.get(each.device, each.alarm.start))
    numbered = ((each.id, each.device, each.alarm) for each in stored.values())
    views = []
    for incident in find_incidents(
        numbered, lambda device: state.hours.stays(state.groups[name], device, since[device], 1e11)
    ):
        registry, own = state.groups[name].registry, [stored[number] for number in incident.numbers]
        services = (time for device, time in registry.settings.knowledge.services if device == incident.device)
        if incident.has_settled:  # a service ends it, as it ends an alarm
            incident.end = min((time for time in services if time >= incident.last_in_alarm), default=None)
        notes = "; ".join(dict.fromkeys(each.note for each in own if each.note))
        mode = registry.title_of(incident.worst.mode)
        view = incident_view(incident, registry.reason_of, mode, any(each.acknowledged for each in own), notes)
        views.append(replace(view, live=any(each.origin == Origin.FEED for each in own)))
    views = [each for each in views if each.start <= wanted.end and (each.end is None or each.end >= wanted.start)]
    return sorted(views, key=lambda view: view.end is not None)
