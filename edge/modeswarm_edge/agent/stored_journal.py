"""The journal's file in the state folder: what the host has yet to confirm, and where the engines stand."""

import secrets

import msgspec
from msgspec import Struct, field

from modeswarm_edge.agent.historian import Cursor
from modeswarm_edge.judging.judge import JudgeMemory
from modeswarm_edge.protocol.alarms import Alarm
from modeswarm_edge.protocol.envelope import Corrupt, Format, from_msgpack
from modeswarm_edge.protocol.journal import StayV1


class StoredJournal(Struct):
    archive: int = field(default_factory=lambda: secrets.randbits(52))  # tells it from that of another card
    alarms: list[Alarm] = []
    memory: JudgeMemory = field(default_factory=lambda: JudgeMemory({}))  # of the live engine
    cursor: Cursor = field(default_factory=Cursor)
    edge: Cursor = field(default_factory=Cursor)
    told_until: int = 0  # the farthest position that the host has ever confirmed
    offsets: dict[str, float] = {}  # by run
    latest: float = 0.0  # the date of the latest sample that was timed by its arrival
    stays: list[StayV1] = []  # that 0.3.0 had not delivered
    stay_channels: list[tuple[str, str]] | None = None  # of those; None until the folder has been upgraded
    silences: list[float] = []  # the sensor's usual ones, in seconds


class _Version2(Struct):
    """A stored journal of version 2, which also has the fields of a `JudgeMemory`.

    Version 1 lacks some of those, and a stay's fingerprint.
    """

    stays: list[StayV1]
    alarms: list[Alarm]
    latest: float = 0.0


def encode_journal(journal: StoredJournal) -> bytes:
    return JOURNAL.seal(msgspec.msgpack.encode(journal, enc_hook=lambda number: number.item()))


def _decode_version_2(body: bytes) -> StoredJournal:
    try:
        old, memory = msgspec.json.decode(body, type=_Version2), msgspec.json.decode(body, type=JudgeMemory)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise Corrupt(error) from error
    return StoredJournal(alarms=old.alarms, memory=memory, latest=old.latest, stays=old.stays)


JOURNAL = Format(
    "journal",
    b"MSJL",
    decoders={1: _decode_version_2, 2: _decode_version_2, 3: lambda body: from_msgpack(body, StoredJournal)},
    largest=1 << 28,
)
decode_journal = JOURNAL.decode
