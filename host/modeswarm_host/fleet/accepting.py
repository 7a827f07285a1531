"""What the user has accepted as normal, and the baseline that it makes."""

from collections.abc import Iterable

import numpy as np

from modeswarm_edge.protocol.baseline import Baseline, Norm, Rhythm
from modeswarm_edge.protocol.journal import Alarm
from modeswarm_host.alarms.norms import ROOM, NormMaker, taught_norm
from modeswarm_host.fleet.modes import Mode, ModeRegistry
from modeswarm_host.fleet.result import CountResult
from modeswarm_host.fleet.shapes import Outline, join

_TAUGHT_MARGIN = 1.5  # times a stay or a cycle that the user has called normal


def accept(mode: Mode, result: CountResult | None, label: int | None) -> None:
    """As it is now; what the user has taught it stays. `label` is its place in the result, if it has one."""
    has_prototypes = result is not None and label is not None and (result.count.of_prototypes == label).any()
    if mode.rule_name and not has_prototypes:
        mode.inherits_acceptance = True
        return
    mode.baseline = mode.shown_shape.outline.core()
    mode.norms = []
    mode.rhythm = None
    if result and label is not None:
        maker = NormMaker(result.summaries, result.count.of_prototypes)
        mode.norms = maker.norms(label, mode.id, room=ROOM // result.count.modes)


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


def accepted_outline(mode: Mode) -> Outline | None:
    """Boards and old gateways are judged by it."""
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
        context=context_of(registry, knowledge.context_channels),
        sensitivity=knowledge.sensitivity,
    )


def _norms_of(mode: Mode, all_norms: list[Norm]) -> list[Norm]:
    """A mode with a baseline and no norms is judged by its outline, which then holds what was taught too."""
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


def context_of(registry: ModeRegistry, names: Iterable[str]) -> tuple[int, ...]:
    keys = {name.casefold() for name in names}
    return tuple(place for place, channel in enumerate(registry.channels) if channel.key in keys)
