"""Makes one stream in time of a device's files. Where they overlap, each moment counts once.

The file that ends later is taken for the newer export, and its rows hold. Another file's rows fill its gaps.
"""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.features.windows import without_ties
from modeswarm_edge.protocol.channels import order_of
from modeswarm_edge.protocol.units import interval_of
from modeswarm_edge.rows.block import Block
from modeswarm_edge.rows.pace import Pace
from modeswarm_host.replay.archived import ArchivedFile, Origin, Stream
from modeswarm_host.replay.bridging import Bridge, bridges_among
from modeswarm_host.replay.matching import Match, device_channels, match

_SAME_LENGTH = 1.1  # the ratio within which two rows last alike
_GAP = 2.0  # times as long as a row is known to have lasted: the next one comes after a gap


class DeviceBlock(NamedTuple):
    device: str
    block: Block
    origin: Origin  # all of a device's blocks have the same channels, in the same order
    last_seconds: float  # for which its file's last row lasts, if none follows
    is_repeat: bool = False  # another file has these moments, so the rows are only accounted for


class _File(NamedTuple):
    archived: ArchivedFile
    key: str  # of the device among its streams
    origin: Origin
    match: Match | None  # unless it has just the device's channels

    @property
    def stream(self) -> Stream:
        return self.archived.streams[self.key]

    def blocks(self, bridges: Sequence[Bridge] = ()) -> Iterator[Block]:
        for block in self.archived.blocks(self.key):
            for bridge in bridges:
                block = bridge.laid_on(block, self.archived.channels)
            yield block._replace(rows=self.match.rows(block.rows)) if self.match else block


def one_stream(device: str, given: Sequence[tuple[ArchivedFile, str]]) -> Iterator[DeviceBlock]:
    """Yield the files' blocks in the order of time, and then those of the files without dates.

    Each file comes with the device's key among its streams.
    """
    files: list[_File] = []
    channels = device_channels(file.channels for file, _ in given)
    for archived, key in given:
        assert archived.origin
        matched = None if channels == archived.channels else match(channels, archived.channels)
        files.append(_File(archived, key, archived.origin._replace(channels=channels), matched))
    dated = [file for file in files if file.origin.clock.is_unix and file.stream.usable_rows]
    others = [file for file in files if not (file.origin.clock.is_unix and file.stream.usable_rows)]
    if len(dated) > 1:
        yield from _merged(device, sorted(dated, key=lambda file: file.stream.end))
    for file in others if len(dated) > 1 else dated + others:
        yield from (DeviceBlock(device, block, file.origin, file.stream.last_seconds) for block in file.blocks())


def _merged(device: str, files: list[_File]) -> Iterator[DeviceBlock]:
    """Yield the files' blocks in the order of time. Where two overlap, the later one in the list counts."""
    spans: dict[int, np.ndarray] = {}
    starts = np.array([file.stream.start for file in files])
    bridges = bridges_among([file.stream for file in files])

    def split_blocks(number: int) -> Iterator[tuple[Block, bool]]:
        overlapping = (number + 1 + np.flatnonzero(starts[number + 1 :] <= files[number].stream.end)).tolist()
        spans.update({other: _spans_of(files[other]) for other in overlapping if other not in spans})
        for block in files[number].blocks([bridge for pair, bridge in bridges.items() if number in pair]):
            is_repeat = np.zeros(len(block.times), bool)
            for other in overlapping:
                is_repeat |= _lies_in(spans[other], block.times)
            yield from (
                (block.take(rows), flag) for rows, flag in ((is_repeat, True), (~is_repeat, False)) if rows.any()
            )

    readers = [split_blocks(number) for number in range(len(files))]
    waiting: dict[int, Block] = {}  # what is left of each file's latest block
    turns = sorted((start, number) for number, start in enumerate(starts.tolist()))
    last_number, last_time = None, -np.inf
    while turns:
        _, number = heapq.heappop(turns)
        origin, last_seconds = files[number].origin, files[number].stream.last_seconds
        if number in waiting:
            block = waiting.pop(number)
            is_later = block.times > (turns[0][0] if turns else np.inf)
            if is_later[1:].any():
                cut = 1 + int(is_later[1:].argmax())
                block, waiting[number] = block.take(slice(cut)), block.take(slice(cut, None))
            if block.usable.any():
                if last_number not in (None, number):
                    block = _following(
                        block,
                        last_time,
                        files[last_number],
                        files[number].stream.pace,
                        (last_number, number) in bridges,
                    )
                last_number, last_time = number, block.times[block.usable][-1]
            yield DeviceBlock(device, block, origin, last_seconds)
        for block, is_repeat in () if number in waiting else readers[number]:
            if not is_repeat:
                waiting[number] = block
                break
            yield DeviceBlock(device, block, origin, last_seconds, is_repeat=True)
        if number in waiting:
            heapq.heappush(turns, (float(np.nan_to_num(waiting[number].times[0])), number))


def _spans_of(file: _File) -> np.ndarray:
    """Return the first and the last time of each run of rows without a gap, in the order of time."""
    spans: list[list[float]] = []
    for block in map(Block.only_usable, file.archived.blocks(file.key)):
        if not len(block.times):
            continue
        times = without_ties(block.times, block.elapsed)
        is_first = _is_after_gap(np.diff(times, prepend=spans[-1][1] if spans else -np.inf), block.elapsed)
        firsts = np.flatnonzero(is_first).tolist()
        if not is_first[0]:
            spans[-1][1] = block.times[firsts[0] - 1 if firsts else -1]
        spans += [[block.times[a], block.times[b - 1]] for a, b in zip(firsts, [*firsts[1:], 0], strict=False)]
    return np.array(sorted(spans))


def _is_after_gap(intervals: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
    """Return which rows come after a gap or a step back, given how long the row before each lasted."""
    return (intervals > _GAP * elapsed + 1e-3) | (intervals < -1e-3 - elapsed)


def _lies_in(spans: np.ndarray, times: np.ndarray) -> np.ndarray:
    ends = np.r_[-np.inf, np.maximum.accumulate(spans[:, 1])]
    return times <= ends[np.searchsorted(spans[:, 0], times, "right")]


def _following(block: Block, last_time: float, earlier: _File, pace: Pace, is_bridged: bool) -> Block:
    """Let the other file's row before this block last until the block begins, unless that is a gap for both files."""
    first, last = int(block.usable.argmax()), earlier.stream
    interval = block.times[first] - last_time
    known = [each for each in (last.pace, pace) if each.usual_interval] or [Pace(longest_interval=0.0)]
    is_gap = not 0 <= interval <= max(each.longest_interval for each in known)
    is_tied = block.usable & (np.cumsum(block.times > block.times[first]) == 0)  # such rows share the interval
    lasts = known[0].usual_interval
    if last_time == last.end and (last.last_seconds or last.meters):
        lasts = last.last_seconds
        if any(interval_of(channel.unit) for channel in earlier.archived.channels):  # its kWh are of that time alone
            is_gap |= interval > _SAME_LENGTH * lasts
    seconds = (lasts if is_gap and not is_bridged else interval) / is_tied.sum()
    return block._replace(elapsed=np.where(is_tied, seconds, block.elapsed))


def disagreement(first: tuple[ArchivedFile, str], second: tuple[ArchivedFile, str]) -> str:
    """Return the end of a warning, if two files with the same channels tell different things of the same time."""
    (one, one_key), (other, other_key) = first, second
    a, b = one.streams[one_key], other.streams[other_key]
    if not (one.origin and other.origin and one.is_dated and one.keys == other.keys and a.overlaps(b)):
        return ""
    start, end = max(a.start, b.start), min(a.end, b.end)
    samples = []
    for file, key in (first, second):
        blocks = (
            block.take(block.usable & (block.times >= start) & (block.times <= end)) for block in file.blocks(key)
        )
        samples.append(next((block for block in blocks if len(block.times)), None))
    ours, theirs = samples
    if not ours or not theirs:
        return ""
    _, own_rows, their_rows = np.intersect1d(ours.times, theirs.times, return_indices=True)
    order = order_of(one.origin.channels, other.origin.channels) or slice(None)
    is_same = np.isclose(ours.rows[own_rows], theirs.rows[their_rows][:, order], rtol=0.02, equal_nan=True).all(axis=1)
    if is_same.mean() > 0.5 if len(is_same) else not a.overlaps_mostly(b):
        return ""
    cure = "if they are different sensors, give their columns different names, or make each a device"
    return f"have other readings for the same time, and only one counts; {cure}"
