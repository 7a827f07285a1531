"""Makes one stream of a device's files, where each sensor has files of its own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import order_of
from modeswarm_edge.rows.track import MOST_SORTED_VALUES, Block
from modeswarm_host.replay.archiving import ArchivedFile, Origin
from modeswarm_host.replay.merging import DeviceBlock, one_stream

Given = Sequence[tuple[ArchivedFile, str]]  # each file, with the device's key among its streams
_VALUES_A_BLOCK = 1 << 18


class _Sensor(NamedTuple):
    origin: Origin
    times: np.ndarray
    rows: np.ndarray
    ends: np.ndarray  # until when each row holds


def fits(earlier: Given, file: ArchivedFile, key: str) -> bool:
    """It has the channels of an earlier file, or only others, for the time of an earlier file."""
    assert file.origin
    if any(each.origin and order_of(each.origin.channels, file.origin.channels) for each, _ in earlier):
        return True
    is_new = file.is_dated and all(each.is_dated and each.keys.isdisjoint(file.keys) for each, _ in earlier)
    return is_new and any(each.streams[own].overlaps(file.streams[key]) for each, own in earlier)


def joined_stream(device: str, given: Given) -> Iterator[DeviceBlock]:
    """It has a row for each time at which any sensor has one. While one of them is unknown, the device is."""
    by_channels: dict[frozenset[str], list[tuple[ArchivedFile, str]]] = {}
    for file, key in given:
        by_channels.setdefault(file.keys, []).append((file, key))
    if len(by_channels) == 1:
        yield from one_stream(device, given)
        return
    width = sum(map(len, by_channels))
    if width * sum(file.streams[key].usable_rows for file, key in given) > 4 * MOST_SORTED_VALUES:
        raise Refusal(f"the files of {device!r} are too long to be joined on time; give fewer of them")
    sensors = [_whole(device, own) for _, own in sorted(by_channels.items(), key=lambda pair: sorted(pair[0]))]
    channels = tuple(channel for sensor in sensors for channel in sensor.origin.channels)
    origin = sensors[0].origin._replace(channels=channels, is_long=True)

    times = np.unique(np.concatenate([sensor.times for sensor in sensors]))
    latest = [np.searchsorted(sensor.times, times, "right") - 1 for sensor in sensors]
    ends = np.min([np.where(rows < 0, -np.inf, each.ends[rows]) for each, rows in zip(sensors, latest, strict=True)], 0)
    usable = times < ends
    lasting = np.minimum(ends[usable], np.r_[times[usable][1:], np.inf]) - times[usable]
    elapsed = np.zeros(len(times))
    elapsed[np.flatnonzero(usable)[1:]] = lasting[:-1]
    step = max(1, _VALUES_A_BLOCK // width)
    for start in range(0, len(times), step):
        some = slice(start, start + step)
        rows = np.hstack([sensor.rows[own[some]] for sensor, own in zip(sensors, latest, strict=True)])
        block = Block(times[some], rows, elapsed[some], usable[some], start + np.arange(len(rows)))
        yield DeviceBlock(device, block, origin)


def _whole(device: str, given: Given) -> _Sensor:
    own = [each for each in one_stream(device, given) if not each.is_repeat]
    blocks = [each.block.only_usable() for each in own]
    times, rows, elapsed = (np.concatenate(arrays) for arrays in zip(*(block[:3] for block in blocks), strict=True))
    last_file, key = given[-1]
    ends = times + np.r_[elapsed[1:], last_file.streams[key].pace.usual_interval or 1]
    order = np.argsort(times, kind="stable")
    return _Sensor(own[0].origin, times[order], rows[order], ends[order])
