"""What the user has accepted as normal, and the baseline that it makes."""

from collections.abc import Iterable

import numpy as np

from modeswarm_edge.protocol.baseline import Baseline, Rhythm
from modeswarm_edge.protocol.journal import Alarm
from modeswarm_host.alarms.norms import ROOM, NormMaker, taught_norm
from modeswarm_host.fleet.modes import Mode, ModeRegistry
from modeswarm_host.fleet.result import CountResult
from modeswarm_host.fleet.shapes import Outline

_TAUGHT_MARGIN = 1.5  # times a stay or a cycle that the user has called normal


def accept(mode: Mode, result: CountResult | None, label: int | None) -> None:
    """As it is now. `label` is its place in the result, if it has one."""
    mode.stop_accepting()
    mode.baseline = mode.shape.outline.core()
    if result and label is not None:
        maker = NormMaker(result.summaries, result.count.of_prototypes)
        mode.norms = maker.norms(label, mode.id, room=ROOM // result.count.modes)


def teach(mode: Mode, alarm: Alarm) -> None:
    """Widen an accepted mode so that this alarm would not have come."""
    rhythm = mode.rhythm or Rhythm()
    if alarm.kind == "stay":
        mode.rhythm = rhythm._replace(longest_stay=_TAUGHT_MARGIN * alarm.seconds)
    elif alarm.kind == "starts":
        mode.rhythm = rhythm._replace(shortest_cycle=alarm.seconds / _TAUGHT_MARGIN**2)
    else:
        centre, spread = np.array(alarm.centre), np.array(alarm.spread)
        if mode.norms:
            like = min(mode.norms, key=lambda norm: np.linalg.norm((centre - norm.centre) / norm.scale))
            mode.norms = [*mode.norms, taught_norm(like, centre, spread)]
        piece = Outline(centre[None], np.maximum(spread, mode.shape.spread)[None], shares=np.ones(1))
        mode.add_baseline(piece, mode.norms)


def baseline_of(registry: ModeRegistry) -> Baseline:
    accepted = [mode for mode in registry.comparable if mode.baseline]
    knowledge = registry.settings.knowledge
    return Baseline(
        channels=registry.channels,
        norms=[norm._replace(mode=mode.id) for mode in accepted for norm in mode.norms],
        rhythms={mode.id: mode.rhythm for mode in accepted if mode.rhythm},
        unaccepted=tuple(mode.id for mode in registry.current if accepted and not mode.baseline),
        context=context_of(registry, knowledge.context_channels),
        sensitivity=knowledge.sensitivity,
    )


def context_of(registry: ModeRegistry, names: Iterable[str]) -> tuple[int, ...]:
    keys = {name.casefold() for name in names}
    return tuple(place for place, channel in enumerate(registry.channels) if channel.key in keys)
