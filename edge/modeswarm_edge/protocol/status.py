"""The two JSON messages of a device: its status, and its verdict on its latest samples."""

from enum import StrEnum
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from modeswarm_edge.errors import Refusal

T = TypeVar("T")
_LARGEST = 4096  # bytes


class Health(StrEnum):
    OK = "ok"
    SILENT = "silent"  # no line comes from the sensor
    STUCK = "stuck"  # a lively channel has stopped changing
    REFUSING = "refusing"  # most lines cannot be read
    OFFLINE = "offline"
    FINISHED = "finished"  # a file was read to its end
    UNKNOWN = "unknown"


class Status(Struct, frozen=True):
    online: bool | None = None
    health: Annotated[str, Meta(max_length=40)] = Health.UNKNOWN  # other clients may have words of their own
    detail: Annotated[str, Meta(max_length=1000)] = ""
    instance: Annotated[str, Meta(max_length=100)] = ""  # random for each run, so that a twin is noticed
    gateway: Annotated[str, Meta(max_length=100)] = ""  # whose last will stands for this device too
    notices: Annotated[tuple[str, ...], Meta(max_length=10)] = ()  # what its hours rest on
    version: Annotated[str, Meta(max_length=40)] = ""  # of the gateway's software
    has_readings: bool = False  # it may send raw readings
    home_assistant: bool = False  # the host is to publish its figures of today
    timezone: Annotated[str, Meta(max_length=100)] = ""  # that its gateway was given


class Verdict(Struct, frozen=True):
    mode: int
    unfamiliar: bool


class GatewayVerdict(Verdict, frozen=True):
    name: str
    score: float


def encode_json(message: Status | Verdict) -> bytes:
    return msgspec.json.format(msgspec.json.encode(message), indent=0)


def decode_json(payload: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(payload[:_LARGEST], type=kind)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise Refusal(f"it is not the JSON that docs/wire.md describes: {error}") from error
