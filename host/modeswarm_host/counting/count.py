"""Selects the level of the merge tree that gives the count, and says how sure that is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.counting.cloud import Cloud, pool
from modeswarm_host.counting.density import PARTICLES, find_candidates
from modeswarm_host.counting.tree import grow

OUTLIER = -1
_SHARE = 0.005
_FEWEST = 8  # samples
_EVIDENCE, _OF_A_DEVICE = 300, 0.0009  # a rarer mode needs so many samples, and this share of one device's
_BRIEF, _RECURRENT, _DWELLING = 0.05, 50, 10  # leaps a sample, leaps, and spreads a jitter
_DOUBT = 0.3  # the standard deviation of the log of the separation that truly parts two modes
_ENOUGH = 40  # samples a mode for full confidence
_SURE, _STICKY = 0.6, 0.2
_BEYOND_DOUBT, _SWARMS = 0.95, 5


@dataclass(frozen=True)
class CountSettings:
    """What the user asks of the count."""

    level: int = 0  # steps finer, or coarser if negative
    modes: int | None = None
    min_share: float | None = None


@dataclass(frozen=True)
class Count:
    cloud: Cloud
    labels: np.ndarray  # of the cloud's points: 0 for the heaviest mode, OUTLIER for none
    confidence: float
    plausible: dict[int, float]  # counts, the likeliest first
    level: int  # the settings's, held to the levels that exist
    best: int  # the count at level 0
    finest: int  # the most modes that a level has

    @property
    def modes(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def of_prototypes(self) -> np.ndarray:
        """The label of each pooled prototype."""
        return np.r_[self.labels, OUTLIER][self.cloud.source]

    @property
    def unsure(self) -> bool:
        return self.confidence < _SURE


class _Admission:
    """Which clusters of a level are modes. This is the penalty on too many: each must pay in samples."""

    def __init__(self, cloud: Cloud, cell: np.ndarray, min_share: float | None) -> None:
        self._weights, self._leaps = np.bincount(cell, cloud.weights), np.bincount(cell, cloud.leaps)
        self._held = (sparse.csr_array((np.ones(len(cell)), (cell, np.arange(len(cell))))) @ cloud.held).toarray()
        self._by_share = max((_SHARE if min_share is None else min_share) * cloud.weights.sum(), _FEWEST)
        self._by_evidence = _EVIDENCE if min_share is None else np.inf
        live = cloud.spreads > 0
        self._dwells = live.any() and np.median(cloud.spreads[live] / cloud.jitters[live]) > _DWELLING

    def modes(self, level: np.ndarray) -> np.ndarray:
        weights = np.bincount(level, self._weights)
        admitted = weights >= min(self._by_share, weights.max())
        for rare in np.flatnonzero(~admitted & (weights >= self._by_evidence)):
            admitted[rare] = self._held[level == rare].sum(axis=0).max() >= _OF_A_DEVICE
        return admitted

    def phases(self, level: np.ndarray) -> np.ndarray:
        """Clusters that a slow stream enters again and again for a few samples: parts of a cycle within a mode."""
        weights, leaps = np.bincount(level, self._weights), np.bincount(level, self._leaps)
        brief = (leaps >= _RECURRENT) & (leaps > _BRIEF * weights) & self._dwells
        return brief & (weights[brief].sum() < weights.sum() / 2) & (weights < weights.max())


class _Opinion:
    """One swarm's tree: the count at each of its levels, and the chance that the level is the right one."""

    def __init__(self, cloud: Cloud, min_share: float | None, rng: np.random.Generator) -> None:
        self._cloud, self._tree = cloud, grow(cloud, find_candidates(cloud, rng))
        admission = _Admission(cloud, self._tree.cell, min_share)
        self._admitted = [admission.modes(level) for level in self._tree.levels]
        self._phases = [admission.phases(level) for level in self._tree.levels]
        self._lasting = [modes & ~phases for modes, phases in zip(self._admitted, self._phases, strict=True)]
        self.counts, self.with_phases = (np.array([m.sum() for m in each]) for each in (self._lasting, self._admitted))
        chances = np.diff(np.r_[0, ndtr(np.log(np.maximum(self._tree.heights, 1e-9)) / _DOUBT), 1])
        self._chances, self.by_count = chances, np.bincount(self.counts, chances, minlength=PARTICLES + 1)

    def labels(self, modes: int, show_phases: bool) -> np.ndarray:
        counts, is_mode = (self.with_phases, self._admitted) if show_phases else (self.counts, self._lasting)
        level = max(np.flatnonzero(counts == modes), key=lambda t: (self._chances[t], t))
        return _label(self._cloud, self._tree.levels[level][self._tree.cell], is_mode[level], self._phases[level])


def count_modes(
    summaries: Sequence[Summary], settings: CountSettings = CountSettings(), seed: int = 0, previous: int = 0
) -> Count:
    """`previous` is kept as the count while it stays plausible, so that a steady fleet does not flap."""
    with threadpool_limits(1):  # the matrices are small, and threads only get in each other's way
        cloud, rng = pool(summaries), np.random.default_rng(seed)
        opinions: list[_Opinion] = []
        for _ in range(_SWARMS):  # a doubtful tree depends on its swarm, so ask several
            opinions.append(_Opinion(cloud, settings.min_share, rng))
            by_count = np.mean([opinion.by_count for opinion in opinions], axis=0)
            if len(opinions) > 1 and by_count.max() >= _BEYOND_DOUBT:
                break
    best = previous if by_count[previous] >= _STICKY else int(by_count.argmax())
    opinion = max(opinions, key=lambda each: each.by_count[best])

    ladder = np.unique(np.r_[opinion.with_phases, best])
    rung = int(np.searchsorted(ladder, best))
    target = (
        np.abs(ladder - settings.modes).argmin()
        if settings.modes
        else np.clip(rung + settings.level, 0, len(ladder) - 1)
    )
    modes = int(ladder[target])
    labels = opinion.labels(modes, show_phases=modes != best)  # a user who asks for more may see the phases too
    ample = min(1.0, cloud.weights.sum() / (_ENOUGH * (modes + 1)))
    likely = [int(k) for k in np.argsort(-by_count, kind="stable") if by_count[k] >= 0.02]
    plausible = {k: round(float(by_count[k]), 3) for k in likely}
    confidence = round(float(by_count[modes] * ample), 3)
    return Count(cloud, labels, confidence, plausible, int(target - rung), best, int(ladder[-1]))


def _label(cloud: Cloud, cluster: np.ndarray, is_mode: np.ndarray, is_phase: np.ndarray) -> np.ndarray:
    heaviest_first = np.argsort(-np.bincount(cluster, cloud.weights) * is_mode, kind="stable")
    labels = np.where(is_mode, np.argsort(heaviest_first), OUTLIER)[cluster]
    inside, phase = labels != OUTLIER, (is_phase & ~is_mode)[cluster]
    if phase.any():
        labels[phase] = labels[inside][cdist(cloud.points[phase], cloud.points[inside]).argmin(axis=1)]
    return labels
