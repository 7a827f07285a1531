"""Tells the user which fields of a source are used, what was guessed, and what could not be read."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from modeswarm_edge.parsing.delimited import DelimitedParser
from modeswarm_edge.parsing.schema import Schema
from modeswarm_edge.parsing.states import SWITCH_WORDS
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.sources.source import Source
from modeswarm_edge.sources.track_notices import of_time
from modeswarm_edge.sources.wording import Notice, counted, printable

log = logging.getLogger(__name__)

_MOST_NAMED = 40
_LOOK_SECONDS = 10.0


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(printable, names[:_MOST_NAMED])) + more


def describe_clock(schema: Schema, clock: Clock) -> str:
    if schema.time and clock in (Clock.DATED, Clock.ELAPSED):
        return f"times from {_listed(schema.time.fields)}"
    if clock == Clock.NONE:
        return "no times, so shares are of rows; --time names a column, and --rate gives the rows a second"
    return "times from --rate" if clock == Clock.RATE else "times of arrival"


def describe_fields(source: Source) -> list[str]:
    """Return lines that say which fields are used, and which are left out and why."""
    schema = source.schema
    assert schema
    lines = [
        f"using {_listed(map(str, source.channels))} ({schema.syntax.format}); {describe_clock(schema, source.clock)}"
    ]
    by_reason = defaultdict(list)
    for name, why in schema.ignored.items():
        if not schema.time or name not in schema.time.fields:
            by_reason[why].append(name)
    return lines + [f"left out {_listed(names)}: {'each ' * (len(names) > 1)}{why}" for why, names in by_reason.items()]


def notices(source: Source) -> Iterator[Notice]:
    """Yield all the source's notices so far, except those of refused lines."""
    schema, tally = source.schema, source.tally
    assert schema
    yield from (Notice(text, text) for text in (*schema.doubts, *source.transport.remarks))
    for name, count in tally.unreadable.counts.items():
        text = f"{counted(count, 'cell')} of {printable(name)} could not be read{tally.unreadable.such_as(name)}"
        has_comma = "," in tally.unreadable.examples.get(name, "")
        yield Notice(f"unreadable {name}", text + "; check --decimal" * has_comma)
    for name, count in tally.underived.counts.items():
        yield Notice(
            f"underived {name}", f"{printable(name)} is no number in {counted(count, 'row')}, which go without it"
        )
    if tally.unknown_tags.counts:
        text = f"left out {_listed(tally.unknown_tags.counts)}: too rare or late to be found; --channel picks the tags"
        yield Notice("unknown tags", text)
    if isinstance(source.parser, DelimitedParser):
        if source.parser.new_columns:
            yield Notice("new columns", f"left out {_listed(sorted(source.parser.new_columns))}: added in mid-file")
        for new, old in source.parser.renamed_columns.items():
            yield Notice(
                f"renamed {new}", f"{printable(new)} is taken for {printable(old)}, which it replaces in mid-file"
            )
    for key, codes in source.memory.state_codes.items():
        if not set(codes) <= set(SWITCH_WORDS):
            text = f"{printable(key)} is read as " + _listed(f"{word} = {code}" for word, code in codes.items())
            yield Notice(text, text)
    if any(progress.skipped_rows for progress in source.progress.values()):
        yield Notice("skipped", "rows that were learned before are skipped")
    if dropped := source.transport.dropped_lines:
        yield Notice(f"dropped {dropped.bit_length()}", f"{counted(dropped, 'message')} dropped: they come too fast")
    yield from _of_tracks(source)


def refusal_notices(source: Source) -> Iterator[Notice]:
    refused = source.tally.refused
    for why, count in refused.counts.items():
        yield Notice(f"refused {why}", f"{counted(count, 'line')} refused: {why}{refused.such_as(why)}")


def _of_tracks(source: Source) -> Iterator[Notice]:
    for device, track in source.tracks.items():
        whose = f"{printable(device)}: " if device else ""
        yield from (Notice(key, whose + text) for key, text in of_time(source, track))
        if source.transport.is_live and (
            late := [c.name for c, n in zip(source.read_channels, track.figures.counts, strict=True) if not n]
        ):
            yield Notice("late", f"no {_listed(late)} yet; if it is gone for good, use --drop")


class Announcement(NamedTuple):
    level: int
    key: str  # what has the same is said once
    text: str


def announcements(source: Source, with_final_counts: bool = False) -> Iterator[Announcement]:
    """Yield what is to be logged of the source. Files that are read alike share a key, and so are announced once."""
    if source.schema:
        yield from (Announcement(logging.INFO, line, f"{source.name}: {line}") for line in describe_fields(source))
        for notice in (*notices(source), *refusal_notices(source)):
            whose = source.address if notice.key.startswith("dropped") else source.name  # all its parts share the drops
            text = f"{whose}: {notice.text}"
            yield Announcement(logging.WARNING, text if with_final_counts else f"{whose} {notice.key}", text)


class Announcer:
    """Logs each thing once."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._looked_at = float("-inf")

    def say(self, things: Iterable[Announcement]) -> None:
        for level, key, text in things:
            if key not in self._said:
                self._said |= {key, text}
                log.log(level, "%s", text)

    def announce_at_times(self, sources: Iterable[Source], now: float) -> None:
        """Announce from time to time the notices of sources that are still being read."""
        for source in sources if now - self._looked_at >= _LOOK_SECONDS else ():
            if source.schema:
                self._looked_at = now
                pins = ", ".join(source.schema.as_toml())
                self.say([*announcements(source), Announcement(logging.INFO, pins, f"{source.name}: read as {pins}")])
