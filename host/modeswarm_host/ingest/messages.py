"""Decodes what devices publish."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.evidence import decode_evidence
from modeswarm_edge.protocol.journal import decode_batch
from modeswarm_edge.protocol.snapshot import decode_snapshot
from modeswarm_edge.protocol.status import Status, Verdict, decode_json
from modeswarm_host.fleet.group import DeviceMessage

RESEND = topics.Address(group="", device=topics.HOST, kind="resend")
# The host clears these kinds when it forgets a device.
DECODERS: dict[str, Callable[[bytes], DeviceMessage]] = {
    topics.SNAPSHOT: decode_snapshot,
    topics.EVIDENCE: decode_evidence,
    topics.JOURNAL: decode_batch,
    topics.STATUS: partial(decode_json, kind=Status),
    topics.MODE: partial(decode_json, kind=Verdict),
}
# These make no device. What hosts send is not decoded here, as it is mostly our own.
_OTHER_DECODERS: dict[str, Callable[[bytes], DeviceMessage | None]] = {
    topics.GATEWAY: DECODERS[topics.STATUS],
    topics.HELLO: decode_batch,
} | dict.fromkeys([*topics.FROM_HOST, *topics.HELD], lambda _: None)


def filters(served: Sequence[str]) -> list[str]:
    """Return the topics to subscribe to. The plans come first: a broker may drop the last of many retained messages."""
    groups = served or [""]
    of_hosts = [topics.of_host(group, kind) for kind in topics.FROM_HOST for group in groups]
    kinds = *DECODERS, topics.HELLO, topics.READINGS, *topics.HELD
    return [*of_hosts, topics.RESEND, topics.of_gateway(""), *(topics.of_devices(g, k) for g in groups for k in kinds)]


@dataclass(frozen=True)
class Received:
    address: topics.Address
    message: DeviceMessage | None
    payload: bytes
    is_retained: bool = False  # the broker kept it, so the device may be long gone


@dataclass(frozen=True)
class Refused:
    address: topics.Address  # with no group or kind where the topic itself is wrong
    why: str


def decode(topic: str, payload: bytes, is_retained: bool = False) -> Received | Refused:
    address = topics.Address(group="", device=topic[: topics.LONGEST_NAME], kind="")
    if topic == topics.RESEND:
        return Received(RESEND, None, payload)
    try:
        address = topics.parse(topic)
        decoder = DECODERS.get(address.kind) or _OTHER_DECODERS[address.kind]
        return Received(address, decoder(payload), payload, is_retained)
    except Refusal as error:
        return Refused(address, str(error))
