"""Reads recordings as devices' blocks, in the order of time."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.readings import StateCodes
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.channels import Channel, order_of
from modeswarm_edge.rows.track import Block, Clock
from modeswarm_edge.sources.notices import Announcer
from modeswarm_edge.sources.source import Source, SourceMemory
from modeswarm_host.replay.recordings import Recording

log = logging.getLogger(__name__)


class DeviceBlock(NamedTuple):
    device: str
    block: Block
    source: Source


class RecordingReader:
    """A file that cannot be read is skipped, and its refusal kept. It reads alike each time that it is asked."""

    def __init__(self, settings: config.Source, is_quiet: bool = False) -> None:
        self.channels: dict[str, tuple[Channel, ...]] = {}  # by device
        self._is_quiet = is_quiet
        self._settings = settings
        self._state_codes: StateCodes = {}  # shared, so that all devices give a word the same code
        self._announcer = Announcer()
        self.refusals: dict[Path, Refusal] = {}
        self.refused_lines: dict[Path, int] = {}

    def read(self, recordings: Iterable[Recording], like_earlier: bool = False) -> Iterator[DeviceBlock]:
        """With `like_earlier`, a file keeps the channels that its device, or else the first, had when last read."""
        earlier = dict(self.channels) if like_earlier else {}
        channels_of: dict[str, tuple[Channel, ...]] = {}
        for recording in recordings:
            for path in self._in_time_order(recording.files):
                if path in self.refusals:
                    continue
                expected = earlier.get(recording.name) or next(iter(earlier.values()), ())
                try:
                    yield from self._read_file(recording.name, path, expected, channels_of)
                except Refusal as error:
                    self.refusals[path] = error

    def _read_file(
        self, name: str, path: Path, expected: tuple[Channel, ...], channels_of: dict[str, tuple[Channel, ...]]
    ) -> Iterator[DeviceBlock]:
        # A device's later files keep the channels of its first, even on a day when a state never changes.
        memory = SourceMemory(channels=channels_of.get(name, expected), state_codes=self._state_codes)
        source = Source(str(path), self._settings, memory)
        for block in source:
            if len(block.rows):
                device = block.device or name
                topics.level(device)  # refuses a name that no device can have
                if order_of(channels_of.setdefault(device, source.channels), source.channels) is None:
                    raise Refusal(f"{path} has other channels than the earlier files of {device!r}")
                self.channels[device] = channels_of[device]
                yield DeviceBlock(device, block, source)
        if not self._is_quiet:
            self._announcer.announce(source)
        self.refused_lines[path] = source.refused_lines
        if not source.usable_rows:
            raise Refusal(f"{path} has no usable row; `modeswarm-edge probe` shows why")

    def _in_time_order(self, files: tuple[Path, ...]) -> list[Path]:
        """Names such as 31-03-2026 do not sort as their days do. Files without dates stay in their names' order."""
        return sorted(files, key=self._start_of) if len(files) > 1 else list(files)

    def _start_of(self, path: Path) -> float:
        try:
            source = Source(str(path), self._settings)
            first_times = (block.times[0] for block in source if len(block.times))
            start = next(first_times, np.inf)
        except Refusal:  # it is reported when the file is read
            return np.inf
        return start if source.clock == Clock.DATED and np.isfinite(start) else np.inf
