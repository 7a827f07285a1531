"""Gives dates to samples that are timed by their arrival. A Pi has no date until the host has told it one."""

import logging

from modeswarm_edge.archive.archive import Archive
from modeswarm_edge.archive.chunks import Head, Timing

log = logging.getLogger(__name__)

LONGEST_ROUND_TRIP = 5.0  # seconds; it is also the error of the clock that is worth mending
_NOTABLE_JUMP = 60.0


def run_of(head: Head) -> str:
    return head.source.partition(".")[0]


class Dating:
    """Gives dates to samples that are timed by their arrival.

    `offset` is what is added to this run's steady clock to get the date.

    `offsets` are those of the runs whose first samples came before the host's answer. `latest` is the date of the
    latest sample that an earlier run timed by its arrival.
    """

    def __init__(self, offsets: dict[str, float], latest: float, now: float) -> None:
        self.offset = 0.0
        self.offsets = offsets
        self.has_heard_host = False
        self._least_offset = latest - now
        self._began_at = now

    def offset_of(self, head: Head) -> float:
        return self.offsets.get(run_of(head), head.offset) if head.timing == Timing.UNCHECKED else head.offset

    def follow_system_clock(self, error: float) -> None:
        """Take the system's time, until the host has told its own. `error` is that time less the steady clock's."""
        if not self.has_heard_host:
            if abs(error - self.offset) > LONGEST_ROUND_TRIP:
                self.offset = round(error, 3)
            # A Pi boots with an old date. Its new hours must not be laid over the ones that it has told.
            self.offset = max(self.offset, round(self._least_offset, 3))

    def follow_host(self, error: float) -> None:
        """Take the host's time. `error` is that time less the steady clock's."""
        jump = abs(error - self.offset)
        if jump > LONGEST_ROUND_TRIP:
            if self.has_heard_host and jump > _NOTABLE_JUMP:
                log.warning("the host's clock has moved by %.0f s, so the hours around now may be off by as much", jump)
            self.offset = round(error, 3)
        self.has_heard_host = True

    def settle(self, archive: Archive, since: int, own_run: str) -> list[tuple[float, float, float]]:
        """Fix the offset of each run from this position on that has only guessed it, once the host has told the time.

        An earlier run keeps its guess, unless that puts it after the next run's start. Return the start and the end of
        each run that is moved, by its guess, and the seconds by which it is.
        """
        runs: dict[str, list[Head]] = {}
        for each in archive.listed(since):
            if each.head.timing in (Timing.ARRIVAL, Timing.UNCHECKED):
                runs.setdefault(run_of(each.head), []).append(each.head)
        self.offsets[own_run] = self.offset
        limit, moves = self._began_at + self.offset, []
        for run, heads in reversed(runs.items()):
            if run not in self.offsets and heads[0].timing == Timing.UNCHECKED:
                told = [head.offset for head in heads if head.timing == Timing.ARRIVAL]
                guess = heads[-1].offset
                self.offsets[run] = told[0] if told else min(guess, round(limit - heads[-1].end, 3))
                if not told:
                    log.warning("an earlier run never heard the host's time, so its hours and alarms may be misdated")
                    moves.append((heads[0].start + guess, heads[-1].end + guess, self.offsets[run] - guess))
            limit = min(limit, heads[0].start + self.offset_of(heads[0]))
        return moves
