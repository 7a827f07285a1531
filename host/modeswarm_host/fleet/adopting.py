"""Makes a group's modes anew from what another host, or a lost database, had sent to the gateways."""

from dataclasses import replace

import numpy as np

from modeswarm_edge.protocol.baseline import Baseline
from modeswarm_edge.protocol.model import FleetModel, Pieces, default_name
from modeswarm_host.fleet.modes import Mode, ModeRegistry
from modeswarm_host.fleet.shapes import Outline, Shape


def adopted(own: ModeRegistry, model: FleetModel, baseline: Baseline | None) -> ModeRegistry:
    """With their ids, names and acceptance. How the count was steered is in neither message, so `own` settings stay."""
    if not baseline or baseline.channels != model.channels:
        baseline = Baseline(model.channels)
    modes = {}
    for colour, mode in enumerate(sorted({*model.modes.mode.tolist(), *model.baseline.mode.tolist()})):
        accepted = _outline(model.baseline, mode)
        outline = _outline(model.modes, mode) or accepted
        assert outline
        name = model.names.get(mode, "")
        modes[mode] = Mode(
            id=mode,
            colour=colour,
            channels=model.channels,
            shape=_shape(outline),
            is_current=mode in model.names,
            name="" if name == default_name(mode) else name,
            baseline=accepted,
            norms=[norm for norm in baseline.norms if norm.mode == mode],
            rhythm=baseline.rhythms.get(mode),
        )
    context = tuple(model.channels[place].name for place in baseline.context)
    knowledge = replace(own.settings.knowledge, context_channels=context, sensitivity=baseline.sensitivity)
    return ModeRegistry(
        channels=model.channels,
        settings=replace(own.settings, knowledge=knowledge),
        modes=modes,
        next_id=max(own.next_id, max(modes) + 1),
        best_count=len(model.names),
        provenance=own.provenance,
    )


def _outline(pieces: Pieces, mode: int) -> Outline | None:
    """A model does not say how heavy each piece is."""
    own = pieces.mode == mode
    return Outline(pieces.centres[own], pieces.spreads[own], np.full(own.sum(), 1 / own.sum())) if own.any() else None


def _shape(outline: Outline) -> Shape:
    spread = np.sqrt(outline.centres.var(axis=0) + (outline.spreads**2).mean(axis=0))
    return Shape(outline.centres.mean(axis=0), spread, share=0.0, outline=outline)
