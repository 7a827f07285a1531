"""The uploaded files, in the state folder. The database says whose part each one is."""

import hashlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from modeswarm_host.fleet.recordings import Part, Reading

log = logging.getLogger(__name__)

RECORDINGS = "recordings"
_SHARED = "_parts/shared"
_OPTIONS = "options.json"


class _OptionsV1(Struct):
    """Until version 4 of the database, a device had one file, in a folder of its own, with these beside it."""

    name: str
    timezone: str | None = None
    date_order: str | None = None
    window: int | None = None
    version: Literal[1] = 1


def digest_of(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:16]


def suffix_of(name: str) -> str:
    """Return the suffix that a stored file needs. Of the formats, only gzip is told by its name."""
    return ".gz" if name.lower().endswith(".gz") else ""


def store(folder: Path, file: Path, digest: str) -> str:
    """Move the file into the folder, where each content is kept once, and return its place there."""
    place = f"{_SHARED}/{digest}{suffix_of(file.name)}"
    (folder / place).parent.mkdir(parents=True, exist_ok=True)
    with file.open("r+b") as content:
        os.fsync(content.fileno())
    file.replace(folder / place)
    return place


def is_kept_once(part: Part) -> bool:
    """Whether the part's file lies where `store` puts it. Until 0.3.0 each device had a copy of its own."""
    return part.file.startswith(_SHARED)


def delete(folder: Path, place: str) -> None:
    (folder / place).unlink(missing_ok=True)
    if Path(place).stem == "recording":
        (folder / place).with_name(_OPTIONS).unlink(missing_ok=True)


def all_files(folder: Path) -> Iterator[Path]:
    """Yield the stored files, each of which lies two folders deep."""
    return folder.glob("*/*/*")


def earlier_parts(folder: Path) -> Iterator[tuple[str, str, Path]]:
    """Yield the group, the device and the options of each upload from before version 4."""
    for path in folder.glob(f"*/*/{_OPTIONS}"):
        yield unquote(path.parent.parent.name), unquote(path.parent.name), path


def read_earlier_part(folder: Path, options_file: Path) -> Part | None:
    """Return the part that an earlier release has stored. Its file stays where it is."""
    try:
        options = msgspec.json.decode(options_file.read_bytes(), type=_OptionsV1)
        file = options_file.with_name("recording" + suffix_of(options.name))
        reading = Reading(options.timezone, options.date_order, options.window)
        return Part(digest_of(file), options.name, file.relative_to(folder).as_posix(), reading, file.stat().st_mtime)
    except (OSError, msgspec.MsgspecError) as error:
        log.warning("the upload in %s cannot be read (%s); upload it again", options_file.parent, error)
        return None
