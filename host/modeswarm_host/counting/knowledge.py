"""Applies what the user knows to the modes that were found: splits and merges in their order, and then the rules.

The rules lie over the counted modes and do not change them. So taking a rule away gives back just what was there.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.rules import ModeRule, ruled_modes
from modeswarm_host.counting.cells import bisect
from modeswarm_host.counting.grouping import OUTLIER, numbered
from modeswarm_host.counting.pooling import PooledPrototypes
from modeswarm_host.counting.settings import CountSettings, Place, Step

_RIM = 0.005  # of a counted mode; if the rules leave less of it, that is no mode
_DRAWS = 50  # rows that stand for the samples of one point


class Edited(NamedTuple):
    """Holds the modes as the user has them. A label is 0 for the heaviest mode, and OUTLIER for none."""

    labels: np.ndarray  # of the pooled points
    modes: int  # a rule's mode may have no point
    counted: np.ndarray  # the points' labels before the rules
    unmerged: np.ndarray  # the same before the merges too, so that a merge moves no other mode's border
    heirs: list[int]  # for each of those, the label of its samples for which no rule holds
    rules: list[ModeRule]  # with labels for their modes
    rule_names: dict[int, str]  # by label


def apply_knowledge(
    settings: CountSettings,
    channels: Sequence[str],
    pooled: PooledPrototypes,
    labels: np.ndarray,
    finer_levels: Sequence[np.ndarray],
) -> Edited:
    """Apply the user's splits, merges and rules, but none that names a lost channel.

    `finer_levels` begin with the next finer one.
    """
    conditions = []
    for rule in settings.knowledge.rules:
        with suppress(Refusal):
            conditions.append((rule.name, rule.condition(channels)))
    steps = _Steps(channels, pooled, labels, finer_levels, rule_names=[name for name, _ in conditions])
    for step in settings.steps:
        steps.take(step)

    counted = numbered(steps.labels, pooled.weights)
    heirs = np.arange(counted.max() + 1)
    names = list(dict.fromkeys(steps.mode_names.values()))
    rule_labels = {name: len(heirs) + names.index(mode_name) for name, mode_name in steps.mode_names.items()}
    for point, name in steps.ruled_points.items():
        heirs[counted[point]] = rule_labels[name]
    rules = [ModeRule(rule_labels[name], own) for name, own in conditions]
    ruled = ruled_modes(rules, pooled.physical_points, otherwise=np.full(len(counted), OUTLIER))
    unruled_weights = pooled.weights * _unruled_shares(rules, pooled)
    for label in np.flatnonzero(heirs < len(heirs)):
        members = counted == label
        if unruled_weights[members].sum() < _RIM * pooled.weights[members].sum():
            heirs[label] = OUTLIER
        elif (ruled[members] != OUTLIER).all():  # a counted mode needs a point, for its shape
            ruled[np.argmax(unruled_weights * members)] = OUTLIER
    labels = np.where(ruled == OUTLIER, np.r_[heirs, OUTLIER][counted], ruled)

    shown = sorted({*heirs.tolist(), *rule_labels.values()} - {OUTLIER})
    shown.sort(key=lambda label: -pooled.weights[labels == label].sum())
    ranks = np.full(len(heirs) + len(names) + 1, OUTLIER)  # the last stands for OUTLIER itself
    ranks[shown] = range(len(shown))
    return Edited(
        labels=ranks[labels],
        modes=len(shown),
        counted=counted,
        unmerged=steps.unmerged(counted),
        heirs=ranks[heirs].tolist(),
        rules=[rule._replace(mode=int(ranks[rule.mode])) for rule in rules],
        rule_names={int(ranks[rule_labels[name]]): name for name in names},
    )


def _unruled_shares(rules: Sequence[ModeRule], pooled: PooledPrototypes) -> np.ndarray:
    """Return the share of each point's samples for which no rule holds. A threshold may run through a point."""
    if not rules:
        return np.ones(len(pooled.weights))
    rng, points = np.random.default_rng(0), pooled.physical_points
    spreads, none = np.sqrt(pooled.sample_variances) * pooled.unit, np.full(len(points), OUTLIER)
    draws = (ruled_modes(rules, rng.normal(points, spreads), otherwise=none) for _ in range(_DRAWS))
    return np.mean([modes == OUTLIER for modes in draws], axis=0)


class _Steps:
    def __init__(
        self,
        channels: Sequence[str],
        pooled: PooledPrototypes,
        labels: np.ndarray,
        finer_levels: Sequence[np.ndarray],
        rule_names: Sequence[str],
    ) -> None:
        self.labels = labels.copy()
        self.mode_names = {name: name for name in rule_names}  # merged rules have one mode, named after the first
        self.ruled_points: dict[int, str] = {}  # the mode of each was merged into that of a rule
        self._channels = channels
        self._pooled = pooled
        self._finer_levels = finer_levels
        self._before_merges: list[np.ndarray] = []

    def take(self, step: Step) -> None:
        unruled = (place for place, name in zip(step.places, step.rule_names, strict=True) if not name)
        found = (_nearest_point(place, self._channels, self._pooled, self.labels) for place in unruled)
        points = [point for point in found if point is not None]
        if step.is_split:
            for point in points:
                self._split(self.labels == self.labels[point])
            return
        if points:
            self._before_merges.append(self.labels.copy())
            self.labels[np.isin(self.labels, self.labels[points])] = self.labels[points[0]]
        if names := [self.mode_names[name] for name in step.rule_names if name in self.mode_names]:
            self.mode_names |= {rule: names[0] for rule, name in self.mode_names.items() if name in names}
            self.ruled_points |= dict.fromkeys(points, names[0])

    def unmerged(self, counted: np.ndarray) -> np.ndarray:
        """Return the final labels, with each merged mode in the parts that it was made of."""
        if not self._before_merges:
            return counted
        _, parts = np.unique(counted * (self._before_merges[0].max() + 1) + self._before_merges[0], return_inverse=True)
        return numbered(np.where(counted == OUTLIER, OUTLIER, parts), self._pooled.weights)

    def _split(self, members: np.ndarray) -> None:
        """Split a mode as it was before its last merge, or else as a finer level does, or across its longest reach."""
        labels, pooled = self.labels, self._pooled
        for before in reversed(self._before_merges):
            if len(parts := np.unique(before[members])) > 1:
                labels[members] = labels.max() + 1 + np.searchsorted(parts, before[members])
                return
        for level in self._finer_levels:
            weights = np.bincount(level[members] - OUTLIER, pooled.weights[members], minlength=3)[1:]
            second = np.argsort(-weights, kind="stable")[1]
            if weights[second] > 0.05 * weights.sum():
                labels[members & (level == second)] = labels.max() + 1
                return
        halves = bisect(pooled.with_say().points[members], 2)
        labels[np.flatnonzero(members)[halves == 1]] = labels.max() + 1


def _nearest_point(place: Place, channels: Sequence[str], pooled: PooledPrototypes, labels: np.ndarray) -> int | None:
    values = {name.casefold(): value for name, value in place.items()}
    known = [c for c, name in enumerate(channels) if name.casefold() in values and pooled.has_say[c]]
    if not known:
        return None
    wanted = np.array([values[channels[c].casefold()] for c in known])
    distances = (((pooled.physical_points[:, known] - wanted) / pooled.unit[known]) ** 2).sum(axis=1)
    return int(np.where(labels == OUTLIER, np.inf, distances).argmin())
