"""Presents the prototypes of a whole group, and of one device."""

from dataclasses import dataclass

import numpy as np

from modeswarm_edge.protocol.channels import Channel, places_of
from modeswarm_host.views.devices import DeviceView
from modeswarm_host.views.group import GroupView
from modeswarm_host.views.modes import ChannelView
from modeswarm_host.views.parts import PartView
from modeswarm_host.views.timeline import Lane


@dataclass(frozen=True)
class MapView:
    """Holds the pooled prototypes in physical units. A point's principal components are `axes @ (point - origin)`."""

    points: list[list[float]]
    weights: list[float]
    modes: list[int | None]
    origin: list[float]
    axes: list[list[float]]
    explained: list[float]


@dataclass(frozen=True)
class DeviceDetail:
    """Describes one device in full.

    `prototypes` and `weights` are empty unless the device is pooled, and follow the group's channels.
    """

    device: DeviceView
    channels: list[ChannelView]
    prototypes: list[list[float]]
    weights: list[float]
    lane: Lane
    parts: list[PartView]


def prototype_map(group: GroupView) -> MapView:
    if not group.result:
        return MapView(points=[], weights=[], modes=[], origin=[], axes=[], explained=[])
    pooled, labels = group.result.count.pooled, group.result.count.labels
    weights = pooled.weights * (labels >= 0)  # outliers must not turn the picture
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(pooled.points.T, aweights=weights, bias=True)))
    variances = variances[::-1].clip(0)
    axes = axes.T[::-1][:2]
    axes = axes * np.sign(axes[range(len(axes)), np.abs(axes).argmax(axis=1)])[:, None]  # the same way up each time
    precision = 10 ** np.floor(np.log10(pooled.unit) - 3)
    rounded = np.round((pooled.origin + pooled.points * pooled.unit) / precision) * precision
    return MapView(
        points=np.where(pooled.spreads > 0, rounded, pooled.origin).tolist(),
        weights=pooled.weights.round(2).tolist(),
        modes=[group.mode_ids[label] if label >= 0 else None for label in labels.tolist()],
        origin=pooled.origin.tolist(),
        axes=(axes / pooled.unit).tolist(),
        explained=(variances[:2] / (variances.sum() or 1)).tolist(),
    )


def device_detail(group: GroupView, name: str, lane: Lane, parts: list[PartView]) -> DeviceDetail:
    snapshot = group.snapshots.get(name)
    channels = snapshot.channels if snapshot else ()
    places = places_of([Channel(channel.name, channel.unit) for channel in group.channels], channels)
    summary = snapshot.summary if snapshot and places else None
    known = {channel.name: channel for channel in group.channels}
    return DeviceDetail(
        device=group.devices[name],
        channels=[known.get(channel.name) or ChannelView(*channel) for channel in channels],
        prototypes=summary.prototypes[:, places].tolist() if summary else [],
        weights=summary.weights.tolist() if summary else [],
        lane=lane,
        parts=parts,
    )
