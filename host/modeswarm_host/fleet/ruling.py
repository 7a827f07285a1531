"""Takes a count into the registry: its modes, and over them the modes of the user's rules."""

import numpy as np

from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_host.fleet.labelling import Labelling
from modeswarm_host.fleet.modes import Event, Mode, ModeRegistry
from modeswarm_host.fleet.result import CountResult
from modeswarm_host.fleet.sides import give_first_names, guess_sides


def take_count(registry: ModeRegistry, result: CountResult | None) -> tuple[list[int], list[Event]]:
    """Return the mode id of each label, and the events."""
    names = result.count.edited.rule_names if result else {}
    events = _retire_rules(registry, set(names.values()))
    for mode in registry.modes.values():
        mode.is_hidden = False
        mode.remainder = None
        mode.is_outnamed = not mode.rule_name and mode.name.casefold() in map(str.casefold, names.values())
    if not result:
        return [], events + registry.renew(registry.channels, [])[1]

    counted_ids, counted_events = registry.renew(result.channels, result.counted_shapes)
    registry.counted_ids = counted_ids
    ids = [NO_MODE] * result.count.modes
    for mode_id, heir in zip(counted_ids, result.count.edited.heirs, strict=True):
        mode = registry.modes[mode_id]
        mode.is_hidden = heir == NO_MODE or heir in names
        if not mode.is_hidden:
            ids[heir] = mode_id
            mode.remainder = result.shapes[heir] if names else None
    events += [event for event in counted_events if event.mode in ids or event.mode not in counted_ids]
    for label, name in names.items():
        mode = _mode_of_rule(registry, name, result, label)
        source = registry.modes[counted_ids[result.rule_sources[label]]]
        if not mode.is_current:
            registry.mend_colour(mode)
            mode.is_current = True
            mode.inherits_acceptance = source.is_accepted
            events.append(Event("appeared", mode.id))
        mode.source = source.id
        ids[label] = mode.id
    guess_sides(registry, result, ids)
    give_first_names(registry, result)
    return ids, events


def _retire_rules(registry: ModeRegistry, names: set[str]) -> list[Event]:
    """End the modes of the rules that are gone. What was accepted of one goes to the mode that it was cut from."""
    events = []
    for mode in registry.current:
        if mode.rule_name and mode.rule_name not in names:
            mode.is_current = False
            source = registry.modes.get(mode.source or NO_MODE)
            events.append(Event("merged", mode.id, source.id) if source else Event("vanished", mode.id))
            if source and source.channels == mode.channels:
                registry.hand_on_baseline(events[-1])
            if source and mode.name and not source.name:  # an older release let a rule take over a named mode
                source.name, mode.name = mode.name, ""
            mode.inherits_acceptance = False
    return events


def _mode_of_rule(registry: ModeRegistry, name: str, result: CountResult, label: int) -> Mode:
    shape = result.shapes[label]
    own = sorted((mode for mode in registry.modes.values() if mode.rule_name == name), key=lambda mode: mode.is_current)
    mode = own[-1] if own else registry.create(shape)
    if [channel.key for channel in mode.channels] != [channel.key for channel in result.channels]:
        mode.stop_accepting()
    mode.rule_name = name
    mode.shape = shape
    mode.channels = result.channels
    return mode


def renew_labelling(
    registry: ModeRegistry, result: CountResult, ids: list[int], is_edited: bool, is_live: bool
) -> None:
    """Put the labelling of a new count into force. `ids` are those that `take_count` gave the result's labels."""
    edited, pieces, held = result.count.edited, result.pieces, registry.labelling
    pieces = pieces._replace(mode=np.array([*ids, NO_MODE])[edited.heirs][pieces.mode])
    rules = tuple((ids[rule.mode], rule.condition.text) for rule in edited.rules)
    aliases = registry.settings.knowledge.renamed_channels
    new = Labelling(result.channels, result.gains, pieces, rules, aliases, load=result.load)
    outlines = [shape.outline for shape in result.counted_shapes]
    registry.labelling = held.followed_by(new, outlines, is_edited, is_live) if held else new
