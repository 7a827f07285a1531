"""The state folder: the device's id, its checkpoints and the last fleet model. Every write is atomic."""

import fcntl
import io
import logging
import os
import secrets
import socket
import zipfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import msgspec
import numpy as np

from modeswarm_edge import config, wire
from modeswarm_edge.device import Device
from modeswarm_edge.errors import Refusal
from modeswarm_edge.learner.dsos import DSOS
from modeswarm_edge.sources.reader import Bookmark
from modeswarm_edge.values import Channel

log = logging.getLogger(__name__)

_MAGIC = b"MSCP"
_LARGEST = 1 << 26


class Notes(msgspec.Struct):
    """What a checkpoint holds beside the swarm's arrays."""

    stamp: wire.Stamp
    samples: int
    channels: tuple[Channel, ...]
    learner: config.Learner
    ranges: dict[str, tuple[float, float]]
    held: list[float]  # each channel's last value
    bookmarks: dict[str, Bookmark]


@dataclass
class Checkpoint:
    notes: Notes
    swarm: DSOS
    waiting: np.ndarray  # rows of an unfinished window

    def suits(self, settings: config.Config) -> bool:
        """Can learning go on under these settings? The half-life may change, and features that no window uses."""
        then, now = self.notes.learner, settings.learner
        same = (then.capacity, then.window, self.notes.ranges) == (now.capacity, now.window, settings.source.ranges)
        return same and (now.window == 1 or then.features == now.features)

    def restore(self, device: Device) -> None:
        self.swarm._swarm["fading"] = device.swarm._swarm["fading"]
        device.swarm, device.samples = self.swarm, self.notes.samples
        device.stamp = wire.Stamp(self.notes.stamp.state, self.notes.stamp.boot + 1, 0)
        device.windows.push(self.waiting)


def encode(checkpoint: Checkpoint) -> bytes:
    archive = io.BytesIO()
    notes = np.frombuffer(msgspec.json.encode(checkpoint.notes), "u1")
    np.savez(archive, allow_pickle=False, notes=notes, waiting=checkpoint.waiting, **checkpoint.swarm.__getstate__())
    return wire.seal(_MAGIC, archive.getvalue())


def decode(message: bytes) -> Checkpoint:
    body = wire.unseal(_MAGIC, "checkpoint", message, _LARGEST)
    try:
        with zipfile.ZipFile(io.BytesIO(body)) as archive:
            if any(member.compress_type for member in archive.infolist()):
                raise ValueError("it is compressed")
        arrays = dict(np.load(io.BytesIO(body)))
        swarm = DSOS.__new__(DSOS)
        swarm.__setstate__(arrays)
        return Checkpoint(msgspec.json.decode(arrays["notes"].tobytes(), type=Notes), swarm, arrays["waiting"])
    except Exception as error:  # zipfile and numpy raise many kinds
        raise Refusal(f"the checkpoint is corrupt: {error}") from error


def write_atomically(path: Path, content: bytes, previous: Path | None = None) -> None:
    draft = path.with_name(path.name + ".new")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    if previous and path.exists():
        path.replace(previous)
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class StateFolder:
    def __init__(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._current, self._previous, self._model = path / "checkpoint", path / "checkpoint.previous", path / "model"
        self._failing = False
        self._lock = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self.close()
            raise Refusal(f"another agent is using {path}; stop it, or give this one its own --state") from error

    def close(self) -> None:
        os.close(self._lock)

    def device_id(self) -> str:
        """Many Pis share one host name, so it gets a random ending."""
        path = self.path / "id"
        if not path.exists():
            write_atomically(path, f"{socket.gethostname().split('.')[0]}-{secrets.token_hex(4)}\n".encode())
        return path.read_text().strip()

    def load(self) -> Checkpoint | None:
        for path in (self._current, self._previous):
            try:
                return decode(path.read_bytes())
            except FileNotFoundError:
                continue
            except wire.NewerVersion as error:
                raise Refusal(f"{path}: {error}") from error
            except Refusal as error:
                log.warning("%s: %s. It is kept as %s", path, error, self._set_aside(path, "damaged"))
        return None

    def retire(self) -> Path | None:
        """Set the checkpoints aside, to start afresh; return where the newest went."""
        kept = [self._set_aside(path, "retired") for path in (self._previous, self._current) if path.exists()]
        return kept[-1] if kept else None

    def save(self, checkpoint: Checkpoint) -> None:
        self._write(self._current, encode(checkpoint), self._previous)

    def load_model(self) -> bytes | None:
        return self._model.read_bytes() if self._model.exists() else None

    def save_model(self, message: bytes) -> None:
        self._write(self._model, message)

    def _write(self, path: Path, content: bytes, previous: Path | None = None) -> None:
        try:
            write_atomically(path, content, previous)
            self._failing = False
        except OSError as error:
            if not self._failing:
                log.error("%s cannot be written (%s); free some space. Learning goes on", path, error)
            self._failing = True

    def _set_aside(self, path: Path, why: str) -> Path:
        free = next(p for n in count(1) if not (p := path.with_name(f"{path.name}.{why}-{n}")).exists())
        return path.rename(free)
