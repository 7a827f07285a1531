"""Picks the moments whose modes would teach the most.

A moment is worth as much as its answer brings the other moments nearer to a marked one. Rare modes count for more
than their time, and so do moments that lie between two marked modes.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from modeswarm_edge.kernels.distances import distances
from modeswarm_host.counting.count import Count

MOST_MOMENTS = 1000
_MOST_MARKED = 300  # rows of a mode
_DRIFTING = 0.3  # the weight of a channel that is not used to find the modes
_MODES_APART = 1.0
_SURE = 0.1  # the weight of a moment that lies beside one marked mode, and far from all others


class Question(NamedTuple):
    moment: int
    share: float  # of all the time, that is more like this moment than like any marked one, and is in doubt


def pick_questions(
    values: np.ndarray, seconds: np.ndarray, marked: Mapping[str, np.ndarray], count: Count, most: int
) -> list[Question]:
    """Return the moments to ask about, the most useful first.

    `values` are the readings at some moments, and `seconds` the time that each stands for.
    """
    points, modes = _placed(values, count)
    shares = seconds / seconds.sum()
    weights = shares / np.sqrt(np.bincount(modes, shares)[modes])
    between = distances(points, points)
    nearest, doubts = np.full(len(points), between.max() + 1), np.ones(len(points))
    if marked:
        owns = (_placed(rows[:: 1 + len(rows) // _MOST_MARKED], count)[0] for rows in marked.values())
        nearest, *others = np.sort([distances(points, own).min(axis=1) for own in owns], axis=0)
        doubts = (nearest / (np.minimum(others[0] if others else np.inf, 2 * _MODES_APART) + 1e-9)).clip(max=1)
    questions: list[Question] = []
    while len(questions) < most and (gains := (nearest - between).clip(0) @ (weights * (_SURE + doubts))).any():
        best = int(gains.argmax())
        is_nearer = between[best] < nearest
        questions.append(Question(best, float(shares @ (is_nearer & (doubts > 0.5)))))
        nearest = np.minimum(nearest, between[best])
    return questions


def _placed(rows: np.ndarray, count: Count) -> tuple[np.ndarray, np.ndarray]:
    """Return where the rows lie, on a scale on which two modes are well apart; and the mode of each."""
    pooled, inside = count.pooled, count.edited.counted >= 0
    scaled = (rows - pooled.origin) / pooled.unit
    gaps = distances(scaled * pooled.has_say, pooled.points[inside] * pooled.has_say)
    if count.rest:
        gaps[count.rest.load.runs_at(rows)[:, None] != count.rest.is_running[inside]] = np.inf
    modes = count.edited.counted[inside][gaps.argmin(axis=1)]
    gains = np.where(pooled.has_say, 1, _DRIFTING) * (pooled.spreads > 0)
    gains = gains / (np.linalg.norm(gains) * pooled.spreads + 1e-30)
    return np.c_[scaled * gains, _MODES_APART / np.sqrt(2) * np.eye(count.edited.counted.max() + 1)[modes]], modes
