"""Turns windows of a raw waveform into the figures that condition monitoring uses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modeswarm_edge.config import DEFAULT_FEATURES
from modeswarm_edge.errors import Refusal
from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.summary import Summary

LARGEST_WINDOW = 1_000_000
_BANDS = 4
_NAMES = {"mean": ["mean"], "spread": ["spread"], "peak": ["peak"], "crest": ["crest"], "kurtosis": ["kurtosis"]}
_NAMES["bands"] = [f"band{b + 1}" for b in range(_BANDS)]
_UNITLESS = ("crest", "kurtosis")
# A window's mean is sharp enough to show an amplifier's offset. Differences this small beside the waveform's own
# spread are not operating modes.
_MEAN_RESOLUTION = 0.3
_SPREAD_RESOLUTION = 0.1


class Samples(NamedTuple):
    """Holds samples with their times. A window has the time of its last row."""

    values: np.ndarray  # (n, channels)
    times: np.ndarray
    elapsed: np.ndarray  # seconds that the sample before each one lasted

    def take(self, rows: slice | np.ndarray) -> "Samples":
        return Samples(self.values[rows], self.times[rows], self.elapsed[rows])


class Windows:
    """Cuts rows into windows that do not overlap. A size of 1 passes the rows through."""

    def __init__(self, channels: Sequence[Channel], size: int = 1, features: Sequence[str] = DEFAULT_FEATURES) -> None:
        features = list(dict.fromkeys(features))
        if not features or not set(features) <= set(_NAMES):
            raise Refusal(f"features is {', '.join(features)!r}; choose from {', '.join(_NAMES)}")
        if not 1 <= size <= LARGEST_WINDOW:
            raise Refusal(f"window is {size}; use 1 to {LARGEST_WINDOW} rows")
        if size > 1 and "bands" in features and size < 2 * _BANDS:
            raise Refusal(f"a window of {size} rows is too short for bands; use {2 * _BANDS} or more")
        self.size = size
        self._features = features
        self._names = [name for feature in features for name in _NAMES[feature]]
        self._waiting: list[np.ndarray] = [np.empty((0, len(channels)))]
        self._count = 0
        self._seconds_waiting = 0.0
        derived = (Channel(f"{c.name}.{n}", "" if n in _UNITLESS else c.unit) for n in self._names for c in channels)
        self.channels = tuple(channels if size == 1 else derived)

    @property
    def waiting(self) -> np.ndarray:
        """Return the rows of the unfinished window."""
        return np.concatenate(self._waiting)

    def push(self, rows: np.ndarray) -> np.ndarray:
        """Return one sample for each window that these rows complete."""
        if self.size == 1:
            return rows
        self._waiting += [rows] if len(rows) else []
        self._count += len(rows)
        if self._count < self.size:
            return np.empty((0, len(self.channels)))
        whole, rest = np.split(self.waiting, [self._count // self.size * self.size])
        self._waiting = [rest]
        self._count = len(rest)
        return self.describe(whole.reshape(-1, self.size, whole.shape[1]))

    def push_timed(self, rows: np.ndarray, times: np.ndarray, elapsed: np.ndarray) -> Samples:
        times = without_ties(times, elapsed)
        if self.size == 1:
            return Samples(rows, times, elapsed)
        places = self._count + np.arange(len(rows))
        values = self.push(rows)
        sums = np.bincount(places // self.size, elapsed, minlength=len(values) + 1).astype(float)
        sums[0] += self._seconds_waiting
        self._seconds_waiting = sums[len(values)]
        return Samples(values, times[places % self.size == self.size - 1], sums[: len(values)])

    def describe_unfinished(self) -> np.ndarray:
        """Return one sample of the rows that wait, for a recording that is shorter than one window."""
        return self.describe(self.waiting[None])

    def describe(self, windows: np.ndarray) -> np.ndarray:
        mean = windows.mean(axis=1)
        wave = windows - mean[:, None]
        spread = np.sqrt((wave**2).mean(axis=1))
        safe = np.where(spread > 1e-12 * np.abs(mean), spread, np.inf)  # a flat window has crest and kurtosis 0
        figures = {
            "mean": lambda: mean,
            "spread": lambda: spread * np.isfinite(safe),
            "peak": lambda: np.abs(wave).max(axis=1),
            "crest": lambda: np.abs(wave).max(axis=1) / safe,
            "kurtosis": lambda: ((wave / safe[:, None]) ** 4).mean(axis=1),
            "bands": lambda: _bands(wave),
        }
        return np.hstack([figures[feature]() for feature in self._features])

    def with_resolution(self, summary: Summary) -> Summary:
        if self.size == 1 or "spread" not in self._names:
            return summary
        typical = np.average(summary.prototypes, axis=0, weights=summary.weights).reshape(len(self._names), -1)
        shares = [_MEAN_RESOLUTION if n == "mean" else _SPREAD_RESOLUTION * (n not in _UNITLESS) for n in self._names]
        steps = np.outer(shares, typical[self._names.index("spread")]).ravel()
        return summary._replace(steps=np.maximum(summary.steps, steps))


def _bands(wave: np.ndarray) -> np.ndarray:
    """Return the RMS in equal bands up to half the sample rate. Their squares add up to the variance."""
    size = wave.shape[1]
    power = 2 * np.abs(np.fft.rfft(wave, axis=1)[:, 1:] / size) ** 2
    power[:, -1:] /= 2 - size % 2  # the Nyquist bin has no mirror image
    return np.hstack([np.sqrt(band.sum(axis=1)) for band in np.array_split(power, _BANDS, axis=1)])


def without_ties(times: np.ndarray, elapsed: np.ndarray) -> np.ndarray:
    """Spread the rows that share a time over the interval before it. A coarse clock gives such rows."""
    is_last = np.diff(times, append=np.inf) != 0
    if is_last.all():
        return times
    totals = np.cumsum(elapsed)
    ties = np.cumsum(is_last) - is_last
    return times - (totals[is_last][ties] - totals)
