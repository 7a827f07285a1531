"""One count of a group, put into the terms that people and devices use. It knows nothing of earlier counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.model import Load, Pieces
from modeswarm_edge.protocol.snapshot import most_prototypes
from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.counting.cells import bisect, moments
from modeswarm_host.counting.count import Count, count_modes
from modeswarm_host.counting.cuts import Cut, find_cuts
from modeswarm_host.counting.grouping import OUTLIER
from modeswarm_host.counting.parameters import Parameters
from modeswarm_host.counting.pooling import PooledPrototypes
from modeswarm_host.counting.settings import CountSettings
from modeswarm_host.fleet.shapes import Outline, Shape, nearest_outline, pieces_of

_PIECES_IN_ALL = 192
_FEWEST_PIECES = 8  # of a mode
_MOST_PIECES = 32
_THINNEST_PIECE = 0.1  # on the common scale
_SIDES = {"Lt": -np.inf, "LtE": -np.inf, "Gt": np.inf, "GtE": np.inf}  # of its limit, on which a comparison holds
_SETTLED_SAMPLES = 20  # in a prototype, before it speaks for its device


@dataclass(frozen=True)
class CountResult:
    channels: tuple[Channel, ...]
    count: Count
    shapes: list[Shape]  # by label
    counted_shapes: list[Shape]  # of the modes before the rules
    unmerged_outlines: list[tuple[int, Outline]]  # the same before the merges too, each with its counted mode
    rule_sources: dict[int, int]  # for each rule's label, the counted mode that most of it lies in
    device_rows: dict[str, int]  # each pooled device's row in the arrays below
    shares: np.ndarray  # (devices, labels): how each device's time is divided
    seconds: np.ndarray  # (devices,): that time
    latest_labels: np.ndarray  # of the prototype that holds each device's latest sample
    latest_places: np.ndarray  # where that sample lies; NaN while too little is known there
    counted: list[str]  # the devices that `count` and `summaries` know; in a large group, a panel
    summaries: list[Summary]

    @cached_property
    def cuts(self) -> list[Cut]:
        return find_cuts(self.count, [channel.name for channel in self.channels])

    @property
    def pieces(self) -> Pieces:
        """The model's pieces, with the labels of the counted modes."""
        labels, outlines = zip(*self.unmerged_outlines, strict=True)
        pieces = pieces_of(dict(enumerate(outlines)), len(self.channels))
        return pieces._replace(mode=np.array(labels)[pieces.mode])

    @property
    def load(self) -> Load | None:
        return self.count.rest.load if self.count.rest else None

    @property
    def gains(self) -> np.ndarray:
        return self.count.pooled.has_say / self.count.pooled.unit


def count_group(
    channels: tuple[Channel, ...],
    devices: Mapping[str, Summary],
    settings: CountSettings,
    previous_count: int,
    parameters: Parameters,
) -> CountResult:
    summaries = list(devices.values())
    count = count_modes(
        summaries,
        settings,
        channels=channels,
        previous=previous_count,
        parameters=parameters,
    )
    labels = count.of_prototypes
    sizes = [len(summary.weights) for summary in summaries]
    owners = np.repeat(np.arange(len(sizes)), sizes)
    prototypes = np.concatenate([summary.prototypes for summary in summaries])
    spreads = np.concatenate([summary.spreads for summary in summaries])
    weights = durations(summaries)

    inside = labels != OUTLIER
    by_device = np.zeros((len(sizes), count.modes))
    np.add.at(by_device, (owners[inside], labels[inside]), weights[inside])

    def shapes_of(point_labels: np.ndarray) -> list[Shape]:
        own = np.r_[point_labels, OUTLIER][count.pooled.point_of]
        known = own != OUTLIER
        centres, variances, totals = moments(own[known], prototypes[known], spreads[known] ** 2, weights[known])
        outlines = _outlines(count.pooled, point_labels, room=most_prototypes(channels))
        return list(map(Shape, centres, np.sqrt(variances), (totals / weights.sum()).tolist(), outlines))

    counted_shapes = shapes_of(count.edited.counted)
    shapes = shapes_of(count.labels) if count.edited.rules else counted_shapes
    shapes = shapes + [_shape_of_empty_rule(count, label) for label in range(len(shapes), count.modes)]
    latest_labels, places = latest_places(summaries, labels, count.pooled.unit)
    return CountResult(
        channels=channels,
        count=count,
        shapes=shapes,
        counted_shapes=counted_shapes,
        unmerged_outlines=_unmerged_outlines(count, counted_shapes, room=most_prototypes(channels)),
        rule_sources={label: _source_of(shapes[label], counted_shapes) for label in count.edited.rule_names},
        device_rows={device: row for row, device in enumerate(devices)},
        shares=by_device / np.bincount(owners, weights)[:, None],
        seconds=np.bincount(owners, weights),
        latest_labels=latest_labels,
        latest_places=places,
        counted=list(devices),
        summaries=summaries,
    )


def latest_places(summaries: Sequence[Summary], labels: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the label of each device's latest sample, and where it lies. `labels` are of all their prototypes."""
    sizes = [len(summary.weights) for summary in summaries]
    owners = np.repeat(np.arange(len(sizes)), sizes)
    prototypes = np.concatenate([summary.prototypes for summary in summaries])
    samples = np.concatenate([summary.weights for summary in summaries])
    starts = np.cumsum([0, *sizes[:-1]])
    latest = starts + np.array([summary.current for summary in summaries])
    # The latest sample often starts a prototype; the nearest settled one of the same mode then speaks for it.
    distances = (((prototypes - prototypes[latest[owners]]) / unit) ** 2).sum(axis=1)
    distances[(samples < _SETTLED_SAMPLES) | (labels != labels[latest[owners]])] = np.inf
    speakers = np.lexsort((distances, owners))[starts]
    return labels[latest], np.where(distances[speakers, None] < np.inf, prototypes[speakers], np.nan)


def durations(summaries: Sequence[Summary]) -> np.ndarray:
    """Return the seconds that each prototype stands for.

    A device without times is taken to sample as often as the others.
    """
    seconds = [summary.evidence.seconds if summary.evidence else np.zeros(1) for summary in summaries]
    intervals = [each.sum() / summary.weights.sum() for each, summary in zip(seconds, summaries, strict=True)]
    usual = np.median([interval for interval in intervals if interval] or [1])
    # The latest sample has not lasted yet, but a mode that has only that one still needs a weight.
    return np.concatenate(
        [
            each + 1e-9 * interval * summary.weights if interval else usual * summary.weights
            for each, interval, summary in zip(seconds, intervals, summaries, strict=True)
        ]
    )


def _shape_of_empty_rule(count: Count, label: int) -> Shape:
    """Return a shape for a rule in which no prototype lies, though samples may.

    The rule is shown where it comes nearest to a prototype.
    """
    pooled = count.pooled
    points = pooled.physical_points
    begins = next(rule for rule in count.edited.rules if rule.mode == label).condition.begins
    for term in begins.walk():
        if term.operation in _SIDES and [each.operation for each in term.operands] == ["channel", "number"]:
            (place,), (limit,) = (each.operands for each in term.operands)
            inside = np.nextafter(np.clip(limit, -1e30, 1e30), _SIDES[term.operation])
            points[~term.on(points), place] = inside
    centre = points[np.abs((points - pooled.physical_points) / pooled.unit).sum(axis=1).argmin()]
    outline = Outline(centre[None], _THINNEST_PIECE * pooled.unit[None], shares=np.ones(1))
    return Shape(centre, np.zeros(len(centre)), share=0.0, outline=outline)


def _unmerged_outlines(count: Count, counted_shapes: list[Shape], room: int) -> list[tuple[int, Outline]]:
    counted, unmerged = count.edited.counted, count.edited.unmerged
    if unmerged is counted:
        return [(label, shape.outline) for label, shape in enumerate(counted_shapes)]
    outlines = _outlines(count.pooled, unmerged, room)
    return [(int(counted[unmerged == part][0]), outline) for part, outline in enumerate(outlines)]


def _source_of(shape: Shape, counted_shapes: list[Shape]) -> int:
    nearest = nearest_outline(shape.outline.centres, [each.outline for each in counted_shapes])
    return int(np.bincount(nearest, shape.outline.shares).argmax())


def _outlines(pooled: PooledPrototypes, labels: np.ndarray, room: int) -> list[Outline]:
    """Return each label's outline.

    A fleet model has `room` for pieces, and holds each mode twice, with some past ones.
    """
    modes = int(labels.max()) + 1
    most = int(np.clip(_PIECES_IN_ALL // modes, _FEWEST_PIECES, _MOST_PIECES))
    most = max(1, min(most, room // (3 * modes)))
    cut_channels = pooled.has_say if pooled.has_say.any() else slice(None)
    outlines = []
    for label in range(modes):
        members = labels == label
        points = pooled.points[members], pooled.variances[members], pooled.weights[members]
        centres, variances, weights = moments(bisect(pooled.points[members][:, cut_channels], most), *points)
        _, whole_variance, _ = moments(np.zeros(members.sum(), int), *points)
        # Cutting a mode thins its pieces; doubling their variance gives the edge back.
        spreads = np.maximum(np.sqrt(np.minimum(whole_variance, 2 * variances)), _THINNEST_PIECE * (pooled.spreads > 0))
        outlines.append(Outline(pooled.origin + centres * pooled.unit, spreads * pooled.unit, weights / weights.sum()))
    return outlines
