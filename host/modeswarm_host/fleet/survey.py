"""One count of a group, put into the terms that people and devices use. It knows nothing of earlier counts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from modeswarm_edge.recognise import unfamiliarity
from modeswarm_edge.values import Channel, Summary
from modeswarm_edge.wire import most_rows
from modeswarm_host.counting.cloud import bisect, moments
from modeswarm_host.counting.count import OUTLIER, Count, Wish, count_modes

_PIECES, _PIECES_A_MODE = 192, 8  # in all, and at least
_FIRM = 0.05  # of the weight of a mode's average piece
_FLOOR = 0.1  # units: no piece is thinner
_SETTLED = 20  # samples in a prototype, before it speaks for its device


@dataclass(frozen=True)
class Outline:
    """A mode's extent as a few axis-aligned Gaussians, in physical units."""

    centres: np.ndarray
    spreads: np.ndarray
    shares: np.ndarray

    def firm(self) -> "Outline":
        """Without the thin pieces that ramps and stray readings leave."""
        kept = self.shares >= _FIRM * self.shares.mean()
        return Outline(self.centres[kept], self.spreads[kept], self.shares[kept])

    def covers(self, other: "Outline") -> float:
        """The share of the other that lies within this one, with a soft edge."""
        firm = self.firm()
        return float(other.shares @ np.exp(-(unfamiliarity(other.centres, firm.centres, firm.spreads) ** 4)))


@dataclass(frozen=True)
class Shape:
    centre: np.ndarray
    spread: np.ndarray
    share: float
    outline: Outline


@dataclass(frozen=True)
class Survey:
    channels: tuple[Channel, ...]
    count: Count
    shapes: list[Shape]  # by label
    rows: dict[str, int]  # each device's row in the arrays below
    shares: np.ndarray  # (devices, labels): how each device's time is divided
    labels: np.ndarray  # of the prototype that holds each device's latest sample
    latest: np.ndarray  # where that sample lies; NaN while too little is known there

    @property
    def gains(self) -> np.ndarray:
        return (self.count.cloud.spreads > 0) / self.count.cloud.unit


def take_survey(channels: tuple[Channel, ...], devices: Mapping[str, Summary], wish: Wish, previous: int) -> Survey:
    summaries = list(devices.values())
    count = count_modes(summaries, wish, previous=previous)
    labels = count.of_prototypes
    sizes = [len(s.weights) for s in summaries]
    prototypes, spreads, weights = (np.concatenate([s[field] for s in summaries]) for field in range(3))
    inside = labels != OUTLIER
    centres, variances, totals = moments(labels[inside], prototypes[inside], spreads[inside] ** 2, weights[inside])
    outlines = _outlines(count, most_rows(channels))
    shapes = map(Shape, centres, np.sqrt(variances), (totals / weights.sum()).tolist(), outlines)

    owner = np.repeat(np.arange(len(sizes)), sizes)
    held = sparse.csr_array((weights[inside], (owner[inside], labels[inside])), shape=(len(sizes), count.modes))
    starts = np.cumsum([0, *sizes[:-1]])
    current = starts + np.array([s.current for s in summaries])
    # The latest sample often starts a prototype; the nearest settled one of the same mode then speaks for it.
    own = np.repeat(current, sizes)
    apart = (((prototypes - prototypes[own]) / count.cloud.unit) ** 2).sum(axis=1)
    apart[(weights < _SETTLED) | (labels != labels[own])] = np.inf
    nearest = np.lexsort((apart, owner))[starts]
    return Survey(
        channels,
        count,
        list(shapes),
        {device: row for row, device in enumerate(devices)},
        held.toarray() / np.bincount(owner, weights)[:, None],
        labels[current],
        np.where(apart[nearest, None] < np.inf, prototypes[nearest], np.nan),
    )


def _outlines(count: Count, room: int) -> list[Outline]:
    """A fleet model has `room` for pieces, and holds each mode twice, with some past ones."""
    cloud, outlines = count.cloud, []
    most = int(np.clip(_PIECES // count.modes, _PIECES_A_MODE, 4 * _PIECES_A_MODE))
    most = max(1, min(most, room // (3 * count.modes)))
    for label in range(count.modes):
        members = count.labels == label
        cells = cloud.points[members], cloud.variances[members], cloud.weights[members]
        centres, variances, weights = moments(bisect(cells[0], most), *cells)
        whole = moments(np.zeros(members.sum(), int), *cells)[1]
        # Cutting a mode thins its pieces; doubling their variance gives the rim back.
        spreads = np.maximum(np.sqrt(np.minimum(whole, 2 * variances)), _FLOOR * (cloud.spreads > 0))
        outlines.append(Outline(cloud.origin + centres * cloud.unit, spreads * cloud.unit, weights / weights.sum()))
    return outlines
