"""What the user has accepted as normal, and the baseline that it makes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
from msgspec.structs import replace

from modeswarm_edge.errors import Refusal
from modeswarm_edge.judging.judge import assign
from modeswarm_edge.judging.recognise import unfamiliarity
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.baseline import Baseline, Norm, Rhythm
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.rules import ModeRule
from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.alarms.norms import ROOM, NormMaker, is_too_short, taught_norm
from modeswarm_host.alarms.parameters import DEFAULTS, Parameters
from modeswarm_host.counting.grouping import OUTLIER
from modeswarm_host.counting.limits import read_limit
from modeswarm_host.counting.loads import is_outdoors
from modeswarm_host.fleet.modes import Mode, ModeRegistry
from modeswarm_host.fleet.result import CountResult
from modeswarm_host.fleet.shapes import Outline, join

OwnNorms = dict[str, list[Norm]]  # by device, where it has enough samples of its own
_MOST_WITH_OWN_NORMS = 200  # devices; a larger group is judged by the fleet's norms
_TAUGHT_MARGIN = 1.5  # times a stay or a cycle that the user has called normal


def accept(
    mode: Mode, result: CountResult | None, label: int | None, faults: Sequence[Alarm], parameters: Parameters
) -> OwnNorms:
    """Accept the mode as normal, leaving out the readings of these alarms. What the user has taught it stays.

    `label` is its place in the result, if it has one.
    """
    has_prototypes = result is not None and label is not None and (result.count.of_prototypes == label).any()
    if mode.rule_name and not has_prototypes:
        mode.inherits_acceptance = True
        return {}
    before, outline = mode.baseline, mode.shown_shape.outline.core()
    mode.baseline = outline.only(~_is_fault(outline.centres, mode, before, faults)) or before
    mode.norms = []
    mode.rhythm = None
    if not result or label is None:
        return {}
    prototypes = np.concatenate([summary.prototypes for summary in result.summaries])
    labels = np.where(_is_fault(prototypes, mode, before, faults), OUTLIER, result.count.of_prototypes)
    labels = labels if (labels == label).any() else result.count.of_prototypes
    return _give_norms(
        mode, dict(zip(result.counted, result.summaries, strict=True)), labels, label, result.count.modes, parameters
    )


def accept_only(mode: Mode, summaries: Mapping[str, Summary], model: FleetModel) -> OwnNorms:
    """Accept the mode as these summaries of a good time have it. A mode that they do not have is not normal."""
    labels = assign(np.concatenate([summary.prototypes for summary in summaries.values()]), model)
    mode.baseline, mode.norms, mode.rhythm, mode.inherits_acceptance = None, [], None, False
    if not (labels == mode.id).any():
        return {}
    own = _give_norms(mode, summaries, labels, mode.id, len(model.names))
    centres, scales, samples = map(
        np.array, zip(*((each.centre, each.scale, each.samples) for each in mode.norms), strict=True)
    )
    mode.baseline = Outline(centres, scales, samples / samples.sum())
    return own


def _give_norms(
    mode: Mode,
    summaries: Mapping[str, Summary],
    labels: np.ndarray,
    label: int,
    modes: int,
    parameters: Parameters = DEFAULTS,
) -> OwnNorms:
    room = ROOM // modes
    mode.norms = NormMaker(list(summaries.values()), labels, parameters).norms(label, mode.id, room)
    if not 1 < len(summaries) <= _MOST_WITH_OWN_NORMS or mode.norms[0].correlation is None:
        return {}
    own_labels = np.split(labels, np.cumsum([len(summary.weights) for summary in summaries.values()])[:-1])
    return {
        device: NormMaker([summary], own, parameters).norms(label, mode.id, room)
        for (device, summary), own in zip(summaries.items(), own_labels, strict=True)
        if not is_too_short(summary.weights[own == label].sum(), len(mode.channels))
    }


def _is_fault(points: np.ndarray, mode: Mode, accepted: Outline | None, alarms: Sequence[Alarm]) -> np.ndarray:
    """Return which points lie outside what was accepted, and beyond the band of an alarm of this mode."""
    is_fault = np.zeros(len(points), bool)
    if not accepted:
        return is_fault
    places = {channel.name: place for place, channel in enumerate(mode.channels)}
    for alarm in alarms:
        for blame in alarm.channels[:1] if alarm.mode == mode.id and alarm.kind in ("reading", "relation") else ():
            offsets = points[:, places[blame.name]] - blame.expected if blame.name in places else 0
            is_fault |= offsets * np.sign(blame.value - blame.expected) > abs(blame.tolerance)
    return is_fault & (unfamiliarity(points, accepted.centres, accepted.spreads) > 1)


def teach(mode: Mode, alarm: Alarm) -> None:
    """Widen an accepted mode so that this alarm would not have come."""
    taught = mode.taught_rhythm
    if alarm.kind == "stay":
        mode.taught_rhythm = taught._replace(longest_stay=max(taught.longest_stay, _TAUGHT_MARGIN * alarm.seconds))
    elif alarm.kind == "starts":
        cycle = alarm.seconds / _TAUGHT_MARGIN**2
        mode.taught_rhythm = taught._replace(shortest_cycle=min(taught.shortest_cycle or cycle, cycle))
    else:
        readings = Outline(np.array([alarm.centre]), np.array([alarm.spread]), shares=np.ones(1))
        mode.taught = join([mode.taught, readings])


def unteach(registry: ModeRegistry, alarm: Alarm) -> None:
    """Take back a lesson that the registry no longer has. Its readings may have passed to another mode since."""
    for mode in registry.modes.values():
        if alarm.kind in ("stay", "starts") and mode.id == alarm.mode:
            mode.taught_rhythm = Rhythm()
            for other in chain.from_iterable(registry.lessons.values()):
                if other.kind in ("stay", "starts") and other.mode == mode.id:
                    teach(mode, other)
        elif mode.taught and len(alarm.centre) == len(mode.channels):
            is_other = [not np.allclose(centre, alarm.centre) for centre in mode.taught.centres]
            mode.taught = mode.taught.only(np.array(is_other))


def with_all_channels(alarm: Alarm, mode: Mode) -> Alarm:
    """Give the alarm's readings the mode's own in each channel that its device lacked."""
    is_known = np.array([channel.name not in alarm.lacking for channel in mode.channels])
    if not alarm.lacking or not is_known.sum() == len(alarm.centre) == len(alarm.spread):
        return alarm
    centre, spread = mode.shown_shape.centre.copy(), mode.shown_shape.spread.copy()
    centre[is_known], spread[is_known] = alarm.centre, alarm.spread
    return replace(alarm, centre=centre.tolist(), spread=spread.tolist(), lacking=[])


def pooled_alarm(alarms: Sequence[Alarm]) -> Alarm:
    """Return one alarm that has the readings of all these, which are of one mode."""
    centres, spreads = np.array([alarm.centre for alarm in alarms]), np.array([alarm.spread for alarm in alarms])
    spread = np.sqrt(centres.var(axis=0) + (spreads**2).mean(axis=0))
    return replace(alarms[0], centre=centres.mean(axis=0).tolist(), spread=spread.tolist())


def accepted_outline(mode: Mode) -> Outline | None:
    """Return the outline by which boards are judged."""
    taught = mode.taught
    widened = taught and Outline(taught.centres, np.maximum(taught.spreads, mode.shown_shape.spread), taught.shares)
    return join([mode.baseline, widened]) if widened else mode.baseline


def baseline_of(registry: ModeRegistry) -> Baseline:
    accepted = [mode for mode in registry.comparable if mode.is_accepted]
    all_norms = [norm for mode in accepted for norm in mode.norms]
    knowledge = registry.settings.knowledge
    return Baseline(
        channels=registry.channels,
        norms=[norm._replace(mode=mode.id) for mode in accepted for norm in _norms_of(mode, all_norms)],
        rhythms={mode.id: _widened(mode.rhythm, mode.taught_rhythm) for mode in accepted if mode.rhythm},
        unaccepted=tuple(mode.id for mode in registry.current if accepted and not mode.is_accepted),
        context=context_of(registry),
        sensitivity=max(0.1, knowledge.sensitivity / (registry.worth.widening if registry.worth else 1)),
    )


def _norms_of(mode: Mode, all_norms: list[Norm]) -> list[Norm]:
    """Return the mode's norms, with one for each lesson.

    A mode with a baseline and no norms is judged by its outline, which then holds what was taught too.
    """
    patterns = mode.norms if mode.baseline else all_norms
    norms = list(mode.norms)
    for centre, spread in (
        zip(mode.taught.centres, mode.taught.spreads, strict=True) if mode.taught and patterns else ()
    ):
        distances = [np.linalg.norm((centre - norm.centre) / norm.scale) for norm in patterns]
        norms.append(taught_norm(patterns[int(np.argmin(distances))], centre, spread))
    return norms


def _widened(rhythm: Rhythm, taught: Rhythm) -> Rhythm:
    longest_stay = max(rhythm.longest_stay, taught.longest_stay) if rhythm.longest_stay else 0.0
    return Rhythm(longest_stay, min(rhythm.shortest_cycle, taught.shortest_cycle or np.inf))


def context_of(registry: ModeRegistry) -> tuple[int, ...]:
    """Return the places of the channels that raise no alarm. The weather is never at fault, unless it is counted."""
    knowledge, counted = registry.settings.knowledge, map(str.casefold, registry.settings.knowledge.counted_channels)
    weather = {channel.key for channel in registry.channels if is_outdoors(channel)}.difference(counted)
    keys = {*map(str.casefold, knowledge.context_channels), *(weather if len(weather) < len(registry.channels) else ())}
    return tuple(place for place, channel in enumerate(registry.channels) if channel.key in keys)


def limits_of(registry: ModeRegistry) -> dict[str, ModeRule]:
    """Return the limits by their text. One that names a lost channel or mode is left out."""
    limits = {}
    for text in registry.settings.knowledge.limits:
        with suppress(Refusal, IndexError):
            _, condition, name = read_limit(text, registry.channels)
            ids = [mode.id for mode in registry.current if mode.is_called(name)] if name else [NO_MODE]
            limits[text] = ModeRule(ids[0], condition)
    return limits
