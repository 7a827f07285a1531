"""A gateway's journal of days and alarms, as it travels in batches, and the host's receipt for each."""

import heapq
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.alarms import Alarm, ModeId, Seconds, Time, Value
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.envelope import LARGEST_MESSAGE, Corrupt, Format, from_msgpack
from modeswarm_edge.protocol.fields import require
from modeswarm_edge.protocol.stays import DAY, Stays, check_stays, digest_of, pack_stays, unpack_stays

Checksum = Annotated[int, Meta(ge=0, lt=2**32)]
Counter = Annotated[int, Meta(ge=0, lt=2**53)]
ROUND = "+"  # sources whose names are the same up to this sign are rounds of one clock, and all their time counts

Name = Annotated[str, Meta(max_length=100)]

UnknownTime = tuple[Time, Time, Annotated[str, Meta(max_length=400)]]  # a stretch's start, its end and its cause

UNASKED = -1
MOST_STRETCHES = 50  # that are listed for a feed or a recording
_MOST_DAYS = 5000  # in a batch
_MOST_UNPACKED_BYTES = 16_000_000


class Day(Struct, array_like=True):
    """The stays of one source in one day of UTC, or in a part of one. Without them it is an offer."""

    source: Name  # where two overlap, and know as much, the one that sorts later holds
    channels: Annotated[tuple[Channel, ...], Meta(max_length=5000)]
    start: Time
    end: Time
    edit: Checksum
    digest: Checksum
    packed: bytes = b""

    @staticmethod
    def of(source: str, channels: Sequence[Channel], stays: Stays) -> "Day":
        start, end = round(float(stays.start[0]), 6), round(float(stays.end.max()), 6)
        return Day(source, tuple(channels), start, end, int(stays.edit[0]), digest_of(stays), pack_stays(stays))

    @property
    def number(self) -> int:
        """The days since 1970."""
        return int(self.start // DAY)

    @property
    def stays(self) -> Stays:
        return unpack_stays([self.packed], len(self.channels), _MOST_UNPACKED_BYTES)


def by_day(stays: Stays) -> Iterator[Stays]:
    """Yield the stays of each day of UTC."""
    stays = stays.cut_at(DAY)
    firsts = np.flatnonzero(np.diff(stays.start // DAY, prepend=np.nan)).tolist()
    return (stays.take(slice(*ends)) for ends in zip(firsts, [*firsts[1:], None], strict=False))


class Progress(Struct, frozen=True, omit_defaults=True):
    """How far a gateway has gone through its archive. A position is a number of samples since the archive began."""

    archive: Counter  # random, and kept for as long as the archive
    judging: Checksum = 0  # of the plan by which it goes; 0 while it has none
    since: Counter = 0  # the position up to which the host has confirmed; 0 at the start of a pass
    until: Counter = 0  # the same, once the host has all of this batch
    share: Annotated[float, Meta(ge=0, le=1)] = 0.0  # of the pass that is done by then
    oldest: Time | None = None  # the date of the archive's first sample
    size: Counter = 0  # bytes


class Batch(Struct, omit_defaults=True):
    """Anything in it may come any number of times, and counts once."""

    number: int  # which the receipt repeats
    instance: Name = ""  # as in the status
    days: Annotated[list[Day], Meta(max_length=_MOST_DAYS)] = []
    alarms: list[Alarm] = []  # that were raised live
    found: list[Alarm] = []  # that were found afterwards, in the archive
    is_whole: bool = False  # no live alarm is left to send, so one that is not here has ended
    latest: Time | None = None  # the date of the latest sample
    progress: Progress | None = None  # None in a batch of version 1
    unknown: Annotated[list[UnknownTime], Meta(max_length=MOST_STRETCHES)] = []  # since the last batch

    def leaves_out_as_ended(self, alarm: Alarm, now: float) -> bool:
        """Whether an open alarm that is not in this batch has ended. A batch of an older file knows nothing of it."""
        has_seen_its_time = self.latest is not None and self.latest >= min(alarm.start, now)
        return alarm.kind != "unjudged" and self.is_whole and has_seen_its_time


class Receipt(Struct, omit_defaults=True):
    """The host has stored that batch. With the number UNASKED, it asks for what is waiting."""

    version: Literal[1]
    number: int
    time: Time  # by which a gateway sets its clock
    stamp: tuple[int, int, int] | None = None  # of the snapshot that the host has, if it has refused an older one
    wanted: list[int] = []  # the places of the offered days that the host lacks
    again: bool = False  # the host lacks what came before the batch, so the gateway goes through its archive again
    is_counting: bool = False  # the host has yet to find the modes from the device's latest snapshot
    judging: int = 0  # of the host's plan


def longest_stretches(stretches: Iterable[UnknownTime]) -> list[UnknownTime]:
    """Return those that are to be listed, in the order of time. Of two with one start, the later given stands."""
    distinct = {round(stretch[0]): stretch for stretch in stretches}.values()
    return sorted(heapq.nlargest(MOST_STRETCHES, distinct, key=lambda stretch: stretch[1] - stretch[0]))


def encode_batch(batch: Batch) -> bytes:
    return JOURNAL.seal(zlib.compress(msgspec.msgpack.encode(batch)))


def _decode_version_2(body: bytes) -> Batch:
    try:
        batch = from_msgpack(zlib.decompressobj().decompress(body, _MOST_UNPACKED_BYTES), Batch)
    except zlib.error as error:
        raise Corrupt(error) from error
    size = 0
    for day in batch.days:
        require(day.start < day.end <= (day.number + 1) * DAY, "a day has no length, or is longer than a day")
        if day.packed:
            check_stays(stays := day.stays)
            require(stays.start[0] >= day.start and stays.end.max() <= day.end, "a stay lies outside its day")
            size += 8 * stays.means.size + 40 * len(stays.start)
            require(size <= 2 * _MOST_UNPACKED_BYTES, "it has too many stays")
    return batch


JOURNAL = Format("journal", b"MSJB", decoders={2: _decode_version_2})


class StayV1(Struct, array_like=True):
    """A stay of version 1. Several with the same two times are the sums of a busy hour."""

    start: Time
    end: Time
    mode: ModeId
    seconds: Seconds
    starts: Annotated[int, Meta(ge=0, lt=2**32)]
    longest: Seconds
    means: list[Value]
    fingerprint: Checksum = 0  # of the model that labelled it; on the wire, its batch has it


class _BatchV1(Struct):
    version: Literal[1]
    number: int
    channels: Annotated[list[str], Meta(max_length=5000)] = []
    stays: list[StayV1] = []
    alarms: list[Alarm] = []
    is_whole: bool = False
    instance: Name = ""
    fingerprint: Checksum = 0


def days_of_version_1(given: Sequence[StayV1], channels: Sequence[Channel], is_estimate: bool = False) -> list[Day]:
    """Turn stays of version 1 into days. Means that do not fit the channels are not known."""
    spans = {(each.start, each.end, each.mode): each for each in given if round(each.end - each.start, 6) > 0}
    own = [spans[key] for key in sorted(spans)]
    width = len(channels)
    figures = np.reshape(
        [(s.start, s.end, s.mode, s.seconds, s.starts, s.longest, s.fingerprint) for s in own], (-1, 7)
    )
    start, end, mode, seconds, starts, longest, edit = figures.T
    means = np.reshape([s.means if len(s.means) == width else [np.nan] * width for s in own], (len(own), width))
    shares_its_start = (np.diff(start, prepend=-np.inf) == 0) | (np.diff(start, append=np.inf) == 0)
    stays = Stays.of(
        start,
        end,
        mode,
        means,
        seconds=np.minimum(seconds, end - start),
        starts=starts.astype(np.int64),
        longest=longest,
        edit=edit.astype(np.int64),
        is_sum=shares_its_start | (starts > 1) | is_estimate,
        is_estimate=np.full(len(own), is_estimate),
    )
    source = f"-{zlib.crc32(repr([each.key for each in channels]).encode()):08x}"  # it sorts before any run's
    return [Day.of(source, channels, each) for each in by_day(stays)]


def decode_batch(payload: bytes) -> Batch:
    """Decode a batch of either version. Version 1 is JSON."""
    if payload.startswith(JOURNAL.magic):
        return JOURNAL.decode(payload)
    try:
        old = msgspec.json.decode(payload[:LARGEST_MESSAGE], type=_BatchV1)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise Refusal(f"it is not the journal that docs/wire.md describes: {error}") from error
    if any(not 0 <= stay.seconds <= stay.end - stay.start + 0.01 for stay in old.stays):
        raise Refusal("a stay has more seconds than lie between its start and its end")
    if sum(stay.end - stay.start for stay in old.stays) * (10 + len(old.channels)) > 10 * _MOST_DAYS * DAY:
        raise Refusal("its stays last too long; send fewer at a time")
    stays = [msgspec.structs.replace(stay, fingerprint=old.fingerprint) for stay in old.stays]
    days = days_of_version_1(stays, list(map(Channel, old.channels)))
    latest = max((stay.end for stay in stays), default=None)
    return Batch(old.number, old.instance, days, old.alarms, is_whole=old.is_whole, latest=latest)
