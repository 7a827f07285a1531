"""Counts a group that is too large to pool whole. A panel of its devices is counted, and the rest are labelled.

The panel has a fair sample, the devices that the known modes explain least, and some witnesses of each mode. So a mode
of one device in 100,000 is found, and kept. A device is labelled again only when it, or the modes, have changed.
"""

import heapq
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from modeswarm_edge.judging.recognise import nearest_mode, unfamiliarity
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.model import Pieces
from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.counting.grouping import OUTLIER
from modeswarm_host.fleet.kept import KeptSnapshot
from modeswarm_host.fleet.result import CountResult, durations, latest_places
from modeswarm_host.fleet.shapes import pieces_of

_SAMPLED = 300  # devices
_STRANGERS = 60
_WITNESSES = 4  # of each mode
_STRANGE = 1.5  # unfamiliarity of a prototype that no mode explains
_FAR = 4.6  # and of one that lies in no mode
_STRANGE_SAMPLES = 100  # that a stranger has in such prototypes
_MISPLACED_SHARE = 0.02  # of a mode; with more, every device is labelled again
_DEVICES_AT_ONCE = 200


@dataclass(frozen=True)
class Census:
    """A row for each pooled device. The labels are those of `pieces`."""

    channels: tuple[Channel, ...]
    pieces: Pieces
    piece_shares: np.ndarray
    gains: np.ndarray
    unit: np.ndarray
    snapshots: Mapping[str, KeptSnapshot]  # that the rows were made from, in their order
    seconds: np.ndarray  # (devices, labels and then none)
    strange_samples: np.ndarray
    latest_labels: np.ndarray
    latest_places: np.ndarray


@dataclass(frozen=True)
class PanelCount:
    result: CountResult
    census: Census
    changed: list[str] | None  # the devices whose rows have; None for all
    is_provisional: bool  # labelling has shown devices that belong in the panel


def count_by_panel(
    channels: tuple[Channel, ...],
    snapshots: Mapping[str, KeptSnapshot],
    summary_of: Callable[[KeptSnapshot], Summary],
    count: Callable[[dict[str, Summary]], CountResult],
    last: Census | None,
) -> PanelCount:
    census, changed = _updated(last, snapshots, summary_of) if last and last.channels == channels else (None, None)
    sampled = heapq.nsmallest(_SAMPLED, snapshots, key=lambda device: zlib.crc32(device.encode()))
    panel = sorted({*sampled, *(_strangers(census) + _witnesses(census) if census else ())})
    result = count({device: summary_of(snapshots[device]) for device in panel})

    relabelling = _relabelling(census, result) if census else None
    if census and relabelling is not None:
        census = _with_labels(census, relabelling)
    else:
        census, changed = _updated(_empty_census(result), snapshots, summary_of)[0], None
    totals = census.seconds.sum(axis=0) / census.seconds.sum()
    whole = replace(
        result,
        shapes=[replace(shape, share=share) for shape, share in zip(result.shapes, totals.tolist(), strict=False)],
        device_rows=dict(zip(census.snapshots, range(len(snapshots)), strict=True)),
        shares=census.seconds[:, :-1] / census.seconds.sum(axis=1, keepdims=True),
        seconds=census.seconds.sum(axis=1),
        latest_labels=census.latest_labels,
        latest_places=census.latest_places,
    )
    return PanelCount(
        whole, census, changed, is_provisional=changed is None and not set(_strangers(census)) <= set(panel)
    )


def _strangers(census: Census) -> list[str]:
    rows = np.flatnonzero(census.strange_samples >= _STRANGE_SAMPLES)
    return _names(census, rows[np.argsort(-census.strange_samples[rows], kind="stable")[:_STRANGERS]])


def _witnesses(census: Census) -> list[str]:
    rows = np.argpartition(-census.seconds[:, :-1], _WITNESSES, axis=0)[:_WITNESSES]
    return _names(census, rows.ravel())


def _names(census: Census, rows: np.ndarray) -> list[str]:
    names = list(census.snapshots)
    return [names[row] for row in rows.tolist()]


def _empty_census(result: CountResult) -> Census:
    outlines = dict(enumerate(shape.outline for shape in result.shapes))
    width = len(result.channels)
    return Census(
        result.channels,
        pieces_of(outlines, width),
        piece_shares=np.concatenate([outline.shares for outline in outlines.values()]),
        gains=result.gains,
        unit=result.count.pooled.unit,
        snapshots={},
        seconds=np.empty((0, len(outlines) + 1)),
        strange_samples=np.empty(0),
        latest_labels=np.empty(0, int),
        latest_places=np.empty((0, width)),
    )


def _relabelling(census: Census, result: CountResult) -> np.ndarray | None:
    """Return the new label of each old one; None unless the modes are the same as they were."""
    new, modes = _empty_census(result), result.count.modes
    if census.seconds.shape[1] != modes + 1:
        return None
    overlap = np.zeros((modes, modes))
    np.add.at(
        overlap, (census.pieces.mode, nearest_mode(census.pieces.centres, new.pieces, new.gains)), census.piece_shares
    )
    labels = overlap.argmax(axis=1)
    return labels if len(set(labels.tolist())) == modes and overlap.max(axis=1).min() >= 1 - _MISPLACED_SHARE else None


def _with_labels(census: Census, labels: np.ndarray) -> Census:
    return replace(
        census,
        pieces=census.pieces._replace(mode=labels[census.pieces.mode]),
        seconds=census.seconds[:, np.r_[np.argsort(labels), -1]],
        latest_labels=np.r_[labels, OUTLIER][census.latest_labels],
    )


def _updated(
    census: Census, snapshots: Mapping[str, KeptSnapshot], summary_of: Callable[[KeptSnapshot], Summary]
) -> tuple[Census, list[str]]:
    """Return the census with a row for each of these snapshots, and the devices that had to be labelled."""
    old = census.snapshots
    changed = [device for device, snapshot in snapshots.items() if old.get(device) is not snapshot]
    parts = [(census.seconds, census.strange_samples, census.latest_labels, census.latest_places)]
    for start in range(0, len(changed), _DEVICES_AT_ONCE):
        parts.append(
            _label(census, [summary_of(snapshots[device]) for device in changed[start : start + _DEVICES_AT_ONCE]])
        )
    place = dict(zip([*old, *changed], range(len(old) + len(changed)), strict=True))
    rows = np.fromiter(map(place.__getitem__, snapshots), int, len(snapshots))
    seconds, strange, labels, places = (np.concatenate(arrays)[rows] for arrays in zip(*parts, strict=True))
    renewed = replace(
        census,
        snapshots=snapshots,
        seconds=seconds,
        strange_samples=strange,
        latest_labels=labels,
        latest_places=places,
    )
    return renewed, changed


def _label(census: Census, summaries: Sequence[Summary]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    owners = np.repeat(np.arange(len(summaries)), [len(summary.weights) for summary in summaries])
    prototypes = np.concatenate([summary.prototypes for summary in summaries])
    settled_samples = np.concatenate([summary.weights * (1 - summary.leaps) for summary in summaries])
    counted = census.gains > 0 if census.gains.any() else slice(None)
    centres, spreads = census.pieces.centres[:, counted], census.pieces.spreads[:, counted]
    strangeness = unfamiliarity(prototypes[:, counted], centres, spreads)
    labels = np.where(strangeness > _FAR, OUTLIER, nearest_mode(prototypes, census.pieces, census.gains))
    seconds = np.zeros((len(summaries), census.seconds.shape[1]))
    np.add.at(seconds, (owners, labels), durations(summaries))
    strange_samples = np.bincount(owners, settled_samples * (strangeness > _STRANGE))
    return seconds, strange_samples, *latest_places(summaries, labels, census.unit)
