"""The part of the model that decides each sample's mode, and what a new one means for the labels that are stored.

Gateways, uploads and the hours all go by the one labelling that is in force. A live group is counted again every few
seconds, but every device downloads a new model, so one comes into force only if it changes some answer.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import FleetModel, Pieces
from modeswarm_edge.protocol.rules import ModeRule
from modeswarm_host.fleet.shapes import Outline, pieces_of
from modeswarm_host.history.stays import Heirs

_MISPLACED_SHARE = 0.02  # of a mode; less than this is only the blur of its edge
_REMEMBERED_MODELS = 100


@dataclass(frozen=True)
class Labelling:
    channels: tuple[Channel, ...]
    gains: np.ndarray
    pieces: Pieces
    rules: tuple[ModeRule, ...]
    heirs: Heirs = field(default_factory=dict)

    def model(self, names: dict[int, str], baseline: Pieces) -> FleetModel:
        """As it is sent."""
        return FleetModel(self.channels, self.gains, names, self.pieces, baseline, self.rules)

    @cached_property
    def bare_model(self) -> FleetModel:
        """As it is received, with no names and nothing accepted."""
        return self.model({}, pieces_of({}, len(self.channels))).as_received()

    def differs_from(self, new: "Labelling", outlines: Sequence[Outline]) -> bool:
        """`outlines` are those of the modes that the new one was made from."""
        if (self.channels, self.rules, set(self.pieces.mode)) != (new.channels, new.rules, set(new.pieces.mode)):
            return True
        return any(shares[old != now].sum() > _MISPLACED_SHARE for old, now, shares in self._compared(new, outlines))

    def succeeded_by(self, new: "Labelling", outlines: Sequence[Outline]) -> "Labelling":
        """The new one, which then knows what has become of the modes of this one and of its forerunners."""
        if new.bare_model.fingerprint == self.bare_model.fingerprint:
            return replace(new, heirs=self.heirs)
        step = self._heirs_in(new, outlines)
        heirs = {
            fingerprint: {mode: step[heir] for mode, heir in earlier.items() if heir in step}
            for fingerprint, earlier in self.heirs.items()
        }
        heirs[self.bare_model.fingerprint] = step
        return replace(new, heirs=dict([each for each in heirs.items() if each[1]][-_REMEMBERED_MODELS:]))

    def _heirs_in(self, new: "Labelling", outlines: Sequence[Outline]) -> dict[int, int]:
        """The modes all of whose samples are now in one mode. A changed rule may cut through any."""
        keys, new_keys = ([channel.key for channel in each.channels] for each in (self, new))
        conditions, new_conditions = ([rule.condition for rule in each.rules] for each in (self, new))
        if (keys, conditions) != (new_keys, new_conditions):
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
        """For each outline: its pieces' modes by this labelling and by the new one, and their shares."""
        centres = np.vstack([outline.centres for outline in outlines])
        ends = np.cumsum([len(outline.shares) for outline in outlines])[:-1]
        old, now = (np.split(assign(centres, each.bare_model), ends) for each in (self, new))
        return zip(old, now, (outline.shares for outline in outlines), strict=True)
