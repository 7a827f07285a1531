"""Counts the modes, and says how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.counting.channels import switching_channels
from modeswarm_host.counting.density import find_candidates
from modeswarm_host.counting.grouping import OUTLIER, coarser_levels, group_states, numbered
from modeswarm_host.counting.knowledge import Edited, apply_knowledge
from modeswarm_host.counting.loads import Loads, find_loads, load_valleys, part_by_load
from modeswarm_host.counting.parameters import DEFAULTS, Parameters
from modeswarm_host.counting.pooling import PooledPrototypes, pool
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
        """Of the pooled points: 0 for the heaviest mode, OUTLIER for none."""
        return self.edited.labels

    @property
    def modes(self) -> int:
        return self.edited.modes

    @property
    def of_prototypes(self) -> np.ndarray:
        """The label of each prototype of each device."""
        return np.r_[self.labels, OUTLIER][self.pooled.point_of]

    @property
    def unsure(self) -> bool:
        """What the user has shaped is not."""
        return self.confidence < _SURE and not self.is_edited


class _Reading(NamedTuple):
    """One way to read one swarm's tree."""

    chance: float
    swarm: "_Swarm"
    tree_level: int
    levels: list[np.ndarray]  # from its states to its modes

    @property
    def modes(self) -> int:
        return int(self.levels[-1].max()) + 1


class _Swarm:
    """The tree that one run of LIPS gives."""

    def __init__(
        self, pooled: PooledPrototypes, settings: CountSettings, parameters: Parameters, rng: np.random.Generator
    ) -> None:
        self._pooled = pooled
        self._settings = settings
        self._parameters = parameters
        self._tree = tree = grow(pooled, find_candidates(pooled, parameters, rng), parameters)
        self._cell_weights = np.bincount(tree.cell, pooled.weights)
        in_cell = sparse.csr_array((np.ones(len(tree.cell)), (tree.cell, np.arange(len(tree.cell)))))
        self._cell_device_shares = in_cell @ pooled.device_shares

    def states(self, tree_level: int) -> np.ndarray:
        """The clusters that are large enough. This is PLDC's penalty on too many: each must pay in samples."""
        clusters, parameters, min_share = self._tree.levels[tree_level], self._parameters, self._settings.min_share
        weights = np.bincount(clusters, self._cell_weights)
        enough = max((parameters.min_share if min_share is None else min_share) * weights.sum(), _FEWEST_SAMPLES)
        admitted = weights >= min(enough, weights.max())
        for rare in np.flatnonzero(~admitted & (weights >= parameters.rare_samples) & (min_share is None)):
            admitted[rare] = self._cell_device_shares[clusters == rare].sum(axis=0).max() >= parameters.rare_share
        return np.where(admitted[clusters], clusters, OUTLIER)[self._tree.cell]

    def readings(self, loads: Loads | None) -> list[_Reading]:
        """The thresholds are not known exactly, so the tree is read with all of them looser and stricter too."""
        parameters = self._parameters
        valleys = load_valleys(self._pooled, loads, parameters) if loads else np.empty(0)
        readings = []
        for sigmas in _SIGMAS:
            factor = np.exp(sigmas * parameters.doubt)
            moved = replace(
                parameters,
                variant_extent=factor * parameters.variant_extent,
                load_ratio=parameters.load_ratio**factor,
                rest_contrast=factor * parameters.rest_contrast,
            )
            tree_level = int(np.searchsorted(self._tree.heights, factor))
            states = self.states(tree_level)
            states = part_by_load(self._pooled, states, loads, valleys, moved) if loads else states
            levels = group_states(self._pooled, states, loads, self._settings.knowledge.sizes_differ, moved)
            readings.append(_Reading(math.exp(-(sigmas**2) / 2), self, tree_level, levels))
        return readings


def count_modes(
    summaries: Sequence[Summary],
    settings: CountSettings = UNSTEERED,
    *,
    channels: Sequence[str] = (),
    previous: int = 0,
    seed: int = 0,
    parameters: Parameters = DEFAULTS,
) -> Count:
    """`channels` are the names that the user's knowledge refers to. `previous` is the last count at level 0."""
    knowledge = settings.knowledge
    with threadpool_limits(1):  # the matrices are small, and threads only get in each other's way
        summaries = [weighted_by_time(summary) for summary in summaries]
        screening = screen(summaries, parameters)
        may_have_say = switching_channels(summaries, parameters)
        counted = {name.casefold() for name in knowledge.counted_channels}
        may_have_say[[c for c, name in enumerate(channels) if name.casefold() in counted]] = True
        ignored = {name.casefold() for name in (*knowledge.ignored_channels, *knowledge.context_channels)}
        may_have_say[[c for c, name in enumerate(channels) if name.casefold() in ignored]] = False
        pooled = pool(summaries, np.concatenate(screening.kept), may_have_say, parameters)
        readings, chances = _vote(pooled.with_say(), settings, parameters, np.random.default_rng(seed))

        best = previous if chances.get(previous, 0) >= _STANDING else next(iter(chances))
        reading = max((each for each in readings if each.modes == best), key=lambda each: each.chance)
        ladder = _ladder(pooled.with_say(), reading)
        counts = np.array(list(ladder))
        rung = int(np.searchsorted(counts, best))
        chosen = int(np.abs(counts - settings.modes).argmin()) if settings.modes else rung + settings.level
        chosen = int(np.clip(chosen, 0, len(counts) - 1))
        levels = list(ladder.values())
        edited = apply_knowledge(settings, channels, pooled, levels[chosen], levels[chosen + 1 :])

    ample = min(1.0, pooled.weights.sum() / (_AMPLE_SAMPLES * (counts[chosen] + 1)))
    if best == 1 and (~pooled.has_say & (pooled.spreads > 0)).any():  # modes may still hide among the drifts
        ample /= 2
    return Count(
        pooled=pooled,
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


def _vote(
    pooled: PooledPrototypes, settings: CountSettings, parameters: Parameters, rng: np.random.Generator
) -> tuple[list[_Reading], dict[int, float]]:
    """A doubtful tree depends on its swarm, so several are asked. Returns their readings, and the counts by chance."""
    loads = find_loads(pooled, parameters)
    readings: list[_Reading] = []
    for asked in range(1, parameters.swarms + 1):
        readings += _Swarm(pooled, settings, parameters, rng).readings(loads)
        total = sum(reading.chance for reading in readings)
        chances = {
            modes: sum(reading.chance for reading in readings if reading.modes == modes) / total
            for modes in sorted({reading.modes for reading in readings})
        }
        if asked > 1 and max(chances.values()) >= _BEYOND_DOUBT:
            break
    return readings, dict(sorted(chances.items(), key=lambda each: -each[1]))


def _ladder(pooled: PooledPrototypes, reading: _Reading) -> dict[int, np.ndarray]:
    """The labels of each level that Coarser and Finer reach, by its count, the coarsest first."""
    ladder = {
        int(labels.max()) + 1: labels for labels in (*coarser_levels(pooled, reading.levels[-1]), *reading.levels)
    }
    for tree_level in reversed(range(reading.tree_level)):
        labels = numbered(reading.swarm.states(tree_level), pooled.weights)
        if labels.max() + 1 > max(ladder):
            ladder[int(labels.max()) + 1] = labels
    return dict(sorted(ladder.items()))
