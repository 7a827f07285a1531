"""The state folder: the device's id, its checkpoints and the last fleet model. Every write is atomic."""

import fcntl
import logging
import os
import secrets
import socket
from itertools import count
from pathlib import Path

from modeswarm_edge.agent.checkpoint import Checkpoint, decode_checkpoint, encode_checkpoint
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.envelope import NewerVersion

log = logging.getLogger(__name__)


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
        self._current = path / "checkpoint"
        self._previous = path / "checkpoint.previous"
        self._model = path / "model"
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
                return decode_checkpoint(path.read_bytes())
            except FileNotFoundError:
                continue
            except NewerVersion as error:
                raise Refusal(f"{path}: {error}") from error
            except Refusal as error:
                log.warning("%s: %s. It is kept as %s", path, error, self._set_aside(path, "damaged"))
        return None

    def retire(self) -> Path | None:
        """Set the checkpoints aside, to start afresh; return where the newest went."""
        kept = [self._set_aside(path, "retired") for path in (self._previous, self._current) if path.exists()]
        return kept[-1] if kept else None

    def save(self, checkpoint: Checkpoint) -> None:
        self._write(self._current, encode_checkpoint(checkpoint), self._previous)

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
