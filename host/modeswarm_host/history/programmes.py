"""Sorts cycles into programmes with PLDC, by their length, their energy and their course through the modes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from modeswarm_edge.kernels.distances import nearest_of
from modeswarm_edge.protocol.stays import Stays
from modeswarm_edge.protocol.summary import Summary
from modeswarm_host.counting.count import count_modes
from modeswarm_host.counting.parameters import DEFAULTS
from modeswarm_host.counting.settings import CountSettings, ProgrammeName
from modeswarm_host.history.cycles import Cycle

_PARTS = 4  # of a cycle, in each of which the shares of the modes are taken
_MOST_MODES = 8
_SAME_SIZE = 0.06  # of a length or an energy, by which two cycles of one programme differ
_SAME_SHARE = 0.1  # the same for a share of a mode
_FEWEST = 3  # cycles of a programme
_SAMPLES_A_CYCLE = 4.0
_MOST_COUNTED = 400  # cycles; the others go to the nearest of those
_QUICK = replace(DEFAULTS, particles=28, swarm_steps=8, swarms=2)
_NAME_REACH = 0.3
_FEWEST_TO_COMPARE = 5
_UNLIKE_DEVIATIONS = 5.0
_UNLIKE_SHARE = 0.3


@dataclass(frozen=True)
class Programme:
    """Describes one kind of cycle. `seconds` and `energy_kwh` are those of its usual cycle.

    `middle` tells apart two that differ only in their order: the share of the energy that the first half uses.
    """

    id: int
    name: str
    cycles: int
    seconds: float
    energy_kwh: float | None
    middle: float


def with_programmes(
    cycles: list[Cycle], histories: Mapping[str, Stays], names: Sequence[ProgrammeName]
) -> tuple[list[Cycle], list[Programme]]:
    """Return the cycles with their programmes, and the programmes from the shortest to the longest."""
    if not cycles:
        return [], []
    lengths = np.array([each.seconds for each in cycles])
    energies = np.array([each.energy_kwh or 0.0 for each in cycles])
    courses, middles = _courses(cycles, histories)
    sizes = np.log(np.c_[lengths, energies.clip(1e-9)] + 1e-9) / _SAME_SIZE
    is_whole = np.array([each.whole for each in cycles])
    labels = _kinds(np.c_[sizes, courses / _SAME_SHARE], is_whole)
    kinds = sorted((labels == label for label in np.unique(labels)), key=lambda own: np.median(lengths[own]))
    cycles, programmes = list(cycles), []
    for number, own in enumerate(kinds, 1):
        of_length = _oddities(lengths[own], is_whole[own], "as long as usual")
        of_energy = _oddities(energies[own], is_whole[own], "the usual energy")
        for place, *oddities in zip(np.flatnonzero(own).tolist(), of_length, of_energy, strict=True):
            cycles[place] = replace(cycles[place], programme=number, unlike=oddities[0] or oddities[1])
        seconds, energy, middle = (round(float(np.median(each[own])), 4) for each in (lengths, energies, middles))
        programmes.append(Programme(number, f"Programme {number}", int(own.sum()), seconds, energy or None, middle))
    return cycles, _named(programmes, names)


def _courses(cycles: list[Cycle], histories: Mapping[str, Stays]) -> tuple[np.ndarray, np.ndarray]:
    """Return each mode's share of each part of a cycle, with that part's share of the energy; and `middle`."""
    seconds: dict[int, float] = {}
    for mode, own in (pair for each in cycles for pair in each.modes.items()):
        seconds[mode] = seconds.get(mode, 0.0) + own
    modes = sorted(seconds, key=lambda mode: -seconds[mode])[:_MOST_MODES]
    courses, middles = np.zeros((len(cycles), len(modes) + 1, _PARTS)), np.full(len(cycles), 0.5)
    devices, spans = np.array([each.device for each in cycles]), np.array([(each.start, each.end) for each in cycles])
    for device, stays in histories.items():
        if (own := devices == device).any():
            edges = np.linspace(spans[own, 0], spans[own, 1], _PARTS + 1).T
            times = np.c_[stays.start, stays.end].ravel()

            def parts_of(amounts: np.ndarray, edges: np.ndarray = edges, times: np.ndarray = times) -> np.ndarray:
                return np.diff(np.interp(edges, times, np.r_[0, np.cumsum(amounts).repeat(2)[:-1]]))

            shares = [parts_of(stays.seconds * (stays.mode == mode)) / (np.diff(edges) + 1e-9) for mode in modes]
            used = np.abs(parts_of(np.nan_to_num(stays.energy))) + 1e-12
            used /= used.sum(axis=1, keepdims=True)
            courses[own], middles[own] = np.stack([*shares, 2 * used], axis=1), used[:, : _PARTS // 2].sum(axis=1)
    return courses.reshape(len(cycles), -1), middles


def _kinds(points: np.ndarray, is_whole: np.ndarray) -> np.ndarray:
    """Return the kind of each cycle. Two cycles of one kind lie about 1 apart in each column."""
    counted = points[is_whole][:: 1 + is_whole.sum() // _MOST_COUNTED]
    if len(counted) < 2 * _FEWEST or (np.ptp(counted, axis=0) < 3).all():
        return np.zeros(len(points), int)
    weights, none = np.full(len(counted), _SAMPLES_A_CYCLE), np.zeros(points.shape[1])
    summary = Summary(counted, np.full(counted.shape, 0.5), weights, 0 * weights, none + 1, none, current=0)
    settings = CountSettings(min_share=max(0.02, (_FEWEST - 0.5) / len(counted)))
    labels = count_modes([summary], settings, parameters=_QUICK).of_prototypes
    return labels[labels >= 0][nearest_of(points, counted[labels >= 0])]


def _named(programmes: list[Programme], names: Sequence[ProgrammeName]) -> list[Programme]:
    """Give each of the user's names to the programme that is most like the one which it was given to."""

    def place_of(each: Programme | ProgrammeName) -> list[float]:
        return [np.log(each.seconds + 1e-9), np.log(max(each.energy_kwh or 0, 1e-9)), 2 * each.middle]

    for name in names:
        distances = np.linalg.norm(np.subtract(list(map(place_of, programmes)), place_of(name)), axis=1)
        if distances.min() < _NAME_REACH:
            programmes[distances.argmin()] = replace(programmes[distances.argmin()], name=name.name)
    return programmes


def _oddities(values: np.ndarray, is_whole: np.ndarray, words: str) -> list[str]:
    if is_whole.sum() < _FEWEST_TO_COMPARE or (usual := np.median(values[is_whole])) <= 0:
        return [""] * len(values)
    offsets = np.abs(values - usual)
    is_odd = offsets > max(_UNLIKE_DEVIATIONS * np.median(offsets[is_whole]), _UNLIKE_SHARE * usual)
    is_odd &= is_whole | (values > usual)
    return [f"{value / usual:.2g} times {words}" if odd else "" for value, odd in zip(values, is_odd, strict=True)]
