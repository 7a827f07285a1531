"""The part of the plan that decides each sample's mode, and what a new one means for the labels that are stored.

A live group is counted again every few seconds, but every device downloads a new plan, so one comes into force only
if it changes some answer. The past is worked out again only after an edit, and not when the modes have drifted. A mode
that has taken in a new level counts as edited.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.conditions import parse_condition
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import FleetModel, Load, Pieces
from modeswarm_edge.protocol.rules import ModeRule
from modeswarm_host.fleet.shapes import Outline, pieces_of
from modeswarm_host.history.interpretation import Heirs

_MISPLACED_SHARE = 0.02  # of a mode; less than this is only the blur of its edge
_GROWN_SHARE = 0.1  # of a mode
_REMEMBERED_EDITS = 100


@dataclass(frozen=True)
class Labelling:
    channels: tuple[Channel, ...]
    gains: np.ndarray
    pieces: Pieces
    rule_texts: tuple[tuple[int, str], ...]  # each with its mode
    aliases: dict[str, str] = field(default_factory=dict)
    heirs: Heirs = field(default_factory=dict)
    undrifted: "Labelling | None" = None  # as it was at the latest edit, if it has drifted since
    load: Load | None = None

    @property
    def at_edit(self) -> FleetModel:
        return (self.undrifted or self).bare_model

    @property
    def edit(self) -> int:
        """The edit's number. It is a checksum, so an undo or a restored database cannot give it another meaning."""
        return self.at_edit.fingerprint

    @cached_property
    def rules(self) -> tuple[ModeRule, ...]:
        names = [channel.name for channel in self.channels]
        return tuple(ModeRule(mode, parse_condition(text, names)) for mode, text in self.rule_texts)

    def model(self, names: dict[int, str], baseline: Pieces) -> FleetModel:
        """Return the model as it is sent."""
        model = FleetModel(self.channels, self.gains, names, self.pieces, baseline, self.rules)
        return replace(model, aliases=self.aliases, load=self.load)

    @cached_property
    def bare_model(self) -> FleetModel:
        """The model as it is received, with no names and nothing accepted."""
        return self.model({}, pieces_of({}, len(self.channels))).as_received()

    def with_channels(self, channels: tuple[Channel, ...]) -> "Labelling":
        """Return it with further channels at the end. They count for nothing, so each mode is its own heir."""
        added = len(channels) - len(self.channels)
        centres, spreads = (np.pad(each, ((0, 0), (0, added))) for each in self.pieces[:2])
        modes = {*self.pieces.mode.tolist(), *(rule.mode for rule in self.rules)} - {NO_MODE}
        return Labelling(
            channels,
            np.pad(self.gains, (0, added)),
            Pieces(centres, spreads, self.pieces.mode),
            self.rule_texts,
            self.aliases,
            heirs=self.heirs | {self.edit: {mode: mode for mode in modes}},
            load=self.load and self.load._replace(weights=self.load.weights + (0.0,) * added),
        )

    def followed_by(self, new: "Labelling", outlines: Sequence[Outline], is_edited: bool, is_live: bool) -> "Labelling":
        """Return the labelling that is in force after a count. `outlines` are those of the new one's modes.

        Recordings always get the new one, so that their figures do not depend on the order in which they came.
        """
        if is_live and not is_edited and self._has_the_modes_of(new) and not self._is_outgrown_by(new, outlines):
            has_drifted = self._differs_from(new, outlines)
            undrifted = self.undrifted or replace(self, heirs={})
            return replace(new, heirs=self.heirs, undrifted=undrifted) if has_drifted else self
        step = self._heirs_in(new, outlines)
        if is_live and set(self.pieces.mode.tolist()) <= {NO_MODE, *step}:  # as after a merge, which moves no border
            modes = np.array([step.get(mode, NO_MODE) for mode in self.pieces.mode.tolist()])
            kept = replace(new, gains=self.gains, pieces=self.pieces._replace(mode=modes), load=self.load)
            new = kept if kept._has_the_modes_of(new) and not kept._differs_from(new, outlines) else new
        if new.bare_model.fingerprint == self.bare_model.fingerprint:
            return replace(new, heirs=self.heirs, undrifted=self.undrifted)
        heirs = {
            edit: {mode: step[heir] for mode, heir in earlier.items() if heir in step}
            for edit, earlier in self.heirs.items()
        }
        heirs[self.edit] = step
        return replace(new, heirs=dict([each for each in heirs.items() if each[1]][-_REMEMBERED_EDITS:]))

    def _has_the_modes_of(self, new: "Labelling") -> bool:
        own, others = ((each.channels, each.rules, each.aliases, set(each.pieces.mode)) for each in (self, new))
        return own == others

    def _differs_from(self, new: "Labelling", outlines: Sequence[Outline]) -> bool:
        return any(shares[old != now].sum() > _MISPLACED_SHARE for old, now, shares in self._compared(new, outlines))

    def _is_outgrown_by(self, new: "Labelling", outlines: Sequence[Outline]) -> bool:
        """Tell whether much of a mode lay in no mode at the latest edit. Its past then lacks those hours."""
        compared = (self.undrifted or self)._compared(new, outlines)
        return any(shares[(old == NO_MODE) & (now != NO_MODE)].sum() > _GROWN_SHARE for old, now, shares in compared)

    def _heirs_in(self, new: "Labelling", outlines: Sequence[Outline]) -> dict[int, int]:
        """Return the modes all of whose samples are now in one mode. A changed rule may cut through any."""
        keys, new_keys = ([channel.key for channel in each.channels] for each in (self, new))
        conditions, new_conditions = ([rule.condition for rule in each.rules] for each in (self, new))
        if (keys, conditions, self.aliases) != (new_keys, new_conditions, new.aliases):
            return {}
        successors: dict[int, set[int]] = defaultdict(set)
        for rule, new_rule in zip(self.rules, new.rules, strict=True):
            successors[rule.mode].add(new_rule.mode)
        for old, now, shares in self._compared(new, outlines):
            for mode, successor in set(zip(old.tolist(), now.tolist(), strict=True)):
                if mode != NO_MODE and shares[(old == mode) & (now == successor)].sum() > _MISPLACED_SHARE:
                    successors[mode].add(successor)
        return {mode: found.pop() for mode, found in successors.items() if len(found) == 1}

    def _compared(self, new: "Labelling", outlines: Sequence[Outline]) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield, for each outline, its pieces' modes by this labelling and by the new one, and their shares."""
        centres = np.vstack([outline.centres for outline in outlines])
        ends = np.cumsum([len(outline.shares) for outline in outlines])[:-1]
        old, now = (np.split(assign(centres, each.bare_model), ends) for each in (self, new))
        return zip(old, now, (outline.shares for outline in outlines), strict=True)
