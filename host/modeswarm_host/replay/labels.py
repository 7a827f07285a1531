"""The second pass over the recordings, which gives each row its mode."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.features.windows import Windows
from modeswarm_edge.judging.recognise import assign
from modeswarm_edge.protocol.channels import order_of, places_of
from modeswarm_edge.protocol.model import NO_MODE, FleetModel
from modeswarm_edge.rows.track import Clock
from modeswarm_edge.sources.source import Source
from modeswarm_host.replay.reading import DeviceBlock, RecordingReader
from modeswarm_host.replay.recordings import Recording


@dataclass(frozen=True)
class Labels:
    """Of one device's rows, in time order."""

    device: str
    clock: Clock
    times: np.ndarray
    modes: np.ndarray
    file_order: np.ndarray  # takes the rows back to the order in which the files have them


def label_rows(
    reader: RecordingReader, recordings: list[Recording], settings: config.Config, model: FleetModel
) -> Iterator[Labels]:
    blocks = reader.read(recordings)
    # Without --device-by, a device's blocks follow each other, so only one device's labels are in memory.
    batches: Iterable[Iterable[DeviceBlock]] = [blocks]
    if not settings.source.device_by:
        batches = (batch for _, batch in groupby(blocks, key=lambda each: each.device))
    for batch in batches:
        labellers: dict[str, _Labeller] = {}
        for each in batch:
            if each.device not in labellers:
                labellers[each.device] = _Labeller(each.source, settings.learner, model)
            labellers[each.device].take(each)
        yield from (labeller.finish(device) for device, labeller in labellers.items())


class _Labeller:
    def __init__(self, source: Source, learner: config.Learner, model: FleetModel) -> None:
        self._model = model
        self._clock = source.clock
        self._channels = source.channels
        self._windows = Windows(source.channels, learner.window, learner.features)
        self._places = places_of(model.channels, self._windows.channels)
        self._addresses: list[str] = []
        self._sample_modes = [np.empty(0, np.int32)]
        self._times: list[np.ndarray] = []
        self._usable: list[np.ndarray] = []
        self._positions: list[np.ndarray] = []

    def take(self, each: DeviceBlock) -> None:
        block, source = each.block, each.source
        if source.address not in self._addresses[-1:]:
            self._addresses.append(source.address)
        self._times.append(block.times)
        self._usable.append(block.usable)
        is_long = source.schema and source.schema.long  # its rows are no lines, so they stay in time order
        self._positions.append(len(self._addresses) * 2**40 + block.lines * (not is_long))
        rows = block.only_usable().rows
        self._assign(self._windows.push(rows[:, order_of(self._channels, source.channels)]))

    def finish(self, device: str) -> Labels:
        """Rows after the last whole window have that window's mode."""
        usable = np.concatenate(self._usable)
        if 0 < usable.sum() < self._windows.size:
            self._assign(self._windows.describe_unfinished())
        sample_modes = np.concatenate(self._sample_modes)
        modes = np.full(len(usable), NO_MODE, np.int32)
        modes[usable] = sample_modes[np.minimum(np.arange(usable.sum()) // self._windows.size, len(sample_modes) - 1)]
        file_order = np.argsort(np.concatenate(self._positions), kind="stable")
        return Labels(device, self._clock, np.concatenate(self._times), modes, file_order)

    def _assign(self, samples: np.ndarray) -> None:
        modes = assign(samples[:, self._places], self._model) if self._places else np.full(len(samples), NO_MODE)
        self._sample_modes.append(modes.astype(np.int32))
