"""Finds the files of the recordings, and names them."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics

log = logging.getLogger(__name__)

_TEXT_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".log", ".lvm", ".json", ".jsonl", ".ndjson", ".line", ".lp"}
_SUFFIXES = _TEXT_SUFFIXES | {".parquet", ".xlsx", ".xls", ".ods", ".wav"}
_DATE_IN_NAME = re.compile(r"(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|[0-3]\d[-_.][0-3]\d[-_.](19|20)\d\d")


@dataclass(frozen=True)
class Recording:
    """Lists the files of one device, or of several if a field parts them. The files follow each other in time."""

    name: str
    files: tuple[Path, ...]


def find_recordings(paths: Sequence[Path], one_device: bool) -> list[Recording]:
    """Return a recording for each file. With `one_device`, the files that share a folder make one recording."""
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise Refusal(f"{path} is no file or folder; save a live source first with `modeswarm-edge record`")
    found = (file for path in paths for file in (_inside(path) if path.is_dir() else [path]))
    files = list({file.resolve(): file.absolute() for file in found}.values())
    if one_device:
        by_folder: dict[Path, list[Path]] = {}
        for file in files:
            by_folder.setdefault(file.parent.resolve(), []).append(file)
        return [Recording(name, tuple(by_folder[folder])) for name, folder in _named(list(by_folder)).items()]
    if len(files) > 1 and len({_DATE_IN_NAME.sub("", file.name) for file in files}) == 1 < len({f.name for f in files}):
        log.warning("the files' names differ only by a date; if they are one device's, add --one-device")
    return [Recording(name, (file,)) for name, file in _named(files).items()]


def undated_stem(path: Path) -> str:
    """Return the file's name without its date and its ending, as "flow" for flow_2026-03.csv."""
    stem = _without_gz(path).stem
    return re.sub(r"(19|20)\d\d[-_.][01]\d", "", _DATE_IN_NAME.sub("", stem)).strip(" _-.") or stem


def _without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _inside(folder: Path) -> list[Path]:
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    files = [path for path in entries if path.is_file() and not path.name.lower().startswith("readme")]
    if not files:
        raise Refusal(f"{folder} holds no file, and subfolders are not searched; name the recordings or their folder")
    kept = [path for path in files if _without_gz(path).suffix.lower() in _SUFFIXES] or files
    if left_out := [path.name for path in sorted(set(entries) - set(kept))]:
        cause = "a folder, or not named like a recording"
        log.warning(
            "%s: left out %s (%s); name one by itself to read it", folder, ", ".join(map(repr, left_out)), cause
        )
    return kept


def _named(paths: list[Path]) -> dict[str, Path]:
    """Name each file by its stem or, where stems repeat, by a longer name."""
    stems = [path.name if path.is_dir() else _without_gz(path).stem for path in paths]
    names = stems
    for longer in ("{path.parent.name}-{stem}", "{path.parent.name}-{path.name}", "{number}-{stem}"):
        uses = Counter(name.casefold() for name in names)
        names = [
            longer.format(path=path, stem=stem, number=number) if uses[name.casefold()] > 1 else name
            for number, (name, stem, path) in enumerate(zip(names, stems, paths, strict=True), 1)
        ]
    for name in names:
        topics.level(name)  # refuses a name that no device can have
    return dict(zip(names, paths, strict=True))
