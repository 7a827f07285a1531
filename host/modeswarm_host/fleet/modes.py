"""Modes that last: matches each count's shapes to the modes already known, and says what changed."""

from dataclasses import dataclass, field
from itertools import count
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from modeswarm_edge.values import Channel, order_of
from modeswarm_host.counting.count import Wish
from modeswarm_host.fleet.survey import Outline, Shape

_AKIN = 0.3  # how much of one shape must lie in the other
_LIVE_BONUS = 0.05
_PAST_MODES = 100  # kept in case they return, beside those that the user named or accepted


class Event(NamedTuple):
    kind: Literal["appeared", "split", "merged", "vanished", "unfamiliar"]
    mode: int
    other: int | None = None  # that it split from or merged into
    device: str | None = None  # that turned unfamiliar


@dataclass
class Mode:
    id: int
    colour: int
    channels: tuple[Channel, ...]
    shape: Shape
    live: bool = True
    name: str = ""
    baseline: Outline | None = None  # as it was when accepted, so that a slow fault cannot drag it along

    @property
    def title(self) -> str:
        return self.name or f"Mode {self.id}"


@dataclass
class Ledger:
    """What a group keeps of its modes across counts and restarts."""

    channels: tuple[Channel, ...] = ()
    wish: Wish = field(default_factory=Wish)
    modes: dict[int, Mode] = field(default_factory=dict)
    next_id: int = 1
    count: int = 0  # the last one, before the wish moved it

    @property
    def live(self) -> list[Mode]:
        return [mode for mode in self.modes.values() if mode.live]

    @property
    def comparable(self) -> list[Mode]:
        """The modes, past ones too, that were found on the present channels."""
        as_they_stand = list(range(len(self.channels)))
        return [mode for mode in self.modes.values() if order_of(mode.channels, self.channels) == as_they_stand]

    def renew(self, channels: tuple[Channel, ...], shapes: list[Shape]) -> tuple[list[int], list[Event]]:
        """Take in a count. Returns the id of each shape, and the events."""
        self.channels, before = channels, self.live
        known = self.comparable
        size = len(shapes), len(known)
        within = np.reshape([[m.shape.outline.covers(s.outline) for m in known] for s in shapes], size)
        around = np.reshape([[s.outline.covers(m.shape.outline) for m in known] for s in shapes], size)
        was_live = np.array([mode.live for mode in known], bool)
        kinship = (within + around + _LIVE_BONUS * was_live) * (np.maximum(within, around) >= _AKIN)
        pairs = zip(*linear_sum_assignment(kinship, maximize=True), strict=True)
        matched = {int(label): known[k] for label, k in pairs if kinship[label, k]}

        for mode in before:
            mode.live = mode.id in {kept.id for kept in matched.values()}
        ids, events = [], []
        for label, shape in enumerate(shapes):
            mode = matched.get(label) or self._create(shape, self._free_colour(list(matched.values())))
            if not mode.live:
                parent = _best(within[label] * was_live, [m.id for m in known])
                events.append(Event("split" if parent else "appeared", mode.id, parent))
                if any(other.live and other.colour == mode.colour for other in self.modes.values()):
                    mode.colour = self._free_colour(list(matched.values()))  # its own was given away
            mode.shape, mode.channels, mode.live = shape, channels, True
            ids.append(mode.id)
        column = {mode.id: k for k, mode in enumerate(known)}
        for mode in (mode for mode in before if not mode.live):
            heir = _best(around[:, column[mode.id]], ids) if mode.id in column else None
            events.append(Event("merged" if heir else "vanished", mode.id, heir))
        for mode in [m for m in self.modes.values() if not (m.live or m.name or m.baseline)][:-_PAST_MODES]:
            del self.modes[mode.id]
        return ids, events

    def _free_colour(self, returning: list[Mode]) -> int:
        taken = {mode.colour for mode in returning + [m for m in self.modes.values() if m.live or m.name or m.baseline]}
        return next(c for c in count() if c not in taken)

    def _create(self, shape: Shape, colour: int) -> Mode:
        self.modes[self.next_id] = mode = Mode(self.next_id, colour, self.channels, shape, live=False)
        self.next_id += 1
        return mode


def _best(shares: np.ndarray, ids: list[int]) -> int | None:
    return ids[shares.argmax()] if shares.max(initial=0) > 0.5 else None
