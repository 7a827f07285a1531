"""Cycles, with what was guessed to find them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from modeswarm_edge.protocol.stays import Stays
from modeswarm_host.history.cycles import Cycle, Pauses, find_cycles, guess_pauses
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.modes import ModeView


@dataclass(frozen=True)
class CyclesView:
    """Rests up to `pause` seconds are bridged. Both it and the `resting_mode` are guessed, unless the user set them."""

    cycles: list[Cycle]
    resting_mode: int | None
    pause: float
    fragment_pause: float = 0.0  # up to which a very short run joins the cycle beside it; 0 if the user set the pause


def cycles_view(group: GroupView, histories: Mapping[str, Stays]) -> CyclesView:
    resting = _resting_mode(group)
    if not resting:
        return CyclesView([], None, 0.0)
    pause = group.knowledge.cycle_pause
    pauses = guess_pauses(list(histories.values()), resting.id) if pause is None else Pauses(pause)
    cycles = [each for name, own in histories.items() for each in find_cycles(name, own, resting.id, pauses)]
    return CyclesView(cycles, resting.id, pauses.longest, pauses.reach)


def _resting_mode(group: GroupView) -> ModeView | None:
    """The one with the least power; or else the one whose counted channels lie nearest to zero."""
    modes: Sequence[ModeView] = [mode for mode in group.modes if mode.share] or group.modes
    named = [mode for mode in group.modes if mode.name.casefold() == group.knowledge.resting_mode.casefold()]
    if named or not modes or not group.result:
        return named[0] if named else None
    centres = np.abs([[mode.centre[channel.name] for channel in group.channels] for mode in modes])
    weights = group.power.weights
    if weights is None:
        weights = group.result.count.pooled.has_say / (centres.max(axis=0) + 1e-30)
    return modes[int((centres @ weights).argmin())]
