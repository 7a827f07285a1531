"""Gives recordings as devices' blocks, in the order of time. Each is parsed once, and many at a time."""

import copy
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.readings import StateCodes
from modeswarm_edge.protocol.channels import Channel, order_of
from modeswarm_edge.rows.track import Block
from modeswarm_edge.sources.notices import Announcer
from modeswarm_edge.sources.source import SourceMemory
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.replay.spooling import Origin, Spool, SpooledFile, spool
from modeswarm_host.replay.templates import template_from

# With less than both of these, starting processes costs more than it saves.
_FEWEST_BYTES = 2_000_000
_FEWEST_FILES = 16
_MOST_PROCESSES = 32

_Job = tuple[Recording, tuple[Channel, ...]]  # with the channels that it keeps


class DeviceBlock(NamedTuple):
    device: str
    block: Block
    origin: Origin


class RecordingReader:
    """Use it as a context manager. A file that cannot be read is skipped, and its refusal kept."""

    def __init__(self, settings: config.Source, is_quiet: bool = False) -> None:
        self.channels: dict[str, tuple[Channel, ...]] = {}  # by device
        self.refusals: dict[Path, Refusal] = {}
        self.refused_lines: dict[Path, int] = {}
        self._is_quiet = is_quiet
        self._settings = settings
        self._state_codes: StateCodes = {}  # shared, so that all devices give a word the same code
        self._announcer = Announcer()
        self._started: dict[_Job, Future[Spool]] = {}
        self._spools: dict[_Job, Spool] = {}
        self._cleanup = ExitStack()
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="modeswarm-")))
        self._free_paths = (folder / str(number) for number in count())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def read_ahead(self, recordings: Sequence[Recording], like_earlier: bool = False) -> None:
        """In other processes, while this one loads the learner and learns."""
        files = [path for recording in recordings for path in recording.files]
        if len(files) < _FEWEST_FILES and sum(path.stat().st_size for path in files) < _FEWEST_BYTES:
            return
        pool = ProcessPoolExecutor(min(len(recordings), os.cpu_count() or 1, _MOST_PROCESSES))
        self._cleanup.callback(pool.shutdown, cancel_futures=True)
        template = None
        if len(files) >= _FEWEST_FILES:
            first = self._expected(recordings[0], self.channels) if like_earlier else ()
            template = template_from(files[0], self._settings, SourceMemory(first))
        for recording in recordings:
            expected = self._expected(recording, self.channels) if like_earlier else ()
            job = recording, self._settings, expected, copy.deepcopy(self._state_codes), next(self._free_paths)
            self._started[recording, expected] = pool.submit(spool, *job, template)

    def read(self, recordings: Iterable[Recording], like_earlier: bool = False) -> Iterator[DeviceBlock]:
        """With `like_earlier`, a file keeps the channels that its device, or else the first, had when last read."""
        earlier = dict(self.channels) if like_earlier else {}
        channels_of: dict[str, tuple[Channel, ...]] = {}
        for recording in recordings:
            spooled = self._spool(recording, self._expected(recording, earlier))
            for file in spooled.files:
                if self._admit(file, recording.name, channels_of) and file.origin:
                    blocks = spooled.blocks_of(file)
                    yield from (DeviceBlock(block.device or recording.name, block, file.origin) for block in blocks)

    @staticmethod
    def _expected(recording: Recording, earlier: dict[str, tuple[Channel, ...]]) -> tuple[Channel, ...]:
        return earlier.get(recording.name) or next(iter(earlier.values()), ())

    def _spool(self, recording: Recording, expected: tuple[Channel, ...]) -> Spool:
        job = recording, expected
        if job not in self._spools:
            spooled = self._started.pop(job).result() if job in self._started else None
            if not spooled or not self._adopt_codes(spooled.state_codes):
                spooled = spool(recording, self._settings, expected, self._state_codes, next(self._free_paths))
            self._spools[job] = spooled
        return self._spools[job]

    def _adopt_codes(self, found: StateCodes) -> bool:
        """False if another process has given one of these codes to another word, or a word another code."""
        joined = {key: self._state_codes.get(key, {}) | codes for key, codes in found.items()}
        for key, codes in joined.items():
            if len(set(codes.values())) < len(codes) or not self._state_codes.get(key, {}).items() <= codes.items():
                return False
        self._state_codes |= joined
        return True

    def _admit(self, file: SpooledFile, name: str, channels_of: dict[str, tuple[Channel, ...]]) -> bool:
        if not self._is_quiet:
            self._announcer.say(file.announcements)
        self.refused_lines[file.path] = file.refused_lines
        refusal = file.refusal
        for device in sorted(each or name for each in file.devices) if file.origin and not refusal else ():
            assert file.origin
            if order_of(channels_of.setdefault(device, file.origin.channels), file.origin.channels) is None:
                refusal = Refusal(f"{file.path} has other channels than the earlier files of {device!r}")
            self.channels[device] = channels_of[device]
        if refusal:
            self.refusals[file.path] = refusal
        return not refusal
