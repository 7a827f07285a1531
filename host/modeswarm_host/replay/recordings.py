"""Recordings as devices: which files, under which names, and the two passes over each."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from modeswarm_edge import config, topics
from modeswarm_edge.device import Device
from modeswarm_edge.errors import Refusal
from modeswarm_edge.features import Windows
from modeswarm_edge.recognise import NO_MODE, assign
from modeswarm_edge.sources.lines import WORKBOOKS
from modeswarm_edge.sources.reader import Reader
from modeswarm_edge.values import FleetModel, order_of

log = logging.getLogger(__name__)

_FEWEST_WINDOWS = 10
_SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".log", ".json", ".jsonl", ".ndjson", ".line", ".lp", *WORKBOOKS}


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _inside(folder: Path) -> Iterator[Path]:
    files = sorted(p for p in folder.iterdir() if p.is_file() and not p.name.lower().startswith((".", "~$", "readme")))
    if not files:
        raise Refusal(f"{folder} holds no file, and subfolders are not searched; name the recordings or their folder")
    yield from [path for path in files if _unzipped(path).suffix.lower() in _SUFFIXES] or files


def find(paths: Sequence[Path]) -> dict[str, Path]:
    """Each file under its stem or, where stems repeat, a longer name."""
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise Refusal(f"{path} is no file or folder; save a live source first with `modeswarm-edge record`")
    found = (file for path in paths for file in (_inside(path) if path.is_dir() else [path]))
    files = list({file.resolve(): file.absolute() for file in found}.values())
    names = [_unzipped(file).stem for file in files]
    for longer in ("{file.parent.name}-{stem}", "{file.parent.name}-{file.name}", "{n}-{stem}"):
        uses = Counter(name.casefold() for name in names)
        names = [
            longer.format(file=file, stem=_unzipped(file).stem, n=n) if uses[name.casefold()] > 1 else name
            for n, (name, file) in enumerate(zip(names, files, strict=True), 1)
        ]
    for name in names:
        topics.level(name)
    return dict(zip(names, files, strict=True))


def learn(path: Path, settings: config.Config) -> tuple[Device, int]:
    """The device that the recording makes, and how many of its lines were refused."""
    reader, device = Reader(str(path), settings.source), None
    for block in reader:
        if len(block.rows):
            device = device or Device(reader.channels, settings)
            device.learn(block.rows, reader.channels)
    if not device:
        raise Refusal(f"{path} has no usable row; `modeswarm-edge probe` shows why")
    if settings.learner.window > 1 and device.samples < _FEWEST_WINDOWS * settings.learner.window:
        log.warning("%s has under %d whole windows; try a smaller --window", path, _FEWEST_WINDOWS)
    device.finish()
    return device, reader.rejected


def label(path: Path, settings: config.Config, model: FleetModel) -> np.ndarray:
    """The mode of each data row. Rows after the last whole window have that window's."""
    reader, windows, size = Reader(str(path), settings.source), None, settings.learner.window
    flags, found = [], [np.empty(0, np.int32)]

    def note(samples: np.ndarray, windows: Windows) -> None:
        order = order_of(model.channels, windows.channels)
        found.append((assign(samples[:, order], model) if order else np.full(len(samples), NO_MODE)).astype(np.int32))

    for block in reader:
        flags.append(block.usable)
        if len(block.rows):
            windows = windows or Windows(reader.channels, size, settings.learner.features)
            note(windows.push(block.rows), windows)
    if windows and reader.rows < size:
        note(windows.describe(windows.waiting[None]), windows)
    usable, modes = np.concatenate(flags), np.concatenate(found)
    labels = np.full(len(usable), NO_MODE, np.int32)
    labels[usable] = modes[np.minimum(np.arange(reader.rows) // size, len(modes) - 1)]
    return labels
