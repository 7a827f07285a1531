"""What the host may ask of a gateway's archive, and the answers that are no raw readings."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.alarms import ModeId, Seconds, Time
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE, Format, from_msgpack
from modeswarm_edge.protocol.journal import Checksum
from modeswarm_edge.protocol.stays import TOUCH

MOST_STRETCHES = 200

Stretch = tuple[float, float]
Stretches = Annotated[list[tuple[Time, Time]], Meta(max_length=MOST_STRETCHES)]


class Ask(Struct, omit_defaults=True):
    """The host's question about the samples from `start` to `end`. If there are periods, only their samples count."""

    version: Literal[1]
    number: Checksum  # which the answer repeats
    start: Time
    end: Time
    wants: Literal["readings", "prototypes", "hours", "alarms"] = "readings"
    periods: Stretches = []
    exceptions: Stretches = []  # within them
    plan: bytes = b""  # by which the hours or the alarms are wanted


class Tally(Struct):
    """How many samples were judged, and how many of them were in alarm."""

    samples: Annotated[int, Meta(ge=0, le=2**53)] = 0
    seconds: Seconds = 0.0
    alarmed: Annotated[int, Meta(ge=0, le=2**53)] = 0
    alarms: Annotated[int, Meta(ge=0, le=2**53)] = 0


class Answer(Struct, omit_defaults=True):
    number: Checksum
    snapshot: bytes = b""  # of those samples alone; empty if there are too few
    evidence: bytes = b""
    seconds: dict[ModeId, Seconds] = {}  # by mode
    spans: Stretches = []  # that those seconds lie in
    tally: Tally | None = None


def is_within(times: np.ndarray, periods: Sequence[Stretch], exceptions: Sequence[Stretch] = ()) -> np.ndarray:
    """Return which times lie in a period and in no exception. With no periods, all time is one."""
    inside = np.full(len(times), not periods)
    for stretches, flag in ((periods, True), (exceptions, False)):
        for start, end in stretches:
            inside[(times >= start) & (times < end)] = flag
    return inside


def few_spans(spans: np.ndarray, most: int) -> list[Stretch]:
    """Return at most so many spans that hold all of these. The longest gaps between them are kept."""
    spans = spans[np.argsort(spans[:, 0])]
    ends = np.maximum.accumulate(spans[:, 1])
    gaps = spans[:, 0] - np.r_[-np.inf, ends[:-1]][: len(spans)]
    is_first = gaps > np.sort(np.r_[gaps, np.full(most + 1, TOUCH)])[-most - 1]
    return list(zip(spans[is_first, 0].tolist(), ends[np.roll(is_first, -1)].tolist(), strict=True))


def decode_ask(payload: bytes) -> Ask:
    try:
        return msgspec.json.decode(payload[:LARGEST_MESSAGE], type=Ask)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise Refusal(f"it is not the request that docs/wire.md describes: {error}") from error


def encode_answer(answer: Answer) -> bytes:
    return ANSWER.seal(msgspec.msgpack.encode(answer))


ANSWER = Format("answer", b"MSAN", decoders={1: lambda body: from_msgpack(body, Answer)})
decode_answer = ANSWER.decode
