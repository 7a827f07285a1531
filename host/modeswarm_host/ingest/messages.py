"""Decodes what devices publish."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.evidence import decode_evidence
from modeswarm_edge.protocol.journal import decode_batch
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_edge.protocol.status import Status, Verdict, decode_json
from modeswarm_host.fleet.group import DeviceMessage

# The host subscribes to these kinds, and clears them when it forgets a device.
DECODERS: dict[str, Callable[[bytes], DeviceMessage]] = {
    topics.SNAPSHOT: decode_snapshot,
    topics.EVIDENCE: decode_evidence,
    topics.JOURNAL: decode_batch,
    topics.STATUS: partial(decode_json, kind=Status),
    topics.MODE: partial(decode_json, kind=Verdict),
}


@dataclass(frozen=True)
class Received:
    address: topics.Address
    message: DeviceMessage
    payload: bytes
    is_retained: bool = False  # the broker kept it, so the device may be long gone


@dataclass(frozen=True)
class Refused:
    address: topics.Address  # with no group or kind where the topic itself is wrong
    why: str


def decode(topic: str, payload: bytes, is_retained: bool = False) -> Received | Refused:
    address = topics.Address(group="", device=topic[: topics.LONGEST_NAME], kind="")
    try:
        address = topics.parse(topic)
        return Received(address, DECODERS[address.kind](payload), payload, is_retained)
    except Refusal as error:
        return Refused(address, str(error))
