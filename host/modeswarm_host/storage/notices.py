"""The notices that wait to be sent, and those of the last hour, by which a flapping device is held back."""

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from modeswarm_host.fleet.notices import Notice

_QUIET_SECONDS = 3600.0
_NOTICES_WHILE_QUIET = 2  # on one subject: that it began, and that it ended
_KEPT_SECONDS = 7 * 86_400.0  # for a target that is away
_KEPT_NOTICES = 100_000


class Waiting(NamedTuple):
    id: int
    due: float
    text: str


class NoticeTable:
    """The notices that wait to be sent.

    `is_on` is False while there is nobody to tell. A target is known by a short digest of its URL.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.is_on = False

    def add(self, notice: Notice | None, now: float) -> None:
        """Queue a notice. A trouble is told at once, unless that is the last word on it already. The caller commits.

        After two notices on a subject, its end is told only once it has held for an hour. So a device that flaps sends
        few, and the last word never says "ended" of a trouble that is on.
        """
        if not notice or not self.is_on:
            return
        execute = self._connection.execute
        execute("DELETE FROM notices WHERE subject = ? AND due > ?", (notice.subject, now))
        query = "SELECT is_trouble, due FROM notices WHERE subject = ? ORDER BY id DESC LIMIT 3"
        told = execute(query, (notice.subject,)).fetchall()
        flaps = len(told) > _NOTICES_WHILE_QUIET and told[0][1] - told[-1][1] < _QUIET_SECONDS and told[0][0]
        recent = [is_trouble for is_trouble, due in told if due > now - _QUIET_SECONDS]
        if notice.is_trouble and (flaps or recent[:1] == [True]):
            return
        is_calm = notice.is_trouble or not (flaps or len(recent) >= _NOTICES_WHILE_QUIET)
        statement = "INSERT INTO notices (subject, text, is_trouble, due) VALUES (?, ?, ?, ?)"
        newest = execute(statement, (*notice, now if is_calm else now + _QUIET_SECONDS)).lastrowid or 0
        execute("DELETE FROM notices WHERE id <= ?", (newest - _KEPT_NOTICES,))

    def waiting(self, target: str, now: float) -> list[Waiting]:
        query = "SELECT id, due, text FROM notices WHERE due BETWEEN ? AND ? AND NOT instr(sent_to, ?) ORDER BY id"
        return [Waiting(*row) for row in self._connection.execute(query, (now - _KEPT_SECONDS, now, target))]

    def mark_sent(self, target: str, numbers: Sequence[int], now: float) -> None:
        with self._connection as connection:
            statement = "UPDATE notices SET sent_to = sent_to || ' ' || ? WHERE id = ?"
            connection.executemany(statement, [(target, number) for number in numbers])
            connection.execute("DELETE FROM notices WHERE due < ?", (now - _KEPT_SECONDS,))
