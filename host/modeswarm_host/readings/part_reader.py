"""Reads a device's uploaded files as one stream, or as several where its channels have changed between them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import Channel, renamed, shared_places
from modeswarm_edge.protocol.journal import longest_stretches
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.sources.wording import duration
from modeswarm_host.fleet.recordings import Part
from modeswarm_host.readings.archives import Archives
from modeswarm_host.replay.archived import ArchivedFile
from modeswarm_host.replay.joining import BRIDGED, bridged_silences, clash, fits, joined_stream, named_by_itself
from modeswarm_host.replay.merging import DeviceBlock

Files = list[tuple[ArchivedFile, str]]  # each with the device's key among its streams


class PartReader:
    """The first part that was uploaded sets the device's window."""

    def __init__(self, archives: Archives, device: str, parts: Sequence[Part]) -> None:
        """Open the parts' archives. Raise Refusal if one cannot be read."""
        self._device = device
        self._parts = parts
        self._of_parts: list[Files] = []
        self._streams: list[Files] = []  # each has the files that fit together
        self._context: Files = []  # is laid beside each of them
        for part in parts:
            own, stream = self._place(archives, part)
            stream += own
            self._of_parts.append(own)

    def check_last(self, aliases: Mapping[str, str]) -> None:
        """Raise Refusal unless the last part can be of the same machine as the others."""
        part, device, cure = self._parts[-1], self._device, "give it another machine's name, or remove the others"
        of_device = (files for files in self._of_parts if not files[0][0].is_context)
        *earlier, own = (renamed(_channels_of(files), aliases) for files in of_device)
        is_alone = self._streams[-1] == self._of_parts[-1]
        if part.reading.is_context:
            return
        if earlier and is_alone and not any(shared_places(channels, own) for channels in earlier):
            theirs, ours = (", ".join(map(str, each[:12])) for each in (earlier[0], own))
            cause = f'{part.name} has {ours}, but the other recordings of "{device}" have {theirs}'
            raise Refusal(f"{cause}; {cure}. If its channels only have new names, say so under What you know")
        if (part.reading.window or 1) != (self._parts[0].reading.window or 1):
            raise Refusal(f'{part.name} has another window than the other recordings of "{device}"; {cure}')

    def described(self) -> tuple[Part, ...]:
        """Return the parts with their rows and their times."""
        described, every = [], [each for files in self._streams for each in files]
        silences = {every[number][0].origin: seconds for number, seconds in bridged_silences(every).items()}
        for part, files, earlier in zip(self._parts, self._of_parts, [None, *self._of_parts], strict=False):
            streams, origin = [file.streams[key] for file, key in files], files[0][0].origin
            is_dated = origin and origin.clock == Clock.DATED
            notices = [text for each in streams for text in each.notices]
            if earlier and (doubt := clash(earlier[0], files[0])):
                notices.append(f"it and the part before it {doubt}")
            if seconds := silences.get(origin):
                notices.append(f"no file has the {duration(seconds)} before it, so {BRIDGED}")
            unknown = longest_stretches((start, end, cause) for own in streams for start, end, cause in own.unknown)
            described.append(
                replace(
                    part,
                    rows=sum(each.usable_rows for each in streams),
                    start=min(each.start for each in streams) if is_dated else None,
                    end=max(each.end for each in streams) if is_dated else None,
                    notices=tuple(notices),
                    balance=tuple(text for file, _ in files for text in file.balance.sentences),
                    unknown=tuple(unknown) if is_dated else (),
                )
            )
        return tuple(described)

    def streams(self, only_dated: bool = False) -> list[Iterator[DeviceBlock]]:
        """Return the blocks of each set of channels, the oldest first. `only_dated` counts if any file has dates."""
        streams = self._streams
        if only_dated and any(file.is_dated for files in streams for file, _ in files):
            streams = [[each for each in files if each[0].is_dated] for files in streams]
        in_order = sorted(filter(None, streams), key=lambda files: max(file.streams[key].end for file, key in files))
        return [joined_stream(self._device, [*files, *self._context]) for files in in_order]

    def _place(self, archives: Archives, part: Part) -> tuple[Files, Files]:
        """Return the part's files, and the stream that they belong to."""
        plain = archives.of(part)
        if part.reading.is_context and plain[0].is_dated:
            return [(named_by_itself(file), "") for file in plain], self._context
        for stream in self._streams:
            # Read beside the others, a file keeps their channels even if one of those never changes in it.
            for files in (plain, None):
                files = files or archives.of(part, _channels_of(stream))
                if _is_readable(files[0], part) and fits(stream, files[0], part.key):
                    return [(file, part.key) for file in files], stream
        if not _is_readable(plain[0], part):
            why = plain[0].refusal or f'{part.name} has no usable row of "{part.key}"'
            raise Refusal(why.replace(str(plain[0].path), part.name))
        self._streams.append([])
        return [(file, part.key) for file in plain], self._streams[-1]


def _is_readable(file: ArchivedFile, part: Part) -> bool:
    return not file.refusal and part.key in file.streams and file.streams[part.key].usable_rows > 0


def _channels_of(files: Files) -> tuple[Channel, ...]:
    origin = files[0][0].origin
    assert origin
    return origin.channels
