"""Chooses from the devices' samples the moments that the user is asked about."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from modeswarm_edge.features.windows import Samples
from modeswarm_edge.judging.judge import assign
from modeswarm_edge.protocol.constants import NO_MODE
from modeswarm_host.counting.asking import MOST_MOMENTS, pick_questions
from modeswarm_host.counting.settings import Example
from modeswarm_host.replay.samples import DeviceSamples
from modeswarm_host.views.group import GroupView

_MOST_DEVICES = 20  # beside those that have examples
_MOST_QUESTIONS = 10
_SAMPLES_A_BLOCK = 10_000
_SAMPLES_A_DEVICE = 100_000
_NEIGHBOURS = 10  # samples on each side, in the stretch that is offered
_LITTLE = 0.03  # of the time


@dataclass(frozen=True)
class QuestionView:
    """Asks what the device was doing `at` this time or row. It is now taken for `mode`, from `start` to `end`.

    `share` of all the time is in doubt, and is like this moment.
    """

    device: str
    at: float
    start: float
    end: float
    mode: int
    share: float


@dataclass(frozen=True)
class QuestionsView:
    """Lists the questions, the most useful first. Once it is `settled`, further answers would change little."""

    questions: list[QuestionView]
    settled: bool


def asked_devices(group: GroupView) -> list[str]:
    marked = {each.device.casefold() for each in group.knowledge.examples}
    pooled = [name for name, each in group.devices.items() if each.pooled]
    spread = set(pooled[:: 1 + len(pooled) // (_MOST_DEVICES + 1)])
    return [name for name in pooled if name in spread or name.casefold() in marked]


def find_questions(group: GroupView, blocks: Iterable[DeviceSamples]) -> QuestionsView:
    """Return the questions that would teach the most. Each sample's `elapsed` is the time that it stands for."""
    assert group.model and group.result
    marked: dict[str, list[np.ndarray]] = {}
    parts, devices = [], []
    for device, own in groupby(blocks, key=lambda each: each.device):
        examples = [each for each in group.knowledge.examples if each.device.casefold() == device.casefold()]
        least_step = group.devices[device].samples // _SAMPLES_A_DEVICE
        for block in own:
            step = max(1 + len(block.samples.times) // _SAMPLES_A_BLOCK, least_step)
            parts.append(_unmarked(block.samples, examples, marked, step))
            devices.append(device)
    sizes = [len(part.times) for part in parts]
    if not any(sizes):
        return QuestionsView([], settled=True)
    values, times, seconds = map(np.concatenate, zip(*parts, strict=True))
    names, numbers = np.unique(devices, return_inverse=True)
    modes, owners = assign(values, group.model), numbers.repeat(sizes)
    kinds = modes - modes.min()
    odds = np.bincount(kinds)[kinds] ** -0.5 * np.where(
        modes == NO_MODE, 1e-3, 1
    )  # so that a rare mode has its moments too
    rows = np.random.default_rng(0).choice(len(odds), min(len(odds), MOST_MOMENTS), replace=False, p=odds / odds.sum())
    weights = seconds[rows] / np.minimum(1, len(rows) * odds[rows] / odds.sum()) + 1e-9
    examples_by_mode = {name: np.vstack(own) for name, own in marked.items()}
    views = []
    for moment, share in pick_questions(values[rows], weights, examples_by_mode, group.result.count, _MOST_QUESTIONS):
        row = rows[moment]
        near = np.arange(max(0, row - _NEIGHBOURS), min(len(times), row + _NEIGHBOURS + 1))
        is_other = (modes[near] != modes[row]) | (owners[near] != owners[row])
        is_other |= np.abs(times[near] - times[row]) > 2 * _NEIGHBOURS * np.median(seconds[near])
        first, last = (
            near[is_other & (near < row)].max(initial=near[0] - 1) + 1,
            near[is_other & (near > row)].min(initial=near[-1] + 1) - 1,
        )
        at, start, end = times[[row, first, last]].tolist()
        views.append(QuestionView(str(names[owners[row]]), at, start, end, int(modes[row]), round(share, 4)))
    return QuestionsView(views, settled=len(marked) > 1 and all(each.share < _LITTLE for each in views))


def _unmarked(samples: Samples, examples: Sequence[Example], marked: dict[str, list[np.ndarray]], step: int) -> Samples:
    """Add the examples' rows to `marked`, and return one in `step` of the others."""
    if np.isnan(samples.values.sum()):
        samples = samples.take(~np.isnan(samples.values).any(axis=1))
    values, times, seconds = samples
    is_free = np.ones(len(times), bool)
    for example in examples:
        if (is_own := (times + seconds / 2 > example.start) & (times - seconds / 2 <= example.end)).any():
            marked.setdefault(example.mode.casefold(), []).append(values[is_own])
            is_free &= ~is_own
    rows = np.flatnonzero(is_free)[::step]
    return Samples(values.take(rows, axis=0), times[rows], step * seconds[rows])
