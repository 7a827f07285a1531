"""Applies the user's changes to a group. Each runs on the thread that owns the state, and ends with a commit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.questions import Stretch
from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.alarms.worth import Worth
from modeswarm_host.core.rhythms import find_rhythms
from modeswarm_host.core.state import HostState, Invalid, NotFound
from modeswarm_host.counting.limits import read_limit
from modeswarm_host.counting.settings import CountSettings, Knowledge
from modeswarm_host.fleet import editing
from modeswarm_host.fleet.accepting import accept_only, pooled_alarm, teach, unteach, with_all_channels
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.modes import FormerNormal, ModeRegistry
from modeswarm_host.storage.alarms import Wanted

_KEPT_NORMALS = 10
_MOST_FAULTS = 2000  # of the latest alarms, whose readings are left out when a mode is accepted again


def edit_mode(
    state: HostState,
    group: str,
    mode: int,
    *,
    name: str | None = None,
    accepted: bool | None = None,
    resting: bool | None = None,
) -> None:
    edited = state.groups.get(group)
    if not edited or mode not in edited.registry.modes:
        raise NotFound(f'group "{group}" has no mode {mode}; /api/fleet lists them')
    others = (each for each in edited.registry.current if each.id != mode and (each.name or each.rule_name))
    if name and any(each.title.casefold() == name.casefold() for each in others):
        raise Invalid(f'another mode is named "{name}"; choose another name, or merge the two')
    was_accepted = accepted and edited.registry.modes[mode].baseline
    faults = (
        [each.alarm for each in state.database.alarms.latest(group, Wanted(), _MOST_FAULTS)] if was_accepted else []
    )
    if resting is not None:
        is_moved_back = resting == (mode in edited.registry.resting_unless_moved)
        edited.registry.modes[mode].told_rests = None if is_moved_back else resting
    editing.edit_mode(edited, mode, name=name, accepted=accepted, now=state.now, faults=faults)
    if accepted:
        find_rhythms(edited, state.hours, state.now)
    state.commit_command(edited)


def steer_count(state: HostState, group: str, change: Callable[[CountSettings], CountSettings]) -> None:
    if edited := state.groups.get(group):
        edited.set_count_settings(change(edited.registry.settings))
        state.commit_command(edited)


def tell_knowledge(state: HostState, group: str, change: Callable[[Knowledge], Knowledge]) -> None:
    registry = state.groups[group].registry if group in state.groups else ModeRegistry()
    knowledge = change(registry.settings.knowledge)
    # What was said of a channel that has since gone may stay.
    lists = [registry.channels, *(mode.channels for mode in registry.modes.values())]
    try:
        knowledge.check(list(dict.fromkeys(chain(*lists))))
        titles = {"", *(rule.name.casefold() for rule in knowledge.rules)}
        for limit in set(knowledge.limits) - set(registry.settings.knowledge.limits):
            mode = read_limit(limit, list(dict.fromkeys(chain(*lists)))).mode
            if mode.casefold() not in titles and not any(each.is_called(mode) for each in registry.current):
                raise Refusal(
                    f'there is no mode "{mode}"; the modes are {", ".join(m.title for m in registry.current)}'
                )
        if group in state.groups:
            serviced = set(knowledge.services) ^ set(registry.settings.knowledge.services)
            state.groups[group].changes.incidents |= {device for device, _ in serviced}
            editing.tell(state.groups[group], knowledge)
    except Refusal as error:
        raise Invalid(str(error)) from error
    if group in state.groups:
        state.commit_command(state.groups[group])


def edit_alarms(
    state: HostState,
    group: str,
    numbers: Sequence[int],
    *,
    acknowledged: bool | None,
    note: str | None,
    normal: bool | None,
) -> None:
    """Acknowledge one alarm or those of an incident, or call them normal. The first keeps the note."""
    found = [stored for number in numbers if (stored := state.database.alarms.find(group, number))]
    if not found:
        raise NotFound(f'group "{group}" has no alarm {numbers[0]}; /api/alarms lists them')
    first = found[0]
    if normal:
        _call_normal(state, group, first.id, [each.alarm for each in found])
    elif normal is False:
        _take_back_normal(state, group, numbers)
    if acknowledged is None:
        acknowledged = bool(first.note) if normal is False else bool(first.acknowledged or normal)
    edited = state.groups[group]
    edited.changes.noted[first.id] = acknowledged, first.note if note is None else note
    edited.changes.incidents.add(first.device)
    state.commit_command(edited)


def _call_normal(state: HostState, group: str, number: int, alarms: list[Alarm]) -> None:
    edited = state.groups[group]
    alike: dict[tuple[int, str], list[Alarm]] = {}
    for alarm in [each for each in alarms if each.kind != "wear"] or alarms:
        alike.setdefault((alarm.mode, "reading" if alarm.kind == "relation" else alarm.kind), []).append(alarm)
    for (mode_id, kind), own in alike.items():
        mode = edited.registry.modes.get(mode_id)
        own = [with_all_channels(each, mode) for each in own] if mode else own
        has_readings = all(len(each.centre) == len(each.spread) == len(edited.registry.channels) for each in own)
        lesson = max(own, key=lambda alarm: alarm.severity)
        if kind in ("limit", "unjudged"):
            raise Invalid("this is not learned, so it cannot be called normal; change the limit, or mend the sensor")
        if mode and kind in ("mode", "wear"):
            edit_mode(state, group, mode.id, accepted=True)
        elif not mode or not mode.is_accepted or not (has_readings or kind in ("stay", "starts")):
            raise Invalid("the modes have changed since this alarm, so it cannot be taught; accept a mode instead")
        else:
            lesson = pooled_alarm(own) if kind == "reading" else lesson
            teach(mode, lesson)
        if kind != "wear":  # the norms from before the drift are gone
            edited.registry.lessons.setdefault(number, []).append(lesson)
    editing.judge_after_edit(edited, state.now)


def _take_back_normal(state: HostState, group: str, numbers: Sequence[int]) -> None:
    edited = state.groups[group]
    for lesson in chain.from_iterable(edited.registry.lessons.pop(number, ()) for number in numbers):
        if lesson.kind != "mode":
            unteach(edited.registry, lesson)
        elif lesson.mode in edited.registry.modes:
            edit_mode(state, group, lesson.mode, accepted=False)
    editing.judge_after_edit(edited, state.now)


def choose_normal(
    state: HostState,
    group: str,
    periods: Sequence[Stretch],
    exceptions: Sequence[Stretch],
    summaries: Mapping[str, Summary],
    is_undo: bool,
) -> None:
    """Accept only the readings of these periods. `summaries` are what the devices have learned from that time alone."""
    edited = state.existing(group)
    if not summaries or not (model := edited.model()):
        raise Invalid(
            "no device has readings from that time; choose other dates, upload a recording, or accept the modes"
        )
    told, former = edited.registry.settings.knowledge, edited.registry.former_normals
    before = FormerNormal(told.normal_periods, told.exceptions, sorted(edited.registry.accepted))
    former[:] = former[:-1] if is_undo else [*former[-_KEPT_NORMALS:], before]
    for mode in edited.registry.comparable:
        editing.set_own_norms(edited, mode.id, accept_only(mode, summaries, model))
    _set_normal_time(state, edited, periods, exceptions)


def undo_first_normal(state: HostState, group: str) -> None:
    """Go back to the modes that were accepted before any dates were chosen, leaving out the readings of the alarms."""
    edited = state.existing(group)
    accepted = edited.registry.former_normals.pop().accepted
    faults = [each.alarm for each in state.database.alarms.latest(group, Wanted(), _MOST_FAULTS)]
    for mode in edited.registry.comparable:
        editing.edit_mode(edited, mode.id, accepted=mode.id in accepted, now=state.now, faults=faults)
    _set_normal_time(state, edited, (), ())


def note_worth(state: HostState, group: str, worth: Worth | None) -> None:
    edited = state.existing(group)
    edited.registry.worth, edited.changes.registry = worth, True
    state.commit_command(edited)


def _set_normal_time(
    state: HostState, edited: Group, periods: Sequence[Stretch], exceptions: Sequence[Stretch]
) -> None:
    settings = edited.registry.settings
    knowledge = replace(settings.knowledge, normal_periods=tuple(periods), exceptions=tuple(exceptions))
    edited.set_count_settings(replace(settings, knowledge=knowledge))
    find_rhythms(edited, state.hours, state.now)
    editing.judge_after_edit(edited, state.now)
    state.commit_command(edited)


def retire(state: HostState, group: str, device: str, is_retired: bool) -> None:
    if (edited := state.groups.get(group)) and device in edited.devices:
        edited.retire(device, is_retired, state.now)
        state.commit_command(edited, is_edit=False)
        if not is_retired:
            state.ask_everyone()


def shelve(state: HostState, group: str, device: str, until: float) -> None:
    if (edited := state.groups.get(group)) and device in edited.devices:
        edited.shelve(device, until)
        state.commit_command(edited)
