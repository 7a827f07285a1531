"""Saves and loads the checkpoint. A rename is atomic on LittleFS, so a reset leaves the old file or the new one."""

import binascii
import os
import struct

from modeswarm_board import kernel
from modeswarm_board.dsos import DSOS

_HEAD = "<4sBIQI"  # magic, version, checksum of the channels as declared, state id, boot
_MAGIC = b"MSBC"
_VERSION = 2


def exists(path: str) -> bool:
    try:
        return bool(os.stat(path))
    except OSError:
        return False


def write(path: str, *parts: object) -> None:
    with open(path + ".new", "wb") as file:
        for part in parts:
            file.write(part)  # type: ignore[call-overload]
        file.flush()
        if hasattr(os, "fsync"):
            os.fsync(file.fileno())
    os.rename(path + ".new", path)


def _arrays(swarm: DSOS, version: int) -> tuple:
    """Return the arrays that a checkpoint of this version holds. Version 1 has nothing of the samples' order."""
    return (kernel.lasting_part(swarm._block), swarm._changes) + ((swarm._moves, swarm._hops) if version > 1 else ())


def _checksum(head: bytes, arrays: tuple) -> bytes:
    checksum = binascii.crc32(head)
    for array in arrays:
        checksum = binascii.crc32(array, checksum)
    return struct.pack("<I", checksum)


def save(path: str, swarm: DSOS, declared: int, state: int, boot: int) -> None:
    head = struct.pack(_HEAD, _MAGIC, _VERSION, declared, state, boot)
    arrays = _arrays(swarm, _VERSION)
    parts = list(arrays)
    parts.append(_checksum(head, arrays))
    write(path, head, *parts)


def load(path: str, swarm: DSOS, declared: int) -> tuple:
    """Fill the swarm, and return the state id and boot. A file that does not fit is set aside, and () returned."""
    with open(path, "rb") as file:
        head = file.read(struct.calcsize(_HEAD))
        version = head[4] if len(head) > 4 else 0
        arrays = _arrays(swarm, version)
        for array in arrays:
            file.readinto(array)
        whole = file.read(5) == _checksum(head, arrays)
    if whole and version <= _VERSION and struct.unpack(_HEAD, head)[:3] == (_MAGIC, version, declared):
        return struct.unpack(_HEAD, head)[3:]
    number = 1
    while exists(f"{path}.old-{number}"):
        number += 1
    os.rename(path, f"{path}.old-{number}")
    print(f"modeswarm: the checkpoint is damaged, or of other channels or a later release; kept as {path}.old-{number}")
    return ()
