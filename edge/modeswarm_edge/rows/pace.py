"""Which silences are gaps. A sensor that reports on change is silent without one, but that takes evidence."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from modeswarm_edge.protocol.stays import SILENCE

_LONGEST_HOLD = 30.0  # times a habitual silence, for which a sensor that reports on change is believed
_LONGEST_REST = 10.0  # the same for one that falls silent only at some levels
_QUICKEST_SWITCH = 60.0  # seconds; quicker rows that are only roughly even are a poll with jitter
_HABIT = 3  # silences of a kind, before it counts as the sensor's way
_NEIGHBOURS = 8  # rows of the nearest values, which tell what follows a reading at that level
_FEWEST_SWITCHINGS = 4
_EVEN_RUN = 4  # intervals of one length in a row, which show that a logger has taken up that pace


class Pace(NamedTuple):
    usual_interval: float = 0.0
    longest_interval: float = np.inf  # that is no gap, after any row
    reports_on_change: bool = False


def find_pace(times: np.ndarray, rows: np.ndarray, on_change: bool | None = None) -> tuple[Pace, np.ndarray]:
    """Return the log's pace and, for each interval, the longest that would be no gap.

    `on_change` is the user's word.
    """
    intervals = np.diff(times)
    moves = intervals[intervals > 0]
    if not len(moves):
        return Pace(), np.full(len(intervals), np.inf)
    usual, long = np.quantile(moves, [0.5, 0.9], method="lower").tolist()
    is_regular = np.mean(np.abs(moves - usual) < usual / 4) >= 0.6
    is_polled = is_regular and (np.mean(np.abs(moves - usual) < usual / 50) >= 0.6 or usual < _QUICKEST_SWITCH)
    pace = Pace(usual, SILENCE * (usual if is_regular else long))
    if on_change:
        pace = Pace(usual, np.inf, reports_on_change=True)
    elif on_change is None and not is_polled and _only_switches(rows):
        pace = Pace(usual, _LONGEST_HOLD * _habitual(moves), reports_on_change=True)
    limits = np.full(len(intervals), pace.longest_interval)
    if (intervals > limits).sum() >= _EVEN_RUN:
        limits = np.maximum(limits, SILENCE * _even_paces(intervals))
    if on_change is None and (rests := _rests(rows[:-1], is_silence=intervals > limits)).any():
        is_heartbeat = np.mean((rows[1:][rests] == rows[:-1][rests]).all(axis=1)) > 0.5  # it repeats itself
        silences = intervals[rests]
        limits[rests] = SILENCE * np.median(silences) if is_heartbeat else _LONGEST_REST * _habitual(silences)
        pace = pace._replace(reports_on_change=True)
    return pace, limits


def _even_paces(intervals: np.ndarray) -> np.ndarray:
    """Return for each interval the slowest pace that the logger keeps in it, or just before or after it; else 0."""
    runs = sliding_window_view(intervals, _EVEN_RUN)
    paces = np.where(np.ptp(runs, axis=1) <= 0.05 * runs.min(axis=1), runs.min(axis=1), 0)
    return sliding_window_view(np.pad(paces, _EVEN_RUN), _EVEN_RUN + 2).max(axis=1)


def _habitual(intervals: np.ndarray) -> float:
    """Return about the longest interval, but not that of a rare outage."""
    return float(np.sort(intervals)[-min(max(_HABIT, len(intervals) // 50), len(intervals))])


def _only_switches(rows: np.ndarray) -> bool:
    """Whether nearly every row brings a step, or another one of a few values.

    A poll would repeat them, or show noise.
    """
    changes = np.abs(np.diff(rows, axis=0))
    if len(changes) < _FEWEST_SWITCHINGS or np.mean(~changes.any(axis=1)) > 0.1:
        return False
    reaches = np.ptp(np.quantile(rows, [0.05, 0.95], axis=0), axis=0)
    is_step = ((changes > 0.7 * reaches) & (reaches > 0)).any(axis=1) if len(reaches) <= 2 else np.zeros(1)
    _, counts = np.unique(rows @ np.sqrt(np.arange(2, 2 + rows.shape[1])), return_counts=True)
    chance_of_a_repeat = np.sum((counts / len(rows)) ** 2)
    repeats_too_seldom = np.mean(~changes.any(axis=1)) < chance_of_a_repeat / 5 and chance_of_a_repeat > 0.1
    return bool(is_step.mean() > 0.6 or repeats_too_seldom)


def _rests(rows: np.ndarray, is_silence: np.ndarray) -> np.ndarray:
    """Return the silences that begin at a level at which the sensor habitually falls silent.

    An outage comes at any level.
    """
    best = np.zeros(len(rows), bool)
    if is_silence.sum() < _HABIT or len(rows) <= _NEIGHBOURS:
        return best
    needed = max(_HABIT - 1, _NEIGHBOURS * min(4 * is_silence.mean(), 0.7))
    firsts = (np.arange(len(rows)) - _NEIGHBOURS // 2).clip(0, len(rows) - _NEIGHBOURS - 1)
    for values in rows.T[:16]:
        order = np.argsort(values, kind="stable")
        totals = np.r_[0, np.cumsum(is_silence[order])]
        rests = is_silence.copy()
        rests[order] &= totals[firsts + _NEIGHBOURS + 1] - totals[firsts] - 1 >= needed
        best = rests if rests.sum() > best.sum() else best
    return best & (best.sum() >= max(_HABIT, is_silence.sum() / 3))
