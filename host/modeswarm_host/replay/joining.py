"""Makes one stream of a device's files, where each sensor has files of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import order_of
from modeswarm_edge.protocol.stays import TOUCH
from modeswarm_edge.rows.block import Block
from modeswarm_edge.rows.track import MOST_SORTED_VALUES
from modeswarm_host.replay.archived import ArchivedFile, Origin
from modeswarm_host.replay.bridging import bridges_among
from modeswarm_host.replay.matching import match
from modeswarm_host.replay.merging import DeviceBlock, disagreement, one_stream
from modeswarm_host.replay.recordings import undated_stem

Given = Sequence[tuple[ArchivedFile, str]]  # each file, with the device's key among its streams
BRIDGED = "the meter's step is spread over that time"
_VALUES_A_BLOCK = 1 << 18


class _Sensor(NamedTuple):
    origin: Origin
    times: np.ndarray
    rows: np.ndarray
    ends: np.ndarray  # until when each row holds

    @property
    def gap_starts(self) -> np.ndarray:
        return self.ends[self.ends < np.r_[self.times[1:], np.inf] - TOUCH]

    def ends_at(self, times: np.ndarray) -> np.ndarray:
        """Return until when the row that is the latest at each time holds."""
        return np.r_[-np.inf, self.ends][np.searchsorted(self.times, times, "right")]

    def rows_at(self, times: np.ndarray) -> np.ndarray:
        rows = self.rows[np.searchsorted(self.times, times, "right") - 1]
        return np.where((times < self.ends_at(times))[:, None], rows, np.nan)


def fits(earlier: Given, file: ArchivedFile, key: str) -> bool:
    """Tell whether the file has the channels of an earlier one, or only other channels for an earlier one's time."""
    if any(order_of(each.channels, file.channels) for each, _ in earlier):
        return True
    is_new = file.is_dated and all(each.is_dated and each.keys.isdisjoint(file.keys) for each, _ in earlier)
    return is_new and any(each.streams[own].overlaps(file.streams[key]) for each, own in earlier)


def goes_on(earlier: Given, file: ArchivedFile, key: str) -> bool:
    """Tell whether the file has most of the channels of some earlier ones, for another time than theirs."""
    if not file.is_dated:
        return False
    alike = [(each, own) for each, own in earlier if each.keys & file.keys]
    if not alike or any(each.streams[own].overlaps_mostly(file.streams[key]) for each, own in alike):
        return False
    first = alike[0][0]
    return 2 * len(match(first.channels, file.channels).places) > min(len(first.keys), len(file.keys))


def joined_stream(device: str, given: Given) -> Iterator[DeviceBlock]:
    """Yield a row for each time at which any sensor has one. A sensor that is unknown then has no value in it."""
    own = named_by_files([each for each in given if not each[0].is_context])
    context = [(file, key) for file, key in given if file.is_context and fits(own, file, key)]
    by_channels: dict[frozenset[str], list[tuple[ArchivedFile, str]]] = {}
    for file, key in (*own, *context):
        sensor_keys = next((keys for keys in by_channels if keys & file.keys), file.keys)  # a later file may lack some
        by_channels.setdefault(sensor_keys, []).append((file, key))
    if len(by_channels) == 1:
        yield from one_stream(device, own)
        return
    width = sum(map(len, by_channels))
    if width * sum(file.streams[key].usable_rows for file, key in own) > 4 * MOST_SORTED_VALUES:
        raise Refusal(f"the files of {device!r} are too long to be joined on time; give fewer of them")
    in_order = sorted(by_channels.values(), key=lambda files: (files[0][0].is_context, sorted(files[0][0].keys)))
    sensors = [_whole(device, files) for files in in_order]
    of_device = [sensor for sensor, files in zip(sensors, in_order, strict=True) if not files[0][0].is_context]
    channels = tuple(channel for sensor in sensors for channel in sensor.origin.channels)
    origin = sensors[0].origin._replace(channels=channels, is_long=True)

    times = np.unique(np.concatenate([each for sensor in of_device for each in (sensor.times, sensor.gap_starts)]))
    ends = np.max([sensor.ends_at(times) for sensor in of_device], axis=0)
    times, ends = times[times < ends], ends[times < ends]
    lasting = np.minimum(ends, np.r_[times[1:], np.inf]) - times
    elapsed, step = np.r_[0, lasting[:-1]], max(1, _VALUES_A_BLOCK // width)
    for start in range(0, len(times), step):
        some = slice(start, start + step)
        rows = np.hstack([sensor.rows_at(times[some]) for sensor in sensors])
        block = Block(times[some], rows, elapsed[some], np.ones(len(rows), bool), start + np.arange(len(rows)))
        yield DeviceBlock(device, block, origin, float(lasting[-1]))


def named_by_files(given: Given) -> Given:
    """Name the channels by their files, where each sensor has a file and all call their column "value"."""
    nameless = [each for each in given if each[0].is_nameless]
    firsts = {sensor_name(file): (file, key) for file, key in reversed(nameless)}
    if not any(disagreement(*pair) for pair in combinations(list(firsts.values())[:10], 2)):
        return given
    return [(named_by_itself(file), key) for file, key in given]


def named_by_itself(file: ArchivedFile) -> ArchivedFile:
    """Give the file's one channel the name of the file, if its own name says nothing."""
    if not (file.origin and file.is_nameless):
        return file
    [channel] = file.origin.channels
    return replace(file, origin=file.origin._replace(channels=(channel._replace(name=sensor_name(file)),)))


def clash(earlier: tuple[ArchivedFile, str], new: tuple[ArchivedFile, str]) -> str:
    """Return the end of a notice, if two of a device's files have other readings in one channel for the same time."""
    doubt, names = disagreement(earlier, new), [sensor_name(file) for file, _ in (earlier, new)]
    if doubt and new[0].is_nameless and names[0] != names[1]:
        return f"are taken for two sensors, and their channels are named {' and '.join(names)}"
    return doubt


def bridged_silences(given: Given) -> dict[int, float]:
    """Return, by a file's number, the seconds before it that none has and over which a meter's step is spread."""
    metered = {number: file.streams[key] for number, (file, key) in enumerate(given) if file.streams[key].meters}
    numbers, streams = list(metered), list(metered.values())
    bridges = bridges_among(streams) if streams else {}
    return {
        numbers[later]: streams[later].start - each.start for (_, later), each in bridges.items() if each.is_silence
    }


def sensor_name(file: ArchivedFile) -> str:
    return file.name[:100] or undated_stem(file.path)


def _whole(device: str, given: Given) -> _Sensor:
    own = [each for each in one_stream(device, given) if not each.is_repeat]
    times, rows, elapsed, *_ = Block.joined([each.block.only_usable() for each in own])
    ends = times + np.r_[elapsed[1:], own[-1].last_seconds]
    order = np.argsort(times, kind="stable")
    return _Sensor(own[0].origin, times[order], rows[order], ends[order])
