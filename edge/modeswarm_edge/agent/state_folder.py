"""The state folder: the device's id, its checkpoints, its journal, and the host's last word. Every write is atomic."""

import logging
import os
import secrets
import socket
import zlib
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

from modeswarm_edge.agent.checkpoint import Checkpoint, decode_checkpoint, encode_checkpoint
from modeswarm_edge.agent.stored_journal import StoredJournal, decode_journal, encode_journal
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.envelope import NewerVersion

log = logging.getLogger(__name__)
T = TypeVar("T")


def write_atomically(path: Path, content: bytes, previous: Path | None = None) -> None:
    draft = path.with_name(path.name + ".new")
    path.parent.mkdir(parents=True, exist_ok=True)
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
    if os.name == "nt":  # Windows cannot sync a folder
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


class StateFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._current = path / "checkpoint"
        self._previous = path / "checkpoint.previous"
        self._journal = path / "journal"
        self._failing = False

    def of_device(self, group: str, device: str) -> "StateFolder":
        """Return a device's folder within a gateway's. The checksum keeps names apart that a file system would not."""
        names = (f"{topics.level(name)[:60]}-{zlib.crc32(name.encode()):08x}" for name in (group, device))
        return StateFolder(self.path.joinpath("devices", *names))

    def devices_of(self, group: str) -> list[str]:
        """Return the devices that have a folder here, except those whose names were too long to be kept in it."""
        found = sorted(self.of_device(group, "any").path.parent.glob("*/journal"))
        names = (unquote(path.parent.name.rpartition("-")[0]) for path in found)
        return [name for name in names if name.isprintable() and self.of_device(group, name).path.exists()]

    def any_device_of(self, group: str) -> "StateFolder | None":
        found = sorted(self.of_device(group, "any").path.parent.glob("*/checkpoint"))
        return StateFolder(found[0].parent) if found else None

    def begin_run(self) -> bool:
        """Mark the folder as in use. Return whether the last run was broken off."""
        was_running = (self.path / "running").exists()
        if not was_running:
            self._write(self.path / "running", b"")
        return was_running

    def end_run(self) -> None:
        with suppress(OSError):
            (self.path / "running").unlink()

    def device_id(self) -> str:
        """Return the stored id, and make one at first. Many Pis share one host name, so it gets a random ending."""
        path = self.path / "id"
        if not path.exists():
            write_atomically(path, f"{socket.gethostname().split('.')[0]}-{secrets.token_hex(4)}\n".encode())
        return path.read_text().strip()

    def load(self) -> Checkpoint | None:
        return self._read(self._current, decode_checkpoint) or self._read(self._previous, decode_checkpoint)

    def retire(self) -> Path | None:
        """Set the checkpoints aside, to start afresh; return where the newest went."""
        kept = [self._set_aside(path, "retired") for path in (self._previous, self._current) if path.exists()]
        return kept[-1] if kept else None

    def save(self, checkpoint: Checkpoint) -> bool:
        """Write the checkpoint, and return whether that worked."""
        return self._write(self._current, encode_checkpoint(checkpoint), self._previous)

    def load_message(self, name: str) -> bytes | None:
        """Return the host's last plan, or the device's own norms."""
        path = self.path / name
        return path.read_bytes() if path.exists() else None

    def save_message(self, name: str, message: bytes) -> bool:
        return self._write(self.path / name, message)

    def load_journal(self) -> StoredJournal:
        return self._read(self._journal, decode_journal) or StoredJournal()

    def save_journal(self, journal: StoredJournal) -> bool:
        return self._write(self._journal, encode_journal(journal))

    def _read(self, path: Path, decode: Callable[[bytes], T]) -> T | None:
        try:
            return decode(path.read_bytes())
        except FileNotFoundError:
            return None
        except NewerVersion as error:
            raise Refusal(f"{path}: {error}") from error
        except Refusal as error:
            log.warning("%s: %s. It is kept as %s", path, error, self._set_aside(path, "damaged"))
            return None

    def _write(self, path: Path, content: bytes, previous: Path | None = None) -> bool:
        try:
            write_atomically(path, content, previous)
            self._failing = False
        except OSError as error:
            if not self._failing:
                log.error("%s cannot be written (%s); free some space. Learning goes on", path, error)
            self._failing = True
        return not self._failing

    def _set_aside(self, path: Path, why: str) -> Path:
        free = next(p for n in count(1) if not (p := path.with_name(f"{path.name}.{why}-{n}")).exists())
        return path.rename(free)
