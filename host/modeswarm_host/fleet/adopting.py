"""Makes a group's modes anew from what another host, or a lost database, had sent to the gateways."""

from dataclasses import replace

import numpy as np

from modeswarm_edge.protocol.model import Pieces
from modeswarm_edge.protocol.plan import Plan
from modeswarm_host.counting.settings import Rule
from modeswarm_host.fleet.modes import Mode, ModeRegistry
from modeswarm_host.fleet.shapes import Outline, Shape


def adopted(own: ModeRegistry, plan: Plan) -> ModeRegistry:
    """Return the plan's modes, rules and acceptance. It does not say how the count was steered, so that stays."""
    model, baseline = plan.model, plan.baseline
    modes = {}
    ruled = {rule.mode for rule in model.rules}
    everywhere = Outline(model.modes.centres, model.modes.spreads, np.ones(len(model.modes.mode)))
    for colour, mode in enumerate(sorted({*model.names, *model.baseline.mode.tolist()})):
        accepted = _outline(model.baseline, mode)
        outline = _outline(model.modes, mode) or accepted or everywhere
        name = model.names.get(mode, "")
        is_named = plan.is_named(mode) and mode not in ruled
        modes[mode] = Mode(
            id=mode,
            colour=colour,
            channels=model.channels,
            shape=_shape(outline),
            is_current=mode in model.names,
            name=name if is_named else "",
            named_at=outline if is_named else None,
            rule_name=name if mode in ruled else "",
            inherits_acceptance=mode in ruled and bool(baseline.norms) and mode not in baseline.unaccepted,
            baseline=accepted,
            norms=[norm for norm in baseline.norms if norm.mode == mode],
            rhythm=baseline.rhythms.get(mode),
        )
    context = tuple(model.channels[place].name for place in baseline.context)
    rules = tuple(Rule(model.names[rule.mode], rule.condition.text) for rule in model.rules)
    limits = tuple(
        f"{each.condition.text} in {model.names[each.mode]}" if each.mode in model.names else each.condition.text
        for each in model.limits
    )
    services = tuple((device, time) for device, times in model.services.items() for time in times)
    knowledge = replace(
        own.settings.knowledge,
        rules=rules,
        limits=limits,
        services=services,
        context_channels=context,
        sensitivity=baseline.sensitivity,
        renamed_channels=model.aliases,
    )
    return ModeRegistry(
        channels=model.channels,
        settings=replace(own.settings, knowledge=knowledge),
        modes=modes,
        next_id=max(own.next_id, max(modes) + 1),
        best_count=len(model.names),
        owner=own.owner,
    )


def _outline(pieces: Pieces, mode: int) -> Outline | None:
    """Return a mode's outline, with equal shares, since a model does not say how heavy each piece is."""
    own = pieces.mode == mode
    return Outline(pieces.centres[own], pieces.spreads[own], np.full(own.sum(), 1 / own.sum())) if own.any() else None


def _shape(outline: Outline) -> Shape:
    spread = np.sqrt(outline.centres.var(axis=0) + (outline.spreads**2).mean(axis=0))
    return Shape(outline.centres.mean(axis=0), spread, share=0.0, outline=outline)
