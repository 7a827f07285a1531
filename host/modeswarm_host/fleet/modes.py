"""Modes that last: matches each count's shapes to the modes already known, and says what changed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress, count
from typing import Literal, NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.judging.reasons import reason
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.baseline import Norm, Rhythm
from modeswarm_edge.protocol.channels import Channel, order_of
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.energy import Power
from modeswarm_edge.protocol.model import default_name
from modeswarm_edge.protocol.plan import Owner
from modeswarm_edge.protocol.questions import Stretch
from modeswarm_host.alarms.worth import Worth
from modeswarm_host.counting.limits import read_limit
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet.labelling import Labelling
from modeswarm_host.fleet.likeness import Likeness
from modeswarm_host.fleet.shapes import Outline, Shape, join, nearest_outline
from modeswarm_host.history.interpretation import Interpretation

_CURRENT_BONUS = 0.05  # so that a current mode wins a tie with a past one
_NAMED_BONUS = 1.0  # so that a merged mode goes on under the name that one of its parts has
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
    is_current: bool = True  # the latest count has it
    name: str = ""
    baseline: Outline | None = None  # as it was when accepted, so that a slow fault cannot drag it along
    norms: list[Norm] = field(default_factory=list)  # the same in finer terms; none if an older release accepted it
    rhythm: Rhythm | None = None
    taught: Outline | None = None  # readings that the user has called normal
    taught_rhythm: Rhythm = field(default_factory=Rhythm)  # and the same for stays and cycles
    named_at: Outline | None = None  # the readings that its name was given to
    rule_name: str = ""  # if one of the user's rules makes it, and not the count
    inherits_acceptance: bool = False  # a rule's mode was cut from an accepted one, whose baseline serves it
    source: int | None = None  # the counted mode that most of a rule's mode lies in
    told_rests: bool | None = None  # the user has moved it to that side
    first_name: str = ""  # that the host has made up
    # Each count sets the others anew.
    seems_to_rest: bool = False
    is_hidden: bool = False  # the rules have taken all its samples
    remainder: Shape | None = None  # what the rules leave of it
    is_outnamed: bool = False  # a rule has its name

    @property
    def title(self) -> str:
        if self.is_outnamed:
            return f"{self.name} (outside its rule)"
        return self.rule_name or self.name or self.first_name or default_name(self.id)

    def is_called(self, name: str) -> bool:
        """Whether the user means this mode: by its name, or by its number."""
        return name.casefold() in (self.title.casefold(), default_name(self.id).casefold())

    @property
    def shown_shape(self) -> Shape:
        return self.remainder or self.shape

    @property
    def is_accepted(self) -> bool:
        return bool(self.baseline or self.inherits_acceptance)

    @property
    def is_claimed(self) -> bool:
        """Whether the user has named or accepted it, or made it by a rule."""
        return bool(self.name or self.baseline or (self.rule_name and self.is_current))

    def add_baseline(self, outline: Outline | None, norms: list[Norm]) -> None:
        """Accept these readings too. If a part has no norms, the whole is judged by its outline."""
        if outline:
            has_all_norms = norms and (self.norms or not self.baseline)
            distinct = {norm.centre.tobytes(): norm for norm in (*self.norms, *norms)}
            self.norms = list(distinct.values()) if has_all_norms else []
            self.baseline = join([self.baseline, outline])

    def stop_accepting(self) -> None:
        self.baseline = None
        self.norms = []
        self.rhythm = None
        self.taught = None
        self.taught_rhythm = Rhythm()
        self.inherits_acceptance = False


class FormerNormal(NamedTuple):
    """What was normal before the user chose it by dates."""

    periods: tuple[Stretch, ...]
    exceptions: tuple[Stretch, ...]
    accepted: list[int]


@dataclass
class ModeRegistry:
    """What a group keeps of its modes across counts and restarts."""

    channels: tuple[Channel, ...] = ()
    settings: CountSettings = field(default_factory=CountSettings)
    modes: dict[int, Mode] = field(default_factory=dict)
    next_id: int = 1
    best_count: int = 0  # the last one, before the settings moved it
    owner: Owner = field(default_factory=Owner)  # its lineage is 0 until the running host gives it one
    labelling: Labelling | None = None  # the one in force
    lessons: dict[int, list[Alarm]] = field(default_factory=dict)  # what was called normal, by the id of its alarm
    counted_ids: list[int] = field(default_factory=list)  # of the latest count's labels, before the rules
    worth: Worth | None = None  # of the baseline
    former_normals: list[FormerNormal] = field(default_factory=list)  # the latest last

    @property
    def power(self) -> Power:
        return self.settings.knowledge.power(self.channels)

    @property
    def interpretation(self) -> Interpretation:
        """The terms in which the group's stored stays are read."""
        knowledge, labelling = self.settings.knowledge, self.labelling
        if not labelling:
            return Interpretation(self.channels, knowledge.renamed_channels, knowledge.energy, knowledge.all_roles)
        return Interpretation(
            labelling.channels,
            labelling.aliases,
            knowledge.energy,
            knowledge.all_roles,
            labelling.edit,
            labelling.at_edit,
            labelling.heirs,
        )

    @property
    def current(self) -> list[Mode]:
        """The modes that a sample can be in."""
        return [mode for mode in self.modes.values() if mode.is_current and not mode.is_hidden]

    @property
    def counted(self) -> list[Mode]:
        """The modes that the latest count found, before the rules."""
        return [mode for mode in self.modes.values() if mode.is_current and not mode.rule_name]

    @property
    def comparable(self) -> list[Mode]:
        """The modes, past ones too, that were found on the present channels."""
        same_order = list(range(len(self.channels)))
        return [mode for mode in self.modes.values() if order_of(mode.channels, self.channels) == same_order]

    @property
    def accepted(self) -> set[int]:
        return {mode.id for mode in self.modes.values() if mode.is_accepted}

    @property
    def resting_unless_moved(self) -> set[int]:
        """The ids of the modes that the settings name as resting, or else of those that seem to rest."""
        named = {mode.id for mode in self.current if any(map(mode.is_called, self.settings.knowledge.resting_names))}
        return named or {mode.id for mode in self.modes.values() if mode.seems_to_rest}

    @property
    def resting(self) -> frozenset[int]:
        """The ids of the modes in which the machines rest. What the user has said comes before the guess."""
        guessed, modes = self.resting_unless_moved, self.modes.values()
        return frozenset(m.id for m in modes if (m.id in guessed if m.told_rests is None else m.told_rests))

    def title_of(self, mode_id: int) -> str:
        if mode_id in self.modes:
            return self.modes[mode_id].title
        return "No mode" if mode_id == NO_MODE else default_name(mode_id)

    def reason_of(self, alarm: Alarm, is_timed: bool = True) -> str:
        text = reason(alarm, self.title_of(alarm.mode), dict(self.channels), is_timed)
        for written in self.settings.knowledge.limits if alarm.kind == "limit" else ():
            with suppress(Refusal):
                if ":" in written and (limit := read_limit(written, self.channels)).condition.text == alarm.rule:
                    return f"{limit.name}: {text}".removeprefix(": ")
        return text

    def renew(self, channels: tuple[Channel, ...], shapes: list[Shape]) -> tuple[list[int], list[Event]]:
        """Take in a count's modes, as they are before the rules. Returns the id of each shape, and the events."""
        self.channels = channels
        before = self.counted
        known = [mode for mode in self.comparable if not mode.rule_name]
        ignored = self.settings.knowledge.ignored_keys
        used = [place for place, each in enumerate(channels) if each.key not in ignored] or list(range(len(channels)))
        likeness = Likeness([shape.on(used) for shape in shapes], [mode.shape.on(used) for mode in known])
        was_current = np.array([mode.is_current for mode in known], bool)
        is_named = np.array([bool(mode.name) for mode in known], bool)
        is_accepted = np.array([bool(mode.baseline) for mode in known], bool)
        bonus = _CURRENT_BONUS * (1 * was_current + is_accepted) + _NAMED_BONUS * is_named
        pairs = likeness.pairs(bonus, named_at=[mode.named_at and mode.named_at.on(used) for mode in known])
        matched = {label: known[k] for label, k in pairs.items()}

        returning = list(matched.values())
        for mode in before:
            mode.is_current = mode.id in {kept.id for kept in returning}
        ids, events = [], []
        for label, shape in enumerate(shapes):
            mode = matched.get(label) or self.create(shape, returning)
            if not mode.is_current:
                parent = _mostly_in(likeness.new_in_known[label] * was_current, [each.id for each in known])
                events.append(Event("split" if parent else "appeared", mode.id, parent))
                self.mend_colour(mode, returning)
            mode.shape = shape
            mode.channels = channels
            mode.is_current = True
            ids.append(mode.id)
        column_of = {mode.id: k for k, mode in enumerate(known)}
        for mode in before:
            if not mode.is_current:
                heir = _mostly_in(likeness.known_in_new[:, column_of[mode.id]], ids) if mode.id in column_of else None
                events.append(Event("merged" if heir else "vanished", mode.id, heir))
        for event in sorted(events, key=lambda event: event.kind != "merged"):
            self.hand_on_baseline(event)
        self._forget_oldest_past_modes()
        return ids, events

    def hand_on_baseline(self, event: Event) -> None:
        """Hand what was accepted to the mode in which it lies after this split or merge."""
        if event.other is None:
            return
        mode, other = self.modes[event.mode], self.modes[event.other]
        other.rhythm = None  # its stays are now of another length
        if event.kind == "merged":
            other.add_baseline(mode.baseline, mode.norms)
            other.taught = join([other.taught, mode.taught])
            mode.stop_accepting()
        elif other.baseline and other.baseline.holds(mode.shape.outline) > 0.5:
            is_in_child = self._lies_in(mode, other.baseline.centres)
            norm_is_in_child = self._lies_in(mode, np.array([norm.centre for norm in other.norms]))
            own = list(compress(other.norms, norm_is_in_child))
            # A child may be smaller than a piece or a norm. Then the two share those that hold it.
            mode.add_baseline(
                other.baseline.only(is_in_child) or other.baseline.around(mode.shape.outline), own or other.norms
            )
            other.norms = list(compress(other.norms, ~norm_is_in_child)) or other.norms
            other.baseline = other.baseline.only(~is_in_child)
            if not other.baseline:
                other.stop_accepting()

    def _lies_in(self, mode: Mode, points: np.ndarray) -> np.ndarray:
        current = self.counted
        nearest = nearest_outline(points, [each.shape.outline for each in current]) if len(points) else np.empty(0, int)
        return np.array([current[place] is mode for place in nearest], bool)

    def _forget_oldest_past_modes(self) -> None:
        past = [mode for mode in self.modes.values() if not (mode.is_current or mode.is_claimed)]
        for mode in past[:-_PAST_MODES]:
            del self.modes[mode.id]

    def mend_colour(self, mode: Mode, returning: Sequence[Mode] = ()) -> None:
        """Give a past mode that comes back another colour, if its own has been given away."""
        if any(other.is_current and other.colour == mode.colour for other in self.modes.values()):
            mode.colour = self._free_colour(returning)

    def _free_colour(self, returning: Sequence[Mode]) -> int:
        kept = [mode for mode in self.modes.values() if mode.is_current or mode.is_claimed]
        taken = {mode.colour for mode in (*returning, *kept)}
        return next(colour for colour in count() if colour not in taken)

    def create(self, shape: Shape, returning: Sequence[Mode] = ()) -> Mode:
        mode = Mode(self.next_id, self._free_colour(returning), self.channels, shape, is_current=False)
        self.modes[mode.id] = mode
        self.next_id += 1
        return mode


def _mostly_in(shares: np.ndarray, ids: list[int]) -> int | None:
    return ids[shares.argmax()] if shares.max(initial=0) > 0.5 else None
