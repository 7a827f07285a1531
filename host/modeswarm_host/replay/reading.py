"""Gives recordings as devices' blocks, in the order of time. Each is parsed once, and many at a time."""

import copy
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.kernels.loading import fitting_library
from modeswarm_edge.parsing.readings import StateCodes
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.snapshot import Snapshot
from modeswarm_edge.protocol.units import kilowatts_in
from modeswarm_edge.rows.balance import Balance
from modeswarm_edge.sources.notices import Announcement, Announcer
from modeswarm_edge.sources.wording import duration, printable
from modeswarm_host.replay.archived import ArchivedFile, Stream
from modeswarm_host.replay.archiving import archive_recording
from modeswarm_host.replay.joining import (
    BRIDGED,
    Given,
    bridged_silences,
    clash,
    fits,
    goes_on,
    joined_stream,
    named_by_itself,
)
from modeswarm_host.replay.learning import LearningAside
from modeswarm_host.replay.matching import device_channels, match, with_later_file
from modeswarm_host.replay.merging import DeviceBlock
from modeswarm_host.replay.recordings import Recording
from modeswarm_host.scratch import scratch_folder

# With less than both of these, starting processes costs more than it saves.
_FEWEST_BYTES = 2_000_000
_FEWEST_FILES = 16
_MOST_PROCESSES = 32

_Job = tuple[Recording, tuple[Channel, ...]]  # with the channels that it keeps


class _ReadAhead(NamedTuple):
    files: list[ArchivedFile]
    state_codes: StateCodes
    snapshot: Snapshot | None = None


class RecordingReader:
    """Reads recordings, as a context manager. It skips a file that cannot be read, and keeps the reason."""

    def __init__(self, settings: config.Source, context_files: Sequence[Path] = ()) -> None:
        self.left_out: set[str] = set()  # recordings that have turned out to be no devices
        self.balances: dict[str, Balance] = {}  # by the address of each file that was last read
        self._context_files = tuple(path.resolve() for path in context_files)
        self.channels: dict[str, tuple[Channel, ...]] = {}  # by device
        self.streams: dict[str, dict[str, Stream]] = {}  # by device and file
        self.refusals: dict[Path, Refusal] = {}
        self.learned: dict[str, Snapshot] = {}  # by device, of those that were learned as they were read
        self.refused_lines: dict[Path, int] = {}
        self._settings = settings
        self._state_codes: StateCodes = {}  # shared, so that all devices give a word the same code
        self._announcer = Announcer()
        self._started: dict[_Job, Future[_ReadAhead]] = {}
        self._archived: dict[_Job, list[ArchivedFile]] = {}
        self._cleanup = ExitStack()
        folder = self._cleanup.enter_context(scratch_folder())
        self._free_paths = (folder / str(number) for number in count())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def read_ahead(
        self, recordings: Sequence[Recording], like_earlier: bool = False, learns_by: config.Config | None = None
    ) -> None:
        """Read the files in other processes. With `learns_by`, those also learn each file that is a whole device."""
        files = [path for recording in recordings for path in recording.files]
        if len(files) < _FEWEST_FILES and sum(path.stat().st_size for path in files) < _FEWEST_BYTES:
            return
        from concurrent.futures import ProcessPoolExecutor  # slow to load

        pool = ProcessPoolExecutor(min(len(recordings), os.cpu_count() or 1, _MOST_PROCESSES))
        self._cleanup.callback(pool.shutdown, cancel_futures=True)
        for recording in recordings:
            expected = self._expected(recording, self.channels) if like_earlier else ()
            job = recording, self._settings, expected, copy.deepcopy(self._state_codes), next(self._free_paths)
            is_whole_device = len(recording.files) == 1 and not (self._settings.device_by or self._context_files)
            self._started[recording, expected] = pool.submit(_read_ahead, job, learns_by if is_whole_device else None)

    def read(self, recordings: Iterable[Recording], like_earlier: bool = False) -> Iterator[DeviceBlock]:
        """Yield the recordings' blocks, one device after another.

        With `like_earlier`, a file keeps the channels that its device, or else the first, had when last read.
        """
        earlier = dict(self.channels) if like_earlier else {}
        self.streams, self.balances = {}, {}
        files_of: dict[str, list[tuple[ArchivedFile, str]]] = {}
        for recording in recordings:
            if recording.name in self.left_out or all(
                path.resolve() in self._context_files for path in recording.files
            ):
                continue
            for file in self._archive(recording, self._expected(recording, earlier)):
                self._admit(file, recording.name, files_of)
            if not self._settings.device_by and recording.name in files_of:  # else a later file may have it too
                yield from self._stream_of(recording.name, files_of.pop(recording.name))
        for device, files in files_of.items():
            yield from self._stream_of(device, files)

    def _stream_of(self, device: str, files: Given) -> Iterator[DeviceBlock]:
        for number, seconds in bridged_silences(files).items():
            text = (
                f"no file has the {duration(seconds)} before {files[number][0].path}, so {BRIDGED}, as at any later gap"
            )
            self._announcer.say([Announcement(logging.WARNING, f"{device} {BRIDGED}", text)])
        return joined_stream(device, [*files, *self._context])

    @property
    def context_names(self) -> list[str]:
        """Return the names of the channels that the context files or the settings make context."""
        named = [name for name, role in self._settings.roles.items() if role == "context"]
        return [*named, *(key for file, _ in self._context for key in file.keys)]

    @cached_property
    def _context(self) -> Given:
        settings = config.Source(timezone=self._settings.timezone, date_order=self._settings.date_order)
        files, _ = archive_recording(Recording("", self._context_files), settings, (), {}, next(self._free_paths))
        for file in files:
            if not file.is_dated:
                raise Refusal(file.refusal or f"{file.path} has no dates, so it cannot be laid beside the devices")
            file.is_context = True
        return [(named_by_itself(file), "") for file in files]

    @staticmethod
    def _expected(recording: Recording, earlier: dict[str, tuple[Channel, ...]]) -> tuple[Channel, ...]:
        return earlier.get(recording.name) or next(iter(earlier.values()), ())

    def _archive(self, recording: Recording, expected: tuple[Channel, ...]) -> list[ArchivedFile]:
        job = recording, expected
        if job not in self._archived:
            files, codes, snapshot = self._started.pop(job).result() if job in self._started else ([], {}, None)
            if not files or not self._adopt_codes(codes):
                files, _ = archive_recording(
                    recording, self._settings, expected, self._state_codes, next(self._free_paths)
                )
            elif snapshot:
                self.learned[recording.name] = snapshot
            self._archived[job] = files
        return self._archived[job]

    def _adopt_codes(self, found: StateCodes) -> bool:
        """Take over the state codes that another process gave out. Return False if they clash with those in use."""
        joined = {key: self._state_codes.get(key, {}) | codes for key, codes in found.items()}
        for key, codes in joined.items():
            if len(set(codes.values())) < len(codes) or not self._state_codes.get(key, {}).items() <= codes.items():
                return False
        self._state_codes |= joined
        return True

    def _admit(self, file: ArchivedFile, name: str, files_of: dict[str, list[tuple[ArchivedFile, str]]]) -> None:
        if file.path.resolve() in self._context_files:
            return
        self._announcer.say(file.announcements)
        self.refused_lines[file.path] = file.refused_lines
        devices = {key or name: key for key in file.streams}
        mismatches = (_mismatch(files_of[name], file, key, name) for name, key in devices.items() if name in files_of)
        if refusal := Refusal(file.refusal) if file.refusal else next(filter(None, mismatches), None):
            self.refusals[file.path] = refusal
            return
        assert file.origin
        self.balances[file.origin.address] = file.balance
        for device, key in devices.items():
            earlier = files_of.setdefault(device, [])
            self._announcer.say(Announcement(logging.WARNING, text, text) for text in _doubts(earlier, file, key))
            self.channels[device] = with_later_file(self.channels[device], file.channels) if earlier else file.channels
            earlier.append((file, key))
            self.streams.setdefault(device, {})[file.origin.address] = file.streams[key]


def _read_ahead(
    job: tuple[Recording, config.Source, tuple[Channel, ...], StateCodes, Path], learns_by: config.Config | None
) -> _ReadAhead:
    """Archive a recording, and learn its rows as they come."""
    if not (learns_by and fitting_library()):  # without one, each process would load a compiler
        return _ReadAhead(*archive_recording(*job))
    with LearningAside(learns_by) as learning:
        files, codes = archive_recording(*job, listener=learning.take)
    if files[0].refusal:  # it may be the learner's, so the file is read again without that
        return _ReadAhead([], {})
    return _ReadAhead(files, codes, learning.finish() if len(files) == 1 else None)


def _doubts(earlier: Given, file: ArchivedFile, key: str) -> Iterator[str]:
    """Yield what the user should know of a file that is added to a device's earlier ones."""
    if doubt := earlier and clash(earlier[-1], (file, key)):
        yield f"{earlier[-1][0].path} and {file.path} {doubt}"
    alike = (each for each, _ in earlier if each.keys & file.keys)
    if not (first := next(alike, None)) or file.channels == first.channels:
        return
    before = device_channels(each.channels for each in (first, *alike))
    channels, name = with_later_file(before, file.channels), file.origin and file.origin.address
    places, _, heirs = match(channels, file.channels)
    for place, channel in enumerate(channels):
        if place not in places:
            loss = "lack that energy" if kilowatts_in(channel) else "go by the other channels"
            yield f"{name} has no {printable(str(channel))}, so its rows {loss}"
        elif channel not in before:
            yield f"the files before {name} have no {printable(str(channel))}, so their rows lack that energy"
    for place, channel in enumerate(file.channels):
        if channel in heirs:
            yield f"{name}: {printable(str(channel))} is taken for {printable(str(heirs[channel]))}, which it replaces"
        elif place not in places.values():
            yield f"{name}: left out {printable(str(channel))}, which {first.path} does not have"


def _mismatch(earlier: Given, file: ArchivedFile, key: str, device: str) -> Refusal | None:
    if not (fits(earlier, file, key) or goes_on(earlier, file, key)):
        cure = "if they only have other names, --rename gives them the earlier ones"
        return Refusal(f"{file.path} has other channels than the earlier files of {device!r}; {cure}")
    if file.is_dated != earlier[0][0].is_dated:
        return Refusal(f"only some files of {device!r} have dates, so {file.path} has no place in time among them")
    return None
