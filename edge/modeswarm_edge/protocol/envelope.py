"""The envelope of every binary format: a magic, the format's own version, the body and a checksum."""

import struct
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from modeswarm_edge.errors import Refusal

T = TypeVar("T")

LARGEST_MESSAGE = 64_000  # bytes; within every broker's default limit
_HEAD = struct.Struct("<4sB")
_CHECKSUM = struct.Struct("<I")


class NewerVersion(Refusal):
    """Whole, but written by a later release."""


class Corrupt(Exception):
    """A body that its decoder cannot accept. `Format.decode` adds the format's name."""


@dataclass(frozen=True)
class Format(Generic[T]):
    """A format is written in its newest version, and keeps a decoder for every version that it has had."""

    name: str
    magic: bytes
    decoders: Mapping[int, Callable[[bytes], T]]
    largest: int = LARGEST_MESSAGE

    @property
    def version(self) -> int:
        return max(self.decoders)

    def seal(self, body: bytes) -> bytes:
        return with_checksum(_HEAD.pack(self.magic, self.version) + body)

    def is_whole(self, message: bytes) -> bool:
        return message == with_checksum(message[: -_CHECKSUM.size])

    def decode(self, message: bytes) -> T:
        if len(message) > self.largest:
            raise Refusal(f"the {self.name} is too large: the limit is {self.largest} bytes")
        if len(message) < _HEAD.size + _CHECKSUM.size:
            raise Refusal(f"the {self.name} is truncated: {len(message)} bytes")
        magic, version = _HEAD.unpack_from(message)
        if magic != self.magic:
            raise Refusal(f"this is not a {self.name}: it does not start with {self.magic.decode()}")
        if not self.is_whole(message):
            raise Refusal(f"the {self.name} is truncated or corrupt: its checksum is wrong")
        if version not in self.decoders:
            cause = f"the {self.name} has version {version}, and this release reads up to {self.version}"
            raise NewerVersion(f"{cause}; upgrade modeswarm")
        try:
            return self.decoders[version](message[_HEAD.size : -_CHECKSUM.size])
        except Corrupt as error:
            raise Refusal(f"the {self.name} is corrupt: {error}") from error


def with_checksum(content: bytes) -> bytes:
    return content + _CHECKSUM.pack(zlib.crc32(content))


def checksum(message: bytes) -> int:
    """Return the CRC of a message without its own CRC, with which the result would always be the same."""
    return zlib.crc32(message[: -_CHECKSUM.size])


def from_msgpack(body: bytes, kind: type[T]) -> T:
    """Decode a body that is MessagePack."""
    try:
        return msgspec.msgpack.decode(body, type=kind)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise Corrupt(error) from error
