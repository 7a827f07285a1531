"""The board's checkpoint. A rename is atomic on LittleFS, so a reset leaves the old file or the new one, whole."""

import binascii
import os
import struct

from modeswarm_board.dsos import DSOS

_HEAD = "<4sBIQI"  # magic, version, checksum of the channels as declared, state id, boot
_MAGIC, _VERSION = b"MSBC", 1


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


def _checksum(head: bytes, swarm: DSOS) -> bytes:
    return struct.pack("<I", binascii.crc32(swarm._changes, binascii.crc32(swarm._block, binascii.crc32(head))))


def save(path: str, swarm: DSOS, declared: int, state: int, boot: int) -> None:
    head = struct.pack(_HEAD, _MAGIC, _VERSION, declared, state, boot)
    write(path, head, swarm._block, swarm._changes, _checksum(head, swarm))


def load(path: str, swarm: DSOS, declared: int) -> tuple:
    """Fill the swarm, and return the state id and boot. A file that does not fit is set aside, and () returned."""
    with open(path, "rb") as file:
        head = file.read(struct.calcsize(_HEAD))
        file.readinto(swarm._block)
        file.readinto(swarm._changes)
        whole = file.read(5) == _checksum(head, swarm)
    if whole and struct.unpack(_HEAD, head)[:3] == (_MAGIC, _VERSION, declared):
        return struct.unpack(_HEAD, head)[3:]
    number = 1
    while exists(f"{path}.old-{number}"):
        number += 1
    os.rename(path, f"{path}.old-{number}")
    print(f"modeswarm: the checkpoint is damaged, or of other channels or a later release; kept as {path}.old-{number}")
    return ()
