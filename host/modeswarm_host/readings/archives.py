"""The archives of the uploaded files. A file is parsed once, and its archive can be deleted and made again."""

import hashlib
import shutil
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from modeswarm_edge import config
from modeswarm_edge.agent.state_folder import write_atomically
from modeswarm_edge.parsing.readings import StateCodes
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.version import VERSION
from modeswarm_host.fleet.recordings import Part, Reading
from modeswarm_host.readings.contained import contained
from modeswarm_host.replay.archived import ArchivedFile
from modeswarm_host.replay.archiving import Destination, archive_file
from modeswarm_host.replay.recordings import undated_stem

_INDEX = "index"  # is written last, so an archive that has one is whole

_ENCODER = msgspec.msgpack.Encoder(enc_hook=lambda thing: "" if isinstance(thing, Path) else thing.item())
_DECODER = msgspec.msgpack.Decoder(tuple[str, list[ArchivedFile]], dec_hook=lambda _, text: Path(text))


def settings_of(reading: Reading) -> config.Config:
    options = {f"source__{key}": value for key, value in reading.options.items()}
    return config.load(
        source__timezone=reading.timezone,
        source__date_order=reading.date_order,
        learner__window=reading.window,
        **options,
    )


class Archives:
    """Any thread may use it. An archive that another release has made is made again, by this one's reader."""

    def __init__(self, originals: Path, folder: Path) -> None:
        self._originals = originals
        self._folder = folder
        self._opened: dict[Path, list[ArchivedFile]] = {}  # by their folder
        self._parsing = threading.Lock()
        self._state_codes: StateCodes = {}  # shared, so that all files give a word the same code
        with suppress(OSError, msgspec.MsgspecError):
            self._state_codes = msgspec.json.decode((folder / "state-codes.json").read_bytes(), type=StateCodes)

    def of(self, part: Part, expected: tuple[Channel, ...] = ()) -> list[ArchivedFile]:
        """Return the part's file, or its sheets. `expected` are the channels that it keeps, if it has them.

        Where each sheet is a machine's, a part that names none has the largest.
        """
        files = self._whole(part, expected)
        if own := [file for file in files if part.key in file.streams]:
            return own
        first, streams = files[0], list(files[0].streams.values())
        return [replace(first, streams={"": streams[0]}) if streams and not part.key else first]

    def devices_in(self, part: Part) -> list[str]:
        """Return the devices that the part's file tells apart, by a field or by its sheets."""
        return list(dict.fromkeys(key for file in self._whole(part, ()) for key in file.streams))

    def _whole(self, part: Part, expected: tuple[Channel, ...]) -> list[ArchivedFile]:
        options = hashlib.sha256(repr((part.reading, expected, part.name)).encode()).hexdigest()[:16]
        folder = self._folder / part.id / options
        if not _has(files := self._opened.get(folder), part.key):
            with self._parsing:
                if not _has(files := self._load(part, folder), part.key):
                    files = self._parse(part, expected, folder)
                self._opened[folder] = files or []
        assert files
        return files

    def delete(self, part: Part, keeps_others: bool) -> None:
        """Delete the part's rows. With `keeps_others`, those of the other devices in its file stay."""
        with self._parsing:
            for folder in self._folder.glob(f"{part.id}/*"):
                self._opened.pop(folder, None)
                for file in self._load(part, folder) or () if keeps_others and part.key else ():
                    if stream := file.streams.get(part.key):
                        (folder / stream.file).unlink(missing_ok=True)
            if not keeps_others:
                shutil.rmtree(self._folder / part.id, ignore_errors=True)

    def _load(self, part: Part, folder: Path) -> list[ArchivedFile] | None:
        with suppress(OSError, msgspec.MsgspecError):
            version, files = _DECODER.decode((folder / _INDEX).read_bytes())
            for file in files:
                file.path, file.folder = self._originals / part.file, folder
            return files if version == VERSION else None
        return None

    def _parse(self, part: Part, expected: tuple[Channel, ...], folder: Path) -> list[ArchivedFile]:
        shutil.rmtree(folder, ignore_errors=True)
        settings, destination = settings_of(part.reading).source, Destination(folder, compresses=True)
        job = self._originals / part.file, settings, expected, self._state_codes, destination, part.reading.told
        files, self._state_codes = contained(partial(archive_file, *job))
        for file in files:
            file.name, file.is_context = file.name or undated_stem(Path(part.name)), part.reading.is_context
        if not files[0].refusal:
            write_atomically(self._folder / "state-codes.json", msgspec.json.encode(self._state_codes))
            write_atomically(folder / _INDEX, _ENCODER.encode((VERSION, files)))
        return files


def _has(files: list[ArchivedFile] | None, key: str) -> bool:
    """Whether the archive is there, with the rows of this device if the file has any."""
    if not files or files[0].refusal:
        return False
    return all((file.folder / file.streams[key].file).exists() for file in files if key in file.streams)
