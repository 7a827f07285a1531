"""Works out what a group's record lacks if it was stored before version 4 of the database."""

from contextlib import suppress

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_host.fleet.modes import Mode, ModeRegistry
from modeswarm_host.fleet.shapes import Outline


def upgrade_registry(registry: ModeRegistry) -> None:
    for mode in registry.modes.values():
        mode.named_at = (mode.baseline or mode.shape.outline.core()) if mode.name else None
        _take_out_taught_norms(mode)
    # A rule's mode was the one that each count matched to its shape.
    names = [channel.name for channel in registry.channels]
    for rule in registry.settings.knowledge.rules:
        with suppress(Refusal):
            begins = rule.condition(names).begins
            outlines = {mode.id: mode.shape.outline for mode in registry.counted}
            shares = {mode: each.shares @ begins.on(each.centres) for mode, each in outlines.items()}
            if max(shares.values(), default=0) > 0.5:
                mode = registry.modes[max(shares, key=shares.__getitem__)]
                mode.rule_name = rule.name
                mode.name = "" if mode.name == rule.name else mode.name


def _take_out_taught_norms(mode: Mode) -> None:
    """They stood among the others, and were the only ones without a correlation."""
    learned = [norm for norm in mode.norms if norm.correlation is not None]
    taught = [norm for norm in mode.norms if norm.correlation is None]
    if learned and taught:
        mode.norms = learned
        centres, spreads = np.array([norm.centre for norm in taught]), np.array([norm.scale for norm in taught])
        mode.taught = Outline(centres, spreads, shares=np.ones(len(taught)))
