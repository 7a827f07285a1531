"""Reads stored stays in a group's present terms: its channels, its choice of the power, and its modes."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from modeswarm_edge.judging.judge import assign
from modeswarm_edge.judging.narrowing import is_readable, narrowed_model
from modeswarm_edge.protocol.channels import Channel, renamed, shared_places, widened, with_units_of
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.energy import power_or_guess
from modeswarm_edge.protocol.model import FleetModel
from modeswarm_edge.protocol.roles import Role
from modeswarm_edge.protocol.stays import Stays
from modeswarm_edge.protocol.version import VERSION

# By an earlier edit: those of its modes all of whose samples are now in one mode, and that mode.
Heirs = dict[int, dict[int, int]]


@dataclass(frozen=True)
class Interpretation:
    channels: tuple[Channel, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    energy: str = ""  # the user's choice of the channel
    roles: Mapping[str, Role] = field(default_factory=dict)
    edit: int = 0
    model: FleetModel | None = None  # as it was at that edit
    heirs: Heirs = field(default_factory=dict)

    @cached_property
    def key(self) -> int:
        """A checksum of all that the figures depend on, beside the stays. It is never 0."""
        terms = VERSION, self.channels, sorted(self.aliases.items()), self.energy, sorted(self.roles.items()), self.edit
        return 1 + zlib.crc32(repr(terms).encode())

    def read(self, channels: tuple[Channel, ...], stays: Stays) -> Stays:
        """Return stays of these channels in the present terms.

        The power is found among their own channels, so a past with other channels keeps its energy.
        """
        own = with_units_of(renamed(channels, self.aliases), self.channels)
        if own and (power := power_or_guess(own, self.energy, self.roles)).weights is not None:
            stays = stays._replace(kilowatts=power.kilowatts(stays.means))
        places = shared_places(self.channels, own)
        if own != self.channels:
            means, spreads = (widened(each, places, len(self.channels)) for each in (stays.means, stays.spreads))
            stays = stays._replace(means=means, spreads=spreads)
        if not self.model or not stays:
            return stays
        is_known = ~np.isnan(stays.means)
        if is_known.all():
            return self._labelled(stays, list(places))
        kinds, kind_of = np.unique(is_known, axis=0, return_inverse=True)
        parts = (self._labelled(stays.take(kind_of == n), np.flatnonzero(own).tolist()) for n, own in enumerate(kinds))
        return Stays.joined(list(parts)).in_order()

    def _labelled(self, stays: Stays, places: list[int]) -> Stays:
        """Label stays that have just these channels. Where those tell no mode and no energy, the time is unknown."""
        assert self.model
        stays = stays if (stays.edit == self.edit).all() else self._relabelled(stays, places)
        if not 0 < len(places) < len(self.channels):
            return stays
        if not all(is_readable(rule, places) for rule in self.model.rules):  # such a rule can only guess
            stays = stays._replace(is_relabelled=np.ones(len(stays.start), bool))
        is_untold = (stays.mode == NO_MODE) & np.isnan(stays.kilowatts)
        if is_untold.any() and (narrowed_model(self.model, places).modes.mode == NO_MODE).mean() > 0.5:
            return stays.take(~is_untold)
        return stays

    def _relabelled(self, stays: Stays, places: list[int]) -> Stays:
        """Give a stay of another edit its mode's heir or, if there is none, the mode in which its means lie."""
        assert self.model
        mode, is_relabelled = stays.mode.copy(), stays.edit != self.edit
        for edit in np.unique(stays.edit[is_relabelled]).tolist():
            for old, heir in self.heirs.get(edit, {}).items():
                own = (stays.edit == edit) & (stays.mode == old)
                mode[own], is_relabelled[own] = heir, False
        if places and is_relabelled.any():
            mode[is_relabelled] = assign(stays.means[is_relabelled][:, places], narrowed_model(self.model, places))
        has_moved = mode != stays.mode
        starts = np.where(has_moved & (mode == NO_MODE) & ~stays.is_sum, 0, stays.starts)
        return stays._replace(mode=mode, starts=starts, is_relabelled=is_relabelled)
