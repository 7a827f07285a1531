"""Makes a model and its baseline fit a device that has only some of their channels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modeswarm_edge.judging.recognise import unfamiliarity
from modeswarm_edge.protocol.baseline import Baseline, Norm
from modeswarm_edge.protocol.conditions import parse_condition
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_edge.protocol.model import FleetModel, Pieces
from modeswarm_edge.protocol.rules import ModeRule, ruled_modes


def is_readable(rule: ModeRule, places: Sequence[int]) -> bool:
    """Whether the rule needs only the channels at these places."""
    terms = filter(None, [rule.condition.begins, rule.condition.until])
    return all(set(term.places) <= set(places) for term in terms)


def narrowed_model(model: FleetModel, places: Sequence[int]) -> FleetModel:
    """Return the model on the channels at these places.

    A rule that needs another channel gives its mode to the pieces in which it holds, and such a limit is not watched.
    """
    if len(places) == len(model.channels):
        return model
    own, channels = list(places), tuple(model.channels[place] for place in places)

    def readable(rules: Sequence[ModeRule]) -> tuple[ModeRule, ...]:
        names = [channel.name for channel in channels]
        return tuple(
            rule._replace(condition=parse_condition(rule.condition.text, names))
            for rule in rules
            if is_readable(rule, own)
        )

    unreadable = [rule for rule in model.rules if not is_readable(rule, own)]
    ids = ruled_modes(unreadable, model.modes.centres, otherwise=model.modes.mode)
    ids = np.where(_is_ambiguous(model, own, ids), NO_MODE, ids)
    load = model.load if model.load and set(model.load.places) <= set(own) else None
    return replace(
        model,
        load=load and load._replace(weights=tuple(load.weights[place] for place in own)),
        channels=channels,
        gains=model.gains[own],
        modes=Pieces(model.modes.centres[:, own], model.modes.spreads[:, own], ids),
        baseline=Pieces(model.baseline.centres[:, own], model.baseline.spreads[:, own], model.baseline.mode),
        rules=readable(model.rules),
        limits=readable(model.limits),
    )


def _is_ambiguous(model: FleetModel, places: list[int], ids: np.ndarray) -> np.ndarray:
    """Return which pieces these channels cannot tell from those of another mode."""
    counted = [place for place in places if model.gains[place] > 0]
    if not counted:
        return np.full(len(ids), model.gains.any())
    centres, spreads = model.modes.centres[:, counted], model.modes.spreads[:, counted]
    is_ambiguous = np.zeros(len(ids), bool)
    for mode in np.unique(ids).tolist() if len(counted) < np.count_nonzero(model.gains) else ():
        if not (is_own := ids == mode).all():
            is_ambiguous[is_own] = unfamiliarity(centres[is_own], centres[~is_own], spreads[~is_own]) < 1
    return is_ambiguous


def narrowed_baseline(baseline: Baseline, places: Sequence[int]) -> Baseline:
    if len(places) == len(baseline.channels):
        return baseline
    own = list(places)

    def narrowed(norm: Norm) -> Norm:
        correlation = None if norm.correlation is None else norm.correlation[np.ix_(own, own)]
        return Norm(norm.mode, norm.samples, *(figures[own] for figures in norm[2:-1]), correlation)  # type: ignore[call-arg]

    return replace(
        baseline,
        channels=tuple(baseline.channels[place] for place in own),
        norms=list(map(narrowed, baseline.norms)),
        context=tuple(own.index(place) for place in baseline.context if place in own),
    )
