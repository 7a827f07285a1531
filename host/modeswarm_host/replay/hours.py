"""Works out the hours of judged recordings."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from datetime import tzinfo

import numpy as np

from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.stays import Stays
from modeswarm_edge.rows.balance import Balance, by_cause
from modeswarm_edge.rows.block import Clock
from modeswarm_edge.rows.stopwatch import SILENT, Unknown
from modeswarm_edge.rows.track import REPEATED
from modeswarm_host.history.periods import Axis, Grouping, Periods, periods_of
from modeswarm_host.replay.labels import Judged


def axis_of(devices: Sequence[Judged]) -> Axis:
    clocks = {each.clock for each in devices}
    if all(clock.is_unix for clock in clocks):
        return "dates"
    return "rows" if Clock.NONE in clocks else "seconds"


def periods_of_devices(
    devices: Sequence[Judged], by: Grouping | None, zone: tzinfo | None, shifts: Sequence[str]
) -> Iterator[tuple[Judged, Periods]]:
    """Yield each device that has hours, with the periods of its whole recording."""
    for each in devices:
        if each.stays:
            if by and not each.clock.is_unix:
                raise Refusal(f"{each.device!r} has no dates, so it has no usage by {by}")
            yield each, periods_of(each.stays.start.min(), each.stays.end.max(), by, zone, shifts)


def unknown_stretches(stays: Stays, causes: Sequence[Unknown]) -> Iterator[Unknown]:
    """Yield the time between the stays, with the cause that the files give. Between two files, nothing was logged.

    A cause may also reach beyond the first stay or the last.
    """
    causes = sorted(causes)
    starts = np.r_[stays.start, max((each.end for each in causes), default=-np.inf)]
    ends = np.maximum.accumulate(np.r_[min(starts[0], causes[0].start if causes else np.inf), stays.end])
    for row in np.flatnonzero(starts > ends + 1e-3).tolist():
        start, end = float(ends[row]), float(starts[row])
        place = bisect_left(causes, (end,)) - 1
        yield Unknown(start, end, causes[place].cause if place >= 0 and causes[place].end > start else SILENT)


def balance_of(files: Iterable[Balance], devices: Sequence[Judged]) -> Balance:
    """Return the books of the files' rows, and of the devices' time as their stays have it."""
    repeated = sum(each.repeated_rows for each in devices)
    parts = [Balance(each.rows_read, each.rows_used, each.left_out) for each in files]
    parts.append(Balance(rows_used=-repeated, left_out={REPEATED: repeated}))
    for each in (each for each in devices if each.stays and each.clock != Clock.NONE):
        stays, unknown = each.stays, by_cause({cause: end - start} for start, end, cause in each.unknown)
        ends = [stays.start[0], stays.end.max(), *(time for stretch in each.unknown for time in stretch[:2])]
        known, span = float(stays.seconds.sum()), float(np.ptp(ends))
        twice = round(known - float(np.diff(stays.spans).sum()), 2)
        parts.append(Balance(0, 0, {}, span, known, unknown, max(0.0, twice)))
    return Balance.added(parts)
