"""A serial frame carries a message from a board that has no network: `<mark> <group>/<device> <base64>`."""

import base64
import binascii
import re

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.evidence import decode_evidence
from modeswarm_edge.protocol.snapshot import decode_snapshot

# A mark's digit is its version.
_KINDS = {"MSF1": (topics.SNAPSHOT, decode_snapshot), "MSE1": (topics.EVIDENCE, decode_evidence)}
FRAME = re.compile(f"({'|'.join(_KINDS)}) ")


def decode_frame(line: str) -> tuple[topics.Address, bytes]:
    """Return where the line's message is to be published, and the message once it is checked."""
    found = FRAME.search(line)
    try:
        mark, where, encoded = line[found.start() :].split() if found else []
        message = base64.b64decode(encoded.encode(), validate=True)
    except (ValueError, binascii.Error) as error:
        raise Refusal("the frame is truncated or corrupt") from error
    kind, decode = _KINDS[mark]
    decode(message)
    return topics.parse(f"{topics.ROOT}/{where}/{kind}"), message
