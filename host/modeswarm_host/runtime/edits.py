"""What a user can change in a group. Each runs on the thread that owns the state, and ends with a commit."""

from collections.abc import Callable
from itertools import chain

from modeswarm_edge.errors import Refusal
from modeswarm_host.counting.settings import CountSettings, Knowledge
from modeswarm_host.fleet.accepting import teach
from modeswarm_host.fleet.modes import ModeRegistry
from modeswarm_host.runtime.rhythms import find_rhythms
from modeswarm_host.runtime.state import HostState, Invalid, NotFound


def edit_mode(
    state: HostState, group: str, mode: int, *, name: str | None = None, accepted: bool | None = None
) -> None:
    edited = state.groups.get(group)
    if not edited or mode not in edited.registry.modes:
        raise NotFound(f'group "{group}" has no mode {mode}; /api/fleet lists them')
    others = (each for each in edited.registry.current if each.id != mode)
    if name and any(each.title.casefold() == name.casefold() for each in others):
        raise Invalid(f'another mode is named "{name}"; choose another name, or merge the two')
    edited.edit_mode(mode, name=name, accepted=accepted, now=state.now)
    if accepted:
        find_rhythms(edited, state.hours)
    state.commit_command(edited)


def steer_count(state: HostState, group: str, change: Callable[[CountSettings], CountSettings]) -> None:
    if edited := state.groups.get(group):
        edited.set_count_settings(change(edited.registry.settings))
        state.commit_command(edited)


def tell_knowledge(state: HostState, group: str, knowledge: Knowledge) -> None:
    registry = state.groups[group].registry if group in state.groups else ModeRegistry()
    # What was said of a channel that has since gone may stay.
    lists = [registry.channels, *(mode.channels for mode in registry.modes.values())]
    try:
        knowledge.check(list(dict.fromkeys(chain(*lists))))
        if group in state.groups:
            state.groups[group].tell(knowledge)
    except Refusal as error:
        raise Invalid(str(error)) from error
    if group in state.groups:
        state.commit_command(state.groups[group])


def edit_alarm(
    state: HostState, group: str, number: int, *, acknowledged: bool | None, note: str | None, normal: bool
) -> None:
    stored = state.database.alarms.find(group, number)
    if not stored:
        raise NotFound(f'group "{group}" has no alarm {number}; /api/alarms lists them')
    edited, alarm = state.groups[group], stored.alarm
    mode = edited.registry.modes.get(alarm.mode)
    if normal and mode and alarm.kind in ("mode", "wear"):
        edit_mode(state, group, mode.id, accepted=True)
    elif normal:
        has_readings = len(alarm.centre) == len(alarm.spread) == len(edited.registry.channels)
        if not mode or not mode.is_accepted or not (has_readings or alarm.kind in ("stay", "starts")):
            raise Invalid("the modes have changed since this alarm, so it cannot be taught; accept a mode instead")
        teach(mode, alarm)
        edited.judge_after_edit(state.now)
        state.commit_command(edited)
    is_acknowledged = (stored.acknowledged or normal) if acknowledged is None else acknowledged
    state.database.alarms.annotate(number, is_acknowledged, stored.note if note is None else note)


def shelve(state: HostState, group: str, device: str, until: float) -> None:
    if (edited := state.groups.get(group)) and device in edited.devices:
        edited.shelve(device, until)
        state.commit_command(edited)
