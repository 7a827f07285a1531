"""Reads a device's uploaded files. Each is parsed once while the host runs, since every edit has it judged again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.readings import StateCodes
from modeswarm_edge.protocol.channels import Channel, order_of
from modeswarm_edge.rows.track import Clock
from modeswarm_host.fleet.recordings import Part, Reading
from modeswarm_host.replay.merging import DeviceBlock, one_stream
from modeswarm_host.replay.spooling import SpooledFile, spool_file


def settings_of(reading: Reading) -> config.Config:
    return config.load(
        source__timezone=reading.timezone, source__date_order=reading.date_order, learner__window=reading.window
    )


class PartReader:
    """For one thread. The first part that was uploaded sets the device's channels and its window."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self._folder = folder
        self._cache = cache
        self._numbers = count()
        self._state_codes: StateCodes = {}
        self._spooled: dict[str, dict[tuple[Reading, tuple[Channel, ...]], SpooledFile]] = {}  # by file

    def describe(self, device: str, parts: Sequence[Part]) -> tuple[Part, ...]:
        """With their rows and times. Raises Refusal unless they make one history."""
        described = []
        for part, file in zip(parts, self._files(device, parts), strict=True):
            stream = file.streams[""]
            is_dated = file.origin and file.origin.clock == Clock.DATED
            start, end = (stream.start, stream.end) if is_dated else (None, None)
            described.append(replace(part, rows=stream.usable_rows, start=start, end=end))
        return tuple(described)

    def blocks(self, device: str, parts: Sequence[Part]) -> Iterator[DeviceBlock]:
        return one_stream(device, [(file, "") for file in self._files(device, parts)])

    def forget(self, part: Part) -> None:
        for file in self._spooled.pop(part.file, {}).values():
            file.spool.unlink(missing_ok=True)

    def _files(self, device: str, parts: Sequence[Part]) -> list[SpooledFile]:
        files: list[SpooledFile] = []
        channels: tuple[Channel, ...] = ()
        for part in parts:
            file = self._spool(part, ())
            if channels and not (file.origin and order_of(channels, file.origin.channels)):
                file = self._spool(part, channels)
            if file.refusal or not file.origin:
                raise Refusal(str(file.refusal).replace(str(file.path), part.name))
            channels = channels or file.origin.channels
            cure = "give it another machine's name, or remove the others"
            if order_of(channels, file.origin.channels) is None:
                theirs, own = (", ".join(map(str, each[:12])) for each in (channels, file.origin.channels))
                raise Refusal(f'{part.name} has {own}, but the other recordings of "{device}" have {theirs}; {cure}')
            if (part.reading.window or 1) != (parts[0].reading.window or 1):
                raise Refusal(f'{part.name} has another window than the other recordings of "{device}"; {cure}')
            files.append(file)
        return files

    def _spool(self, part: Part, expected: tuple[Channel, ...]) -> SpooledFile:
        known = self._spooled.setdefault(part.file, {})
        if (part.reading, expected) not in known:
            self._cache.mkdir(exist_ok=True)
            settings, spool = settings_of(part.reading).source, self._cache / str(next(self._numbers))
            known[part.reading, expected] = spool_file(
                self._folder / part.file, settings, expected, self._state_codes, spool
            )
        return known[part.reading, expected]
