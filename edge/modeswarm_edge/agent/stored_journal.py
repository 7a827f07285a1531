"""The journal's file in the state folder. Its entries have the form in which they travel."""

import msgspec
from msgspec import Struct

from modeswarm_edge.agent.journal import Entries
from modeswarm_edge.judging.judge import JudgeMemory
from modeswarm_edge.protocol.envelope import Corrupt, Format
from modeswarm_edge.protocol.journal import Alarm, Stay


class _Journal(Struct):
    """Version 2 adds the last four fields, and a stay ends with the fingerprint of its model."""

    stays: list[Stay]
    alarms: list[Alarm]
    drifts: dict[int, list[float]]
    visit: int
    visit_seconds: float
    latest: float = 0.0
    is_misdated: bool = False
    anchors: dict[int, list[float]] = {}
    serviced_at: float = 0.0
    slack: dict[int, list[float]] = {}
    relearned: dict[int, int] = {}


def encode_journal(entries: Entries, memory: JudgeMemory) -> bytes:
    stored = _Journal(
        entries.stays,
        entries.alarms,
        memory.drifts,
        memory.visit,
        memory.visit_seconds,
        entries.latest,
        entries.is_misdated,
        memory.anchors,
        memory.serviced_at,
        memory.slack,
        memory.relearned,
    )
    return JOURNAL.seal(msgspec.json.encode(stored))


def _decode(body: bytes) -> tuple[Entries, JudgeMemory]:
    try:
        stored = msgspec.json.decode(body, type=_Journal)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise Corrupt(error) from error
    entries = Entries(stored.stays, stored.alarms, stored.latest, stored.is_misdated)
    return entries, JudgeMemory(
        stored.drifts,
        stored.visit,
        stored.visit_seconds,
        stored.anchors,
        stored.serviced_at,
        stored.slack,
        stored.relearned,
    )


JOURNAL = Format("journal", b"MSJL", decoders={1: _decode, 2: _decode}, largest=1 << 28)
decode_journal = JOURNAL.decode
