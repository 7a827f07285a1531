"""Books what a meter has counted between the end of one file and the start of the next, as if they were one file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.rows.block import Block
from modeswarm_host.replay.archived import Stream


class Load(NamedTuple):
    """Holds the load of a meter's channel from one file's last reading to the next file's first."""

    start: float
    end: float
    value: float


class Bridge(NamedTuple):
    """Spans the time from one file's last row, at `start`, to the next file's first."""

    start: float
    is_silence: bool  # so only the meters tell what the machine did
    loads: dict[str, Load]  # by the channel's key

    def laid_on(self, block: Block, channels: Sequence[Channel]) -> Block:
        """Return a block of either file with the loads in its rows of that time."""
        rows = block.rows.copy()
        rows[(block.times == self.start) & self.is_silence] = np.nan
        for place, channel in enumerate(channels):
            if load := self.loads.get(channel.key):
                rows[(block.times >= load.start) & (block.times < load.end), place] = load.value
        return block._replace(rows=rows)


def _bridge_between(earlier: Stream, later: Stream) -> Bridge | None:
    """Return the bridge, if the later stream follows the earlier one, and some meter goes on in it."""
    seconds, loads = later.start - earlier.end, {}
    is_silence = seconds > max(earlier.pace.longest_interval, later.pace.longest_interval)
    for key in earlier.meters.keys() & later.meters.keys() if 0 < seconds <= earlier.longest_bridge else ():
        pairs = [
            (ends, later.meters[key][name]) for name, ends in earlier.meters[key].items() if name in later.meters[key]
        ]
        values = [last.load_until(first, is_silence) for last, first in pairs]
        if pairs and None not in values:
            start, end = max(last.last_time for last, _ in pairs), min(first.first_time for _, first in pairs)
            loads[key] = Load(start, end, sum(filter(None, values)))
    return Bridge(earlier.end, is_silence, loads) if loads else None


def bridges_among(streams: Sequence[Stream]) -> dict[tuple[int, int], Bridge]:
    """Return the bridges over the time that no stream covers, by the numbers of the two that each one joins."""
    bridges, (latest, *others) = {}, sorted(range(len(streams)), key=lambda number: streams[number].start)
    for number in others:
        if bridge := _bridge_between(streams[latest], streams[number]):
            bridges[latest, number] = bridge
        latest = max(latest, number, key=lambda each: (streams[each].end, each))
    return bridges
