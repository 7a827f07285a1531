"""Presents the modes, and how sure their number is."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np

from modeswarm_edge.protocol.roles import MOST_STATES, Role, role_of
from modeswarm_host.fleet.accepting import accepted_outline
from modeswarm_host.fleet.group import Group
from modeswarm_host.fleet.modes import Mode
from modeswarm_host.fleet.shapes import Shape
from modeswarm_host.fleet.sides import rest_account
from modeswarm_host.history.totals import Totals
from modeswarm_host.views.wording import describe

VISITED_SHARE = 0.005  # of a device's time, before a mode counts it among its devices


@dataclass(frozen=True)
class ChannelView:
    name: str
    unit: str
    role: Role = "reading"


@dataclass(frozen=True)
class CountView:
    """Describes the number of modes.

    `plausible` maps counts to their chances. `level`, `fixed` and `min_share` are what the user asked for.

    `channels_without_say` only drift or follow the others, or are ignored; the modes are not told apart by them.
    Where the user's splits, merges or rules have `edited` the modes, `confidence` is in the count before them.
    """

    modes: int
    confidence: float
    unsure: bool
    edited: bool
    plausible: dict[int, float]
    level: int
    fixed: int | None
    min_share: float | None
    has_coarser: bool
    has_finer: bool
    channels_without_say: list[str]
    runs_where: str  # says how rest was told from running


@dataclass(frozen=True)
class ModeView:
    """Describes one mode.

    `centre` and `spread` are the mean and the standard deviation of its rows, by channel. `devices` have been in it;
    `devices_now` are.

    `place` is a point well inside it, which the centre of a curved mode is not. `accepted_share` is how much of it,
    as it is now, lies within what was accepted. It is `moved` if the user has moved it to rest, or to running.
    """

    id: int
    name: str
    description: str
    colour: int
    accepted: bool
    share: float
    devices: int
    devices_now: int
    centre: dict[str, float]
    spread: dict[str, float]
    place: dict[str, float]
    accepted_share: float
    by_rule: bool
    resting: bool = False
    moved: bool = False


def channel_views(group: Group) -> list[ChannelView]:
    registry, knowledge = group.registry, group.registry.settings.knowledge
    weights, is_state = registry.power.weights, np.zeros(len(registry.channels), bool)
    if (labelling := registry.labelling) and labelling.channels == registry.channels:
        centres = labelling.pieces.centres
        is_code = (np.abs(centres - centres.round()) < 0.01) & (centres > -0.5) & (centres < MOST_STATES + 2)
        is_state = is_code.all(axis=0) & (np.ptp(centres, axis=0) > 0.5)
    context: dict[str, Role] = dict.fromkeys(knowledge.context_channels, "context")
    told = context | knowledge.roles
    return [
        ChannelView(*channel, role_of(channel, weights is not None and bool(weights[place]), is_state[place], told))
        for place, channel in enumerate(registry.channels)
    ]


def count_view(group: Group) -> CountView | None:
    if not group.result:
        return None
    count, settings = group.result.count, group.registry.settings
    return CountView(
        modes=len(group.shown_modes),
        confidence=count.confidence,
        unsure=count.unsure,
        edited=count.is_edited,
        plausible=count.plausible,
        level=count.level,
        fixed=settings.modes,
        min_share=settings.min_share,
        has_coarser=count.unedited_modes > 1,
        has_finer=count.has_finer,
        channels_without_say=_unused_channels(group),
        runs_where=rest_account(group.registry),
    )


def _unused_channels(group: Group) -> list[str]:
    """Return the names of the channels that neither the count nor a rule uses to tell the modes apart."""
    if not group.result:
        return []
    count, is_used = group.result.count, group.result.count.pooled.has_say.copy()
    for _, condition in count.edited.rules:
        is_used[[*condition.begins.places, *(condition.until.places if condition.until else ())]] = True
    return [channel.name for channel, used in zip(group.result.channels, is_used, strict=True) if not used]


def current_modes(group: Group) -> list[ModeView]:
    modes = group.shown_modes
    visitors = {}
    if group.result:
        visitors = dict(
            zip(group.mode_ids, (group.shares.of_devices >= VISITED_SHARE).sum(axis=0).tolist(), strict=True)
        )
    present = Counter(record.mode for record in group.devices.values())
    totals = group.shares.of_group(len(group.registry.channels))
    shapes = [_shape_of_rows(mode, totals) for mode in modes]
    descriptions = describe(group.registry.channels, shapes, _unused_channels(group))
    shares, resting = group.shares.of_modes, group.registry.resting
    moved = resting ^ group.registry.resting_unless_moved
    return [
        _mode_view(
            mode,
            resting,
            moved,
            shape,
            _rules_of(group, mode) or description,
            share=shares.get(mode.id, 0.0),
            devices=visitors.get(mode.id, 0),
            devices_now=present[mode.id],
        )
        for mode, shape, description in zip(modes, shapes, descriptions, strict=True)
    ]


def _shape_of_rows(mode: Mode, totals: Totals) -> Shape:
    """Return the mode's shape with the means and spreads of its rows.

    Where no history has rows of the mode, as with boards, its prototypes stand in.
    """
    shape, (means, spreads) = mode.shown_shape, totals.moments(mode.id)
    is_known = ~np.isnan(means)
    return replace(
        shape, centre=np.where(is_known, means, shape.centre), spread=np.where(is_known, spreads, shape.spread)
    )


def _rules_of(group: Group, mode: Mode) -> str:
    """Return the conditions that describe a rule's mode.

    A merge may have added other rules to a rule's mode, or counted modes.
    """
    if not mode.rule_name:
        return ""
    settings = group.registry.settings
    merges = [step.rule_names for step in settings.steps if mode.rule_name in step.rule_names]
    names = {mode.rule_name}.union(*merges)
    conditions = " or ".join(rule.when for rule in settings.knowledge.rules if rule.name in names)
    return conditions + (", and what was merged with it" if "" in names else "")


def past_modes(group: Group) -> list[ModeView]:
    """Return the modes that are no longer found, but that may return."""
    past, resting = (mode for mode in group.registry.modes.values() if not mode.is_current), group.registry.resting
    return [_mode_view(mode, resting, (), mode.shown_shape) for mode in past]


def _mode_view(
    mode: Mode,
    resting: Container[int],
    moved: Container[int],
    shape: Shape,
    description: str = "",
    share: float = 0.0,
    devices: int = 0,
    devices_now: int = 0,
) -> ModeView:
    names = [channel.name for channel in mode.channels]
    outline, accepted = shape.outline, accepted_outline(mode)
    accepted_share = round(accepted.holds(outline), 3) if accepted else 0.0
    return ModeView(
        id=mode.id,
        name=mode.title,
        description=description,
        colour=mode.colour,
        accepted=mode.is_accepted,
        share=share,
        devices=devices,
        devices_now=devices_now,
        centre=dict(zip(names, shape.centre.tolist(), strict=True)),
        spread=dict(zip(names, shape.spread.tolist(), strict=True)),
        place=dict(zip(names, outline.centres[outline.shares.argmax()].tolist(), strict=True)),
        accepted_share=1.0 if mode.inherits_acceptance else accepted_share,
        by_rule=bool(mode.rule_name),
        resting=mode.id in resting,
        moved=mode.id in moved,
    )
