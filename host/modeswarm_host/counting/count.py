"""Counts the modes, and says how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.counting.channels import switching_channels
from modeswarm_host.counting.density import find_candidates
from modeswarm_host.counting.grouping import OUTLIER, States, coarser_levels, group_states, numbered
from modeswarm_host.counting.knowledge import Edited, apply_knowledge
from modeswarm_host.counting.parameters import DEFAULTS, Parameters
from modeswarm_host.counting.pooling import PooledPrototypes, pool
from modeswarm_host.counting.rest import Rest, doubtful_rest, find_rest, part_by_rest
from modeswarm_host.counting.screening import screen, weighted_by_time
from modeswarm_host.counting.settings import UNSTEERED, CountSettings
from modeswarm_host.counting.tree import grow

# These say how a count is reported and kept, and do not shape it.
_SURE = 0.6  # a count with less confidence is marked unsure
_STANDING = 0.2  # the last count stands while its chance is this high, so that a steady fleet does not flap
_PLAUSIBLE = 0.02
_SIGMAS = np.linspace(-2.5, 2.5, 11)  # of doubt, at which a tree is read
_BEYOND_DOUBT = 0.95  # no further swarm is asked
_AMPLE_SAMPLES = 40  # a mode, for full confidence
_FEWEST_SAMPLES = 8  # that make a mode


@dataclass(frozen=True)
class Count:
    pooled: PooledPrototypes
    rest: Rest | None
    edited: Edited
    unedited_modes: int  # before the user's splits, merges and rules
    is_edited: bool
    confidence: float  # in the count before them
    plausible: dict[int, float]  # counts, the likeliest first
    level: int  # the one that was asked for, held to the levels that exist
    best: int  # the count at level 0, before the user's knowledge
    has_finer: bool
    odd_devices: list[int]

    @property
    def labels(self) -> np.ndarray:
        """Return the mode of each pooled point: 0 for the heaviest mode, and OUTLIER for none."""
        return self.edited.labels

    @property
    def modes(self) -> int:
        return self.edited.modes

    @property
    def of_prototypes(self) -> np.ndarray:
        """Return the label of each prototype of each device."""
        return np.r_[self.labels, OUTLIER][self.pooled.point_of]

    @property
    def unsure(self) -> bool:
        """Tell whether the count is in doubt. A count that the user has edited never is."""
        return self.confidence < _SURE and not self.is_edited


class _Reading(NamedTuple):
    """Holds one way to read one swarm's tree."""

    chance: float
    swarm: "_Swarm"
    tree_level: int
    levels: list[np.ndarray]  # from its states to its modes

    @property
    def modes(self) -> int:
        return int(self.levels[-1].max()) + 1


class _Swarm:
    """Holds the tree that one run of LIPS gives."""

    def __init__(
        self, pooled: PooledPrototypes, settings: CountSettings, parameters: Parameters, rng: np.random.Generator
    ) -> None:
        self._pooled = pooled
        self._settings = settings
        self._parameters = parameters
        self._tree = tree = grow(pooled, find_candidates(pooled, parameters, rng), parameters)
        self._cell_weights = np.bincount(tree.cell, pooled.weights)
        self._cell_device_shares = pooled.device_shares.summed(tree.cell, len(self._cell_weights))

    def states(self, tree_level: int) -> np.ndarray:
        """Return the clusters that are large enough. This is PLDC's penalty on too many: each must pay in samples."""
        clusters, parameters, min_share = self._tree.levels[tree_level], self._parameters, self._settings.min_share
        weights = np.bincount(clusters, self._cell_weights)
        enough = max((parameters.min_share if min_share is None else min_share) * weights.sum(), _FEWEST_SAMPLES)
        admitted = weights >= min(enough, weights.max())
        for rare in np.flatnonzero(~admitted & (weights >= parameters.rare_samples) & (min_share is None)):
            admitted[rare] = self._cell_device_shares[clusters == rare].sum(axis=0).max() >= parameters.rare_share
        return np.where(admitted[clusters], clusters, OUTLIER)[self._tree.cell]

    def readings(self, rest: Rest | None) -> list[_Reading]:
        """Read the tree with its thresholds as they are, looser and stricter, since they are not known exactly."""
        parameters = self._parameters
        readings, known = [], dict[bytes, States]()  # most thresholds give the same states
        for sigmas in _SIGMAS:
            factor = np.exp(sigmas * parameters.doubt)
            moved = replace(
                parameters,
                variant_extent=factor * parameters.variant_extent,
                load_ratio=parameters.load_ratio**factor,
            )
            tree_level = int(np.searchsorted(self._tree.heights, factor))
            labels = self.states(tree_level)
            labels = part_by_rest(self._pooled, labels, rest, moved) if rest else labels
            states = known[labels.tobytes()] = known.get(labels.tobytes()) or States.of(self._pooled, labels)
            levels = group_states(self._pooled, states, rest, self._settings.knowledge.sizes_differ, moved)
            readings.append(_Reading(math.exp(-(sigmas**2) / 2), self, tree_level, levels))
        return readings


def count_modes(
    summaries: Sequence[Summary],
    settings: CountSettings = UNSTEERED,
    *,
    channels: Sequence[Channel] = (),
    previous: int = 0,
    seed: int = 0,
    parameters: Parameters = DEFAULTS,
) -> Count:
    """Find the modes of these devices.

    `channels` are those that the user's knowledge refers to. `previous` is the last count at level 0.
    """
    knowledge, rng = settings.knowledge, np.random.default_rng(seed)
    channels = channels or [Channel("")] * len(summaries[0].jitters)
    counted = {name.casefold() for name in knowledge.counted_channels}
    ignored = knowledge.ignored_keys
    is_counted, is_ignored = (np.array([channel.key in keys for channel in channels]) for keys in (counted, ignored))
    with threadpool_limits(1):  # the matrices are small, and threads only get in each other's way
        summaries = [weighted_by_time(summary) for summary in summaries]
        screening = screen(summaries, parameters)
        may_have_say = (switching_channels(summaries, parameters) | is_counted) & ~is_ignored
        pooled = pool(summaries, np.concatenate(screening.kept), may_have_say, parameters)
        if rest := find_rest(pooled, channels, ~is_ignored, knowledge.power(channels).weights, parameters):
            pooled = _with_say(pooled, rest)
        readings, chances = _vote(pooled.with_say(), rest, settings, parameters, rng)
        if next(iter(chances)) == 1 and (rest := doubtful_rest(pooled, channels, ~is_ignored, parameters)):
            pooled = _with_say(pooled, rest)
            states = rest.is_running.astype(int)
            readings = [each._replace(levels=[numbered(states, pooled.weights)], tree_level=0) for each in readings]
            chances = {2: 1.0}

        best = previous if chances.get(previous, 0) >= _STANDING else next(iter(chances))
        reading = max((each for each in readings if each.modes == best), key=lambda each: each.chance)
        ladder = _ladder(pooled.with_say(), reading, rest, parameters)
        counts = np.array(list(ladder))
        rung = int(np.searchsorted(counts, best))
        chosen = int(np.abs(counts - settings.modes).argmin()) if settings.modes else rung + settings.level
        chosen = int(np.clip(chosen, 0, len(counts) - 1))
        levels = list(ladder.values())
        edited = apply_knowledge(
            settings, [each.name for each in channels], pooled, levels[chosen], levels[chosen + 1 :]
        )

    ample = min(1.0, pooled.weights.sum() / (_AMPLE_SAMPLES * (counts[chosen] + 1)))
    ample *= rest.certainty if rest else 1
    if best == 1 and (~pooled.has_say & (pooled.spreads > 0)).any():  # modes may still hide among the drifts
        ample /= 2
    return Count(
        pooled=pooled,
        rest=rest,
        edited=edited,
        unedited_modes=int(counts[chosen]),
        is_edited=bool(edited.rules or settings.steps),
        confidence=round(float(chances.get(counts[chosen], 0) * ample), 3),
        plausible={modes: round(chance, 3) for modes, chance in chances.items() if chance >= _PLAUSIBLE},
        level=chosen - rung,
        best=best,
        has_finer=chosen < len(counts) - 1,
        odd_devices=screening.odd_devices,
    )


def _with_say(pooled: PooledPrototypes, rest: Rest) -> PooledPrototypes:
    """Return the prototypes with the load's channels among those that find the modes, even if they only drift."""
    return replace(pooled, has_say=pooled.has_say | np.not_equal(rest.load.weights, 0))


def _vote(
    pooled: PooledPrototypes,
    rest: Rest | None,
    settings: CountSettings,
    parameters: Parameters,
    rng: np.random.Generator,
) -> tuple[list[_Reading], dict[int, float]]:
    """Return the readings of several swarms, and the chance of each count. A doubtful tree depends on its swarm."""
    readings: list[_Reading] = []
    for asked in range(1, parameters.swarms + 1):
        readings += _Swarm(pooled, settings, parameters, rng).readings(rest)
        total = sum(reading.chance for reading in readings)
        chances = {
            modes: sum(reading.chance for reading in readings if reading.modes == modes) / total
            for modes in sorted({reading.modes for reading in readings})
        }
        if asked > 1 and max(chances.values()) >= _BEYOND_DOUBT:
            break
    return readings, dict(sorted(chances.items(), key=lambda each: -each[1]))


def _ladder(
    pooled: PooledPrototypes, reading: _Reading, rest: Rest | None, parameters: Parameters
) -> dict[int, np.ndarray]:
    """Return the labels of each level that Coarser and Finer reach, by its count, the coarsest first."""
    coarser = coarser_levels(pooled, reading.levels[-1], rest)
    ladder = {int(labels.max()) + 1: labels for labels in (*coarser, *reading.levels)}
    for tree_level in reversed(range(reading.tree_level)):
        states = reading.swarm.states(tree_level)
        labels = numbered(part_by_rest(pooled, states, rest, parameters) if rest else states, pooled.weights)
        if labels.max() + 1 > max(ladder):
            ladder[int(labels.max()) + 1] = labels
    return dict(sorted(ladder.items()))
