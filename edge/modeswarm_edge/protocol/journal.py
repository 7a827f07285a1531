"""A gateway's journal of stays and alarms, as it travels, and the host's receipt for it. Times are Unix seconds."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE

Time = Annotated[float, Meta(ge=-1e10, le=1e11)]
Seconds = Annotated[float, Meta(ge=0, le=1e11)]
Value = Annotated[float, Meta(ge=-1e36, le=1e36)]
ModeId = Annotated[int, Meta(ge=-1, lt=2**31)]
Fingerprint = Annotated[int, Meta(ge=0, lt=2**32)]
Kind = Literal["reading", "relation", "mode", "stay", "starts", "wear", "limit", "unjudged"]
UNASKED = -1
QUIET_KIND = "wear"  # a notice, and no alarm


class Stay(Struct, array_like=True, omit_defaults=True):
    """The time in one mode between `start` and `end`. Several with the same two times are the sums of a busy hour."""

    start: Time
    end: Time
    mode: ModeId
    seconds: Seconds
    starts: Annotated[int, Meta(ge=0, lt=2**40)]  # 0 where it only goes on after a gap or a stray reading
    longest: Seconds  # visit to the mode, with the part of it that came before `start`
    means: list[Value]  # of the channels
    fingerprint: Fingerprint = 0  # of the model that labelled it; on the wire, its batch has it


class Blame(Struct):
    name: Annotated[str, Meta(max_length=255)]
    value: Value
    expected: Value
    tolerance: Value  # around `expected`


class Excerpt(Struct):
    """Readings around an alarm's start."""

    seconds: list[Value]  # from the start
    values: list[list[Value]]  # for each blamed channel


class Alarm(Struct, omit_defaults=True):
    kind: Kind
    start: Time
    mode: ModeId  # that the device should have been like
    end: Time | None = None
    channels: list[Blame] = []  # the most to blame first
    seconds: Seconds = 0.0  # of the stay, or from one start to the next
    limit: Seconds = 0.0  # that those passed
    centre: list[Value] = []  # of all the channels while it lasted, so that the user can call it normal
    spread: list[Value] = []
    excerpt: Excerpt | None = None
    rule: Annotated[str, Meta(max_length=2000)] = ""  # the limit that was passed, or why nothing was judged
    has_settled: bool = False  # it ended because the judge took a small lasting shift for the new level

    @property
    def severity(self) -> float:
        """How many tolerances the worst reading was off, or how many times a limit in time was passed."""
        if self.kind in ("stay", "starts"):
            return max(self.seconds, self.limit) / max(min(self.seconds, self.limit), 1e-9)
        blames = (each for each in self.channels if each.tolerance)
        return max((abs(each.value - each.expected) / abs(each.tolerance) for each in blames), default=1.0)


def watch_of(alarm: Alarm) -> str:
    """With its start, this names an alarm. Its kind does not, as an alarm of the readings may change that."""
    if alarm.kind == "limit":
        return f"limit {alarm.mode} {alarm.rule}"
    return "reading" if alarm.kind in ("relation", "mode") else alarm.kind


class Batch(Struct):
    """An entry may come any number of times, and counts once."""

    version: Literal[1]
    number: int  # which the receipt repeats
    channels: list[str] = []
    stays: list[Stay] = []
    alarms: list[Alarm] = []
    is_whole: bool = False  # nothing is left to send, so an alarm that is not here has ended
    instance: Annotated[str, Meta(max_length=100)] = ""  # as in the status
    fingerprint: Fingerprint = 0  # of the model that labelled these stays; 0 if it is not known

    def leaves_out_as_ended(self, alarm: Alarm, now: float) -> bool:
        """Has an open alarm that is not in this batch ended? A batch of an older file knows nothing of it."""
        is_the_gateways = alarm.kind != "unjudged"
        return is_the_gateways and self.is_whole and any(stay.end >= min(alarm.start, now) for stay in self.stays)


class Receipt(Struct, omit_defaults=True):
    """The host has stored that batch. With the number UNASKED, it asks for what is waiting."""

    version: Literal[1]
    number: int
    time: Time  # by which a gateway sets its journal's clock
    stamp: tuple[int, int, int] | None = None  # of the snapshot that the host has, if it has refused an older one


def decode_batch(payload: bytes) -> Batch:
    try:
        batch = msgspec.json.decode(payload[:LARGEST_MESSAGE], type=Batch)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise Refusal(f"it is not the journal that docs/wire.md describes: {error}") from error
    if any(not 0 <= stay.seconds <= stay.end - stay.start + 0.01 for stay in batch.stays):
        raise Refusal("a stay has more seconds than lie between its start and its end")
    for stay in batch.stays:
        stay.fingerprint = batch.fingerprint
    return batch
