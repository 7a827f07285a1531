"""Applies the user's edits to a group's modes: their names, their acceptance, and the rules."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.baseline import Baseline, Norm, decode_baseline, encode_baseline
from modeswarm_host.alarms.parameters import DEFAULTS, Parameters
from modeswarm_host.counting.settings import Knowledge, Step
from modeswarm_host.fleet.accepting import accept
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.modes import Mode
from modeswarm_host.fleet.sides import give_first_names
from modeswarm_host.fleet.uploading import read_as_told
from modeswarm_host.fleet.watching import watch_readings


def edit_mode(
    group: Group,
    mode_id: int,
    *,
    name: str | None = None,
    accepted: bool | None = None,
    now: float = 0.0,
    faults: Sequence[Alarm] = (),
) -> None:
    """Rename a mode, or change whether it is accepted.

    `faults` are the group's past alarms, whose readings are not accepted.
    """
    mode = group.registry.modes[mode_id]
    if name is not None:
        _rename(group, mode, name.strip())
    if accepted:
        _accept(group, mode, faults, DEFAULTS)
    elif accepted is not None:
        mode.stop_accepting()
        set_own_norms(group, mode_id, {})
    if accepted is not None:
        judge_after_edit(group, now)
    group.changes.registry = True


def accept_all(group: Group, parameters: Parameters = DEFAULTS) -> None:
    for mode in group.registry.current:
        _accept(group, mode, (), parameters)


def _accept(group: Group, mode: Mode, faults: Sequence[Alarm], parameters: Parameters) -> None:
    label = group.mode_ids.index(mode.id) if mode.id in group.mode_ids else None
    set_own_norms(group, mode.id, accept(mode, group.result, label, faults, parameters))


def set_own_norms(group: Group, mode_id: int, by_device: Mapping[str, list[Norm]]) -> None:
    channels = group.registry.channels
    for device in (by_device.keys() | group.own_norms.keys()) & group.devices.keys():
        before = decode_baseline(group.own_norms.pop(device)) if device in group.own_norms else None
        kept = before.norms if before and before.channels == channels else []
        if norms := [norm for norm in kept if norm.mode != mode_id] + by_device.get(device, []):
            group.own_norms[device] = encode_baseline(Baseline(channels, norms))
        group.changes.own_norms.add(device)


def tell(group: Group, knowledge: Knowledge) -> None:
    """Give the group the user's knowledge, or raise Refusal if it cannot be obeyed."""
    renamed = group.registry.settings.renamed_rules(knowledge)
    is_read_anew = knowledge.told != group.registry.settings.knowledge.told
    settings, earlier = group.registry.settings.told(knowledge), group.registry.settings.steps
    steps = tuple(step if step in earlier else _with_titles(group, step) for step in settings.told_steps)
    group.set_count_settings(replace(settings, told_steps=steps))
    for device in group.recordings if is_read_anew else ():
        read_as_told(group, device)
    for mode in group.registry.current:
        mode.rule_name = renamed.get(mode.rule_name, mode.rule_name)
    for old, new in renamed.items():
        _follow_name(group, old, new)


def _with_titles(group: Group, step: Step) -> Step:
    model, names = group.model(), [channel.name for channel in group.registry.channels]
    if not model or any(place.keys() != set(names) for place in step.places):
        return step
    modes = assign(np.array([[place[name] for name in names] for place in step.places]), model)
    return replace(step, titles=tuple(map(group.registry.title_of, modes.tolist())))


def judge_after_edit(group: Group, now: float) -> None:
    """Judge the devices again after a change of the baseline. An alarm that only the change causes is no event."""
    group.judge_latest_samples()
    group.changes.all_views = True
    for device, record in group.devices.items():
        record.is_excused = True
        watch_readings(group, device, now)
        mode = group.registry.modes.get(group.verdict(device).mode)
        record.is_excused = bool(mode and not mode.is_accepted and not record.is_alarmed)
    group.changes.registry = True


def _rename(group: Group, mode: Mode, name: str) -> None:
    title = mode.title
    if not mode.rule_name:
        mode.name = name
        mode.named_at = mode.shown_shape.outline.core() if name else None
        mode.is_outnamed = False
    elif name and mode.is_current:
        group.set_count_settings(group.registry.settings.with_rule_renamed(mode.rule_name, name))
        mode.rule_name = name
    if mode.is_current:
        _follow_name(group, title, mode.title)
    if group.result:  # another mode's first name may be this very one
        before = {each.id: each.title for each in group.registry.current}
        give_first_names(group.registry, group.result)
        for each in group.registry.current:
            if each.title != before[each.id] != mode.title:
                _follow_name(group, before[each.id], each.title)


def _follow_name(group: Group, old: str, new: str) -> None:
    settings, channels = group.registry.settings, group.registry.channels
    knowledge = settings.knowledge.with_mode_renamed(old, new, channels)
    if knowledge != settings.knowledge:
        group.set_count_settings(replace(settings, knowledge=knowledge))
