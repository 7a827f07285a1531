"""A serial frame carries a snapshot from a board that has no network: `MSF1 <group>/<device> <base64>`."""

import base64
import binascii

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol import topics
from modeswarm_edge.protocol.snapshot import decode_snapshot

FRAME = "MSF1"  # the digit is the version


def decode_frame(line: str) -> tuple[topics.Address, bytes]:
    """Where the snapshot is to be published, and the snapshot, checked."""
    try:
        _, where, encoded = line[line.index(FRAME) :].split()
        message = base64.b64decode(encoded.encode(), validate=True)
    except (ValueError, binascii.Error) as error:
        raise Refusal("the frame is truncated or corrupt") from error
    decode_snapshot(message)
    return topics.parse(f"{topics.ROOT}/{where}/{topics.SNAPSHOT}"), message
