"""Reads a device's uploaded files. Each is parsed once while the host runs, since every edit has it judged again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from modeswarm_edge import config
from modeswarm_edge.errors import Refusal
from modeswarm_edge.parsing.readings import StateCodes
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.rows.track import Clock
from modeswarm_host.fleet.recordings import Part, Reading
from modeswarm_host.replay.joining import fits, joined_stream
from modeswarm_host.replay.merging import DeviceBlock, disagreement
from modeswarm_host.replay.spooling import SpooledFile, spool_file

_LISTED_STRETCHES = 50  # of a part's unknown time


def settings_of(reading: Reading) -> config.Config:
    options = {f"source__{key}": value for key, value in reading.options.items()}
    return config.load(
        source__timezone=reading.timezone,
        source__date_order=reading.date_order,
        learner__window=reading.window,
        **options,
    )


class PartReader:
    """For one thread. The first part that was uploaded sets the device's channels and its window."""

    def __init__(self, folder: Path, cache: Path) -> None:
        self._folder = folder
        self._cache = cache
        self._numbers = count()
        self._state_codes: StateCodes = {}
        self._spooled: dict[str, dict[tuple[Reading, tuple[Channel, ...]], list[SpooledFile]]] = {}  # by file

    def describe(self, device: str, parts: Sequence[Part]) -> tuple[Part, ...]:
        """With their rows and times. Raises Refusal unless they make one history."""
        described = []
        earlier: list[SpooledFile] = []
        for part, files in zip(parts, self._files(device, parts), strict=True):
            streams = [file.streams[""] for file in files]
            start, end = min(each.start for each in streams), max(each.end for each in streams)
            is_dated = files[0].origin and files[0].origin.clock == Clock.DATED
            notices = [text for each in streams for text in each.notices]
            if earlier and (doubt := disagreement((earlier[0], ""), (files[0], ""))):
                notices.append(f"it and the part before it {doubt}")
            longest = sorted((each for own in streams for each in own.unknown), key=lambda each: each.start - each.end)
            described.append(
                replace(
                    part,
                    rows=sum(each.usable_rows for each in streams),
                    start=start if is_dated else None,
                    end=end if is_dated else None,
                    notices=tuple(notices),
                    unknown=tuple(sorted(longest[:_LISTED_STRETCHES])) if is_dated else (),
                )
            )
            earlier = files
        return tuple(described)

    def blocks(self, device: str, parts: Sequence[Part]) -> Iterator[DeviceBlock]:
        return joined_stream(device, [(file, "") for files in self._files(device, parts) for file in files])

    def forget(self, part: Part) -> None:
        for files in self._spooled.pop(part.file, {}).values():
            files[0].spool.unlink(missing_ok=True)

    def _files(self, device: str, parts: Sequence[Part]) -> list[list[SpooledFile]]:
        """Each part's sheets."""
        of_parts: list[list[SpooledFile]] = []
        earlier: list[tuple[SpooledFile, str]] = []
        channels: tuple[Channel, ...] = ()
        for part in parts:
            files = self._spool(part, ())
            if earlier and (files[0].refusal or not fits(earlier, files[0], "")):
                files = self._spool(part, channels)
            file = files[0]
            if file.refusal or not file.origin:
                raise Refusal(str(file.refusal).replace(str(file.path), part.name))
            channels = channels or file.origin.channels
            cure = "give it another machine's name, or remove the others"
            if earlier and not fits(earlier, file, ""):
                theirs, own = (", ".join(map(str, each[:12])) for each in (channels, file.origin.channels))
                raise Refusal(f'{part.name} has {own}, but the other recordings of "{device}" have {theirs}; {cure}')
            if (part.reading.window or 1) != (parts[0].reading.window or 1):
                raise Refusal(f'{part.name} has another window than the other recordings of "{device}"; {cure}')
            of_parts.append(files)
            earlier += [(each, "") for each in files]
        return of_parts

    def _spool(self, part: Part, expected: tuple[Channel, ...]) -> list[SpooledFile]:
        known = self._spooled.setdefault(part.file, {})
        if (part.reading, expected) not in known:
            self._cache.mkdir(exist_ok=True)
            settings, spool = settings_of(part.reading).source, self._cache / str(next(self._numbers))
            known[part.reading, expected] = spool_file(
                self._folder / part.file, settings, expected, self._state_codes, spool
            )
        return known[part.reading, expected]
