"""The devices' days, by source, as they were sent; and what each day of a device adds up to, by the quarter of an hour.

The sums can be deleted and made again. Each row of them has the key of the interpretation that it was made by.
"""

import functools
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby

import msgspec
import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.constants import QUARTER
from modeswarm_edge.protocol.journal import ROUND, Day
from modeswarm_edge.protocol.stays import DAY, TOUCH, Stays, digest_of, pack_stays, unpack_stays
from modeswarm_host.history.interpretation import Interpretation
from modeswarm_host.history.merging import laid_over, merged
from modeswarm_host.history.totals import Totals
from modeswarm_host.history.usage import SUM, sums_of

RECORDED = "recordings"  # begins the name of a source of uploads, which so sorts after those of the feed
_DAYS_AT_ONCE = 40  # that are summed, which keeps a turn short
_OWN = "grp = ? AND device = ?"
_IS_RECORDED = f"source LIKE '{RECORDED}%'"

Key = tuple[str, str]  # the group and the device


class History:
    """The caller commits what changes a day."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._execute = connection.execute

    def lacks(self, key: Key, day: Day) -> bool:
        """Whether an offered day differs from what is stored."""
        is_erased = day.end <= self._erased_until(key, day.source)
        return not is_erased and not self._stored_alike(self._stored(key, day), day)

    def put(self, key: Key, day: Day) -> None:
        """Let the day replace the spans that it covers, of its own source. An offer only renews their edit."""
        stored = self._stored(key, day)
        if day.packed:
            stays = day.stays.within(self._erased_until(key, day.source), np.inf)
        elif (alike := self._stored_alike(stored, day)) and (alike.edit != day.edit).any():
            stays = alike._replace(edit=np.full(len(alike.start), day.edit))
        else:
            return
        if not stays:
            return
        stays = laid_over(stays, stored) if stored else stays
        self._insert(key, day, float(stays.start[0]), float(stays.end.max()), pack_stays(stays))
        self._outdate(key, day.number, day.number)

    def replace_recorded(self, key: Key, days: Sequence[Day]) -> None:
        self._delete(key, _IS_RECORDED)
        for day in days:
            self._insert(key, day, day.start, day.end, day.packed)
        if days:
            self._outdate(key, min(day.number for day in days), max(day.number for day in days))

    def delete_feed(self, key: Key) -> None:
        """Note which of its runs' time is erased, so that its gateway's next pass does not bring that back."""
        runs = f"SELECT grp, device, source, min(start), max(end) FROM days WHERE {_OWN} AND source GLOB '[0-9a-f]*'"
        self._execute(f"INSERT INTO erased {runs} GROUP BY source", key)
        self._delete(key, f"NOT {_IS_RECORDED}")

    def is_erased(self, key: Key, time: float) -> bool:
        return bool(
            self._execute(f"SELECT 1 FROM erased WHERE {_OWN} AND ? BETWEEN start AND end", (*key, time)).fetchone()
        )

    def extent(self, key: Key, until: float = np.inf, of_feed: bool = False) -> tuple[float, float] | None:
        """Return the first and the last moment of the days that begin before a time."""
        own = f"{_OWN} AND day < ?" + f" AND NOT {_IS_RECORDED}" * of_feed
        days = f"SELECT day FROM days WHERE {own} ORDER BY day"
        query = (
            f"SELECT min(start), max(end) FROM days WHERE {own} AND day IN (({days} LIMIT 1), ({days} DESC LIMIT 1))"
        )
        start, end = self._execute(query, (*key, until / DAY) * 3).fetchone()
        return None if start is None else (start, end)

    def gaps_of_feed(self, key: Key) -> list[tuple[float, float]]:
        """Return the times between the feed's stored days: those across a midnight, or between two runs."""
        rows = self._execute(f"SELECT start, end FROM days WHERE {_OWN} AND NOT {_IS_RECORDED} ORDER BY start", key)
        starts, ends = np.reshape(rows.fetchall(), (-1, 2)).T
        gaps = zip(np.maximum.accumulate(ends).tolist(), starts[1:].tolist(), strict=False)
        return [(start, end) for start, end in gaps if end > start + TOUCH]

    def stays(self, key: Key, terms: Interpretation, start: float, end: float, of_feed: bool = False) -> Stays:
        """Return those that overlap this time. The day before is read too, as it tells whether the first is a start."""
        first = start // DAY
        before = self._execute(f"SELECT max(day) FROM days WHERE {_OWN} AND day < ?", (*key, first)).fetchone()[0]
        wanted = f"{_OWN} AND day >= ? AND day < ?" + f" AND NOT {_IS_RECORDED}" * of_feed
        rows = self._execute(
            f"SELECT source, channels, stays FROM days WHERE {wanted}",
            (*key, first if before is None else before, end / DAY),
        )
        sources = []
        for _, own in groupby(sorted(rows, key=lambda row: row[:2]), key=lambda row: row[0].partition(ROUND)[0]):
            parts = []
            for text, alike in groupby(own, key=lambda row: row[1]):
                channels = _decode_channels(text)
                parts.append(terms.read(channels, unpack_stays([row[2] for row in alike], len(channels))))
            sources.append(Stays.joined(parts))
        stays = merged(sources, terms.edit) if sources else Stays.empty(len(terms.channels))
        if before is None and stays and not stays.is_sum[0]:  # a source that was filled in later may not know this
            stays = stays._replace(starts=np.r_[1, stays.starts[1:]])
        return stays.take((stays.end > start) & (stays.start < end))

    def sums(self, key: Key, terms: Interpretation, edges: np.ndarray) -> np.ndarray:
        """Return sums that each lie between two of the edges. Where an end cuts a quarter, the stays are read."""
        start, end = float(edges[0]), float(edges[-1])
        first, last = np.ceil(start / QUARTER) * QUARTER, end // QUARTER * QUARTER
        if first >= last or (edges[1:-1] % QUARTER).any():
            return sums_of(self.stays(key, terms, start, end), edges)
        sums = np.frombuffer(b"".join(self._summed(key, terms, "sums", first // DAY, np.ceil(last / DAY))), SUM)
        parts = [sums[slice(*np.searchsorted(sums["start"], [first, last]))]]
        for ends in ((start, first), (last, end)):
            if ends[0] < ends[1]:
                parts.append(sums_of(self.stays(key, terms, *ends), np.array(ends)))
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def totals(self, key: Key, terms: Interpretation) -> Totals:
        return Totals.added(self._summed(key, terms, "totals", -np.inf, np.inf), len(terms.channels))

    def sum_ahead(self, key: Key, terms: Interpretation) -> bool:
        """Sum some of the days that are out of date. Return whether there were any."""
        query = f"SELECT day FROM sums WHERE {_OWN} AND interpretation != ? ORDER BY day LIMIT {_DAYS_AT_ONCE}"
        days = [day for [day] in self._execute(query, (*key, terms.key))]
        if days:
            self._store_sums(key, terms, self._sum(key, terms, [day for day in days if day < days[0] + _DAYS_AT_ONCE]))
        return bool(days)

    def _summed(self, key: Key, terms: Interpretation, column: str, first: float, stop: float) -> Iterable[bytes]:
        query = f"SELECT day, CASE WHEN interpretation = ? THEN {column} END FROM sums WHERE {_OWN}"
        query += " AND day >= ? AND day < ? ORDER BY day"
        found = dict(self._execute(query, (terms.key, *key, float(first), float(stop))))
        for _, days in groupby([day for day in found if found[day] is None], key=lambda day: day // _DAYS_AT_ONCE):
            summed = self._sum(key, terms, list(days))
            found |= {day: sums if column == "sums" else totals for day, totals, sums in summed}
            with suppress(sqlite3.Error):  # the disk may be full, and the days themselves still answer
                self._store_sums(key, terms, summed)
        return found.values()

    def _sum(self, key: Key, terms: Interpretation, days: Sequence[int]) -> list[tuple[int, bytes, bytes]]:
        """Return each day's number, totals and sums. The days lie close together."""
        start, end = days[0] * DAY, (days[-1] + 1) * DAY
        stays = self.stays(key, terms, start, end)
        sums = sums_of(stays, np.arange(start, end + 1, QUARTER))

        def own(times: np.ndarray, day: int) -> slice:
            return slice(*np.searchsorted(times, [day * DAY, (day + 1) * DAY]))

        return [
            (day, Totals.of(stays.take(own(stays.start, day))).table.tobytes(), sums[own(sums["start"], day)].tobytes())
            for day in days
        ]

    def _store_sums(self, key: Key, terms: Interpretation, summed: Sequence[tuple[int, bytes, bytes]]) -> None:
        with self._connection:
            rows = [(*key, day, terms.key, totals, sums) for day, totals, sums in summed]
            self._connection.executemany("REPLACE INTO sums VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _outdate(self, key: Key, first: int, last: int) -> None:
        """Mark the sums of these days, and of the next one, whose first stay may no longer be a start."""
        after = self._execute(f"SELECT min(day) FROM days WHERE {_OWN} AND day > ?", (*key, last)).fetchone()[0]
        span = *key, first, last if after is None else after
        self._execute(f"DELETE FROM sums WHERE {_OWN} AND day BETWEEN ? AND ?", span)
        days = f"SELECT DISTINCT grp, device, day FROM days WHERE {_OWN} AND day BETWEEN ? AND ?"
        self._execute(f"INSERT INTO sums (grp, device, day) {days}", span)

    def _delete(self, key: Key, condition: str) -> None:
        first, last = self._execute(f"SELECT min(day), max(day) FROM days WHERE {_OWN} AND {condition}", key).fetchone()
        if first is not None:
            self._execute(f"DELETE FROM days WHERE {_OWN} AND {condition}", key)
            self._outdate(key, first, last)

    def _insert(self, key: Key, day: Day, start: float, end: float, packed: bytes) -> None:
        channels = msgspec.json.encode(day.channels).decode()
        row = *key, day.number, day.source, start, end, channels, packed
        self._execute("REPLACE INTO days VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def _stored(self, key: Key, day: Day) -> Stays | None:
        query = f"SELECT channels, stays FROM days WHERE {_OWN} AND day = ? AND source = ?"
        row = self._execute(query, (*key, day.number, day.source)).fetchone()
        fits = row and len(_decode_channels(row[0])) == len(day.channels)
        return unpack_stays([row[1]], len(day.channels)) if fits else None

    @staticmethod
    def _stored_alike(stored: Stays | None, day: Day) -> Stays | None:
        """Return the stored stays of the day's time, if they are the day's."""
        own = stored.within(day.start, day.end) if stored else None
        return own if own and digest_of(own.whole(QUARTER)) == day.digest else None

    def _erased_until(self, key: Key, source: str) -> float:
        [end] = self._execute(f"SELECT max(end) FROM erased WHERE {_OWN} AND source = ?", (*key, source)).fetchone()
        return -np.inf if end is None else end


@functools.lru_cache(maxsize=256)
def _decode_channels(text: str) -> tuple[Channel, ...]:
    return msgspec.json.decode(text, type=tuple[Channel, ...])
