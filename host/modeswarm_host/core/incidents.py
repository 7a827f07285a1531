"""Lists a group's stored alarms and incidents, as views. Each runs on the thread that owns the state."""

from dataclasses import replace

from modeswarm_host.core.state import HostState
from modeswarm_host.storage.alarms import Origin, Wanted
from modeswarm_host.views.alarms import AlarmsView, AlarmView, alarm_view
from modeswarm_host.views.incidents import IncidentsView, incident_view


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


def incidents(state: HostState, name: str, wanted: Wanted, most: int) -> IncidentsView:
    """Return the incidents that reach into the wanted time."""
    table = state.database.incidents
    views = [incident_view(each, state.groups[name].registry) for each in table.listed(name, wanted, most)]
    return IncidentsView(views, *table.count(name, wanted))
