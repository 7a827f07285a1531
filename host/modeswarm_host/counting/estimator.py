"""Offers PLDC for any array, as a scikit-learn clusterer."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_array, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.counting.count import count_modes
from modeswarm_host.counting.settings import CountSettings

_FEW, _MANY = 12, 30_000  # rows: fewer are distinct states, and more are smoothed as they are pooled
_BLUR = 0.4  # of the distance to a row's neighbours
_EVIDENCE = 4  # samples that the average row counts as, at most, since its spread is a guess


class PLDC(ClusterMixin, BaseEstimator):
    """Clusters by PSO-based local density, and finds the number of clusters by itself.

    A particle swarm (LIPS) finds the peaks of the local density, and peaks with no valley between them are merged.
    The frame is that of Ling, Wu, Zhou and Zheng, Neurocomputing, 2016; the formulas are our reconstruction.

    n_clusters: a fixed count, met as nearly as the merge tree allows.
    level: steps finer than the best count, or coarser if negative.
    min_share: the smallest share of the weight that makes a cluster.

    After `fit`: `n_clusters_`, `cluster_centers_`, `labels_` (-1 for an outlier), `confidence_`, and
    `plausible_counts_`, which maps counts to their chances. A weight stands for so many samples around its row.

    >>> X = np.random.default_rng(0).normal(size=(600, 2)) + np.repeat([[0, 0], [9, 0], [0, 9]], 200, axis=0)
    >>> PLDC(random_state=0).fit(X).n_clusters_
    3
    """

    def __init__(
        self, n_clusters: int | None = None, *, level: int = 0, min_share: float | None = None, random_state: Any = 0
    ) -> None:
        self.n_clusters = n_clusters
        self.level = level
        self.min_share = min_share
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        self._check_parameters()
        rows = validate_data(self, X, dtype=np.float64)
        weights = _checked_weights(sample_weight, len(rows))
        points, inverse = np.unique(rows[weights > 0], axis=0, return_inverse=True)
        weights = np.bincount(inverse.ravel(), weights[weights > 0])
        weights *= max(1, len(weights) / weights.sum())  # shares are read as one sample a row

        seed = check_random_state(self.random_state).randint(2**31)
        count = count_modes(
            [_summary(points, weights)], CountSettings(self.level, self.n_clusters, self.min_share), seed=seed
        )
        self._labels, self._origin, self._unit = count.of_prototypes, count.pooled.origin, count.pooled.unit
        self._index = KDTree((points - self._origin) / self._unit)
        self.labels_ = self._nearest(rows)
        self.n_clusters_, self.confidence_, self.plausible_counts_ = count.modes, count.confidence, count.plausible
        members = (self._labels == k for k in range(count.modes))
        self.cluster_centers_ = np.array([np.average(points[m], axis=0, weights=weights[m]) for m in members])
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the label of the nearest fitted row."""
        check_is_fitted(self)
        return self._nearest(validate_data(self, X, dtype=np.float64, reset=False))

    def _check_parameters(self) -> None:
        check_scalar(self.level, "level", Integral)
        if self.n_clusters is not None:
            check_scalar(self.n_clusters, "n_clusters", Integral, min_val=1)
        if self.min_share is not None:
            check_scalar(self.min_share, "min_share", Real, min_val=0, max_val=1)

    def _nearest(self, rows: np.ndarray) -> np.ndarray:
        return self._labels[self._index.query((rows - self._origin) / self._unit, eps=1e-9)[1]]


def _checked_weights(given: ArrayLike | None, rows: int) -> np.ndarray:
    weights = np.ones(rows) if given is None else np.full(rows, given) if isinstance(given, Real) else given
    weights = check_array(
        weights, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but there are {rows} rows")
    if not weights.any():
        raise ValueError("every sample weight is zero; at least one must be positive")
    return weights


def _summary(points: np.ndarray, weights: np.ndarray) -> Summary:
    """Summarise the rows as a device would. They have no times, so their noise is estimated from their places."""
    ranks = np.argsort(points, axis=0)
    ordered, mass = np.take_along_axis(points, ranks, axis=0), np.cumsum(weights[ranks], axis=0) / weights.sum()
    low, high = (np.take_along_axis(ordered, (mass >= q).argmax(axis=0)[None], axis=0)[0] for q in (0.005, 0.995))
    wild = ((points < low - 3 * (high - low)) | (points > high + 3 * (high - low))) & (high > low)
    strays = wild.any(axis=1) & (weights < 8)
    gaps = np.diff(ordered, axis=0)
    step = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
    even = ((gaps > 0) & (gaps < 1.01 * step)).sum(axis=0)
    steps = np.where((even >= 2) & (2 * even >= (gaps > 0).sum(axis=0)), step, 0)  # values on a grid
    spreads = np.zeros_like(points)
    if len(points) >= _FEW and weights.max() > 1:
        scale = np.where(high > low, high - low, np.ptp(points, axis=0))
        spreads = _spreads(points, weights / min(1, weights.min()), scale)
        weights = weights * min(1, _EVIDENCE / weights.mean())
    return Summary(points, spreads, weights, strays.astype(float), np.zeros(len(low)), steps, 0)


def _spreads(points: np.ndarray, weights: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Estimate how far each row's samples lie around it. Taken as one spot, each heavy row would be a mode."""
    if len(points) > _MANY:
        return np.zeros_like(points)
    distances, neighbours = NearestNeighbors(n_neighbors=8).fit(points / np.where(scale, scale, 1)).kneighbors()
    spacing = distances.mean(axis=1)
    spacing = np.minimum(spacing, 1.5 * spacing[neighbours].max(axis=1))  # a lone heavy row stays sharp
    return np.outer(_BLUR * spacing * np.sqrt(1 - 1 / weights), scale)
