"""Gives Python the learner, as the class `DSOS`."""

import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from modeswarm_edge.kernels.blocks import address_of
from modeswarm_edge.learner import stored
from modeswarm_edge.learner.state import NOWHERE, SLOTS_AT_ONCE, State, allocate
from modeswarm_edge.learner.step import learn_rows

_NEIGHBOUR_SLOTS = {"stream": 4, "paper": 64}
_MOST_VALUES = 2**26  # channels × capacity: about 1.3 GB of state
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


class DSOS:
    """Summarises a stream as at most `capacity` weighted prototypes, with a dynamic self-organising swarm.

    Particles feed on the samples near them, link to those that share their food, and start anew where no particle
    covers a sample (Nguyen, Tran and Alahakoon, "Dynamic Self-Organising Swarm for Unsupervised Prototype
    Generation"). Learning allocates no memory. A sample that is not finite is skipped and counted in `rejected`.

    rules: "stream" keeps every mode that a sensor has been in; "paper" is Algorithm 1 as printed.
    spread_factor, lifetime: the paper's SF and λ.
    ranges: (low, high) for each channel. Without them the stream rules learn the scale, and the paper's take [0, 1].
    half_life: samples after which a weight has halved, under the stream rules. By default nothing is forgotten.

    >>> swarm = DSOS(n_features=2, capacity=16)
    >>> swarm.learn_many(np.random.default_rng(0).normal(size=(1000, 2)))
    >>> swarm.prototypes.shape, float(swarm.weights.sum())
    ((16, 2), 1000.0)
    """

    def __init__(
        self,
        n_features: int,
        capacity: int = 128,
        *,
        rules: Literal["stream", "paper"] = "stream",
        spread_factor: float = 0.2,
        lifetime: int = 1000,
        ranges: ArrayLike | None = None,
        half_life: float | None = None,
    ) -> None:
        if rules not in _NEIGHBOUR_SLOTS:
            raise ValueError(f'rules is {rules!r}; use "stream" or "paper"')
        if n_features < 1 or capacity < 2 or n_features * capacity > _MOST_VALUES:
            raise ValueError(f"n_features must be 1 or more, capacity 2 or more, their product {_MOST_VALUES} at most")
        if not (spread_factor > 0 and lifetime >= 1):
            raise ValueError("spread_factor and lifetime must be positive")
        if half_life is not None and not (half_life > 0 and rules == "stream"):
            raise ValueError("half_life must be positive, and needs the stream rules")
        bounds = np.array([(0, 1)] * n_features if ranges is None else ranges, float)
        if bounds.shape != (n_features, 2) or not (np.isfinite(bounds).all() and (bounds[:, 0] < bounds[:, 1]).all()):
            raise ValueError(f"ranges must be {n_features} pairs of finite (low, high), with low below high")

        self._take_block(*allocate(n_features, capacity, _NEIGHBOUR_SLOTS[rules]))
        swarm = self._swarm
        swarm["capacity"] = capacity
        swarm["extent"] = SLOTS_AT_ONCE
        swarm["stream"] = rules == "stream"
        swarm["learns_scale"] = rules == "stream" and ranges is None
        swarm["lifetime"] = swarm["next_shrink"] = lifetime
        swarm["spread_factor"] = spread_factor
        swarm["max_force"] = np.inf
        swarm["nursery"] = -1
        swarm["fading"] = 0.5 ** (lifetime / half_life) if half_life else 1
        channels = self._state.channels
        channels.origin[:] = bounds[:, 0]
        channels.gain[:] = 1 / np.ptp(bounds, axis=1) / np.sqrt(n_features)
        channels.least_change[:] = channels.leap[:] = np.inf
        channels.changed_at[:] = -np.inf
        self._state.position[0] = NOWHERE
        self._state.lightness[:] = 1
        self._state.cost[:] = np.inf

    def learn_one(self, x: ArrayLike) -> None:
        """Learn one sample of `n_features` values."""
        if type(x) is not np.ndarray or x.dtype not in _FLOATS:
            x = np.array(x, np.float64)
        if x.shape != self._shape:
            raise ValueError(f"a sample has {self._shape[0]} values, but this one has shape {x.shape}")
        with self._lock:
            self._sample[...] = x  # a copy is quicker than finding its address
            self._learn_sample()

    @cached_property
    def _learn_sample(self) -> Callable[[], int]:
        return learn_rows.bound(self._address, self._sample_address, 1, False, 0)

    def learn_many(self, X: ArrayLike) -> None:
        """Learn the rows of X in order. C-contiguous float32 or float64 is not copied."""
        rows = np.asarray(X)
        if rows.shape[1:] != self._shape and rows.shape != (0,):
            raise ValueError(f"X must have shape (rows, {self._shape[0]}), but has {rows.shape}")
        self._learn(rows.reshape(-1, *self._shape), elapsed=None)

    @property
    def prototypes(self) -> np.ndarray:
        """Return one row for each prototype, in the input's units."""
        return self._state.mean[self._alive]

    @property
    def weights(self) -> np.ndarray:
        """Return how many samples each prototype stands for."""
        return self._state.particles["weight"][self._alive]

    @property
    def edges(self) -> np.ndarray:
        """Return each pair of neighbours once, as two row numbers of `prototypes`."""
        to = self._state.links["to"]
        p, k = np.nonzero(np.arange(to.shape[1]) < self._state.particles["degree"][:, None])
        pairs = np.c_[p, to[p, k]]
        return (np.cumsum(self._alive) - 1)[pairs[pairs[:, 0] < pairs[:, 1]]]

    @property
    def samples(self) -> int:
        """Return how many samples were learned."""
        return int(self._swarm["samples"])

    @property
    def rejected(self) -> int:
        """Return how many samples were skipped as not finite."""
        return int(self._swarm["rejected"])

    @property
    def _alive(self) -> np.ndarray:
        return self._state.particles["weight"] > 0

    def __getstate__(self) -> dict[str, np.ndarray]:
        with self._lock:
            return stored.store(self._state)

    def __setstate__(self, arrays: Mapping[str, Any]) -> None:
        self._take_block(*stored.restore(arrays))

    def _take_block(self, block: np.ndarray, state: State) -> None:
        self._block, self._state = block, state
        self._shape = state.sample.shape
        self._swarm = state.swarm[0]
        self._sample = state.sample
        self._address = address_of(block, np.int64, block.shape, is_written=True)
        self._sample_address = address_of(state.sample, np.float64, self._shape)
        self.__dict__.pop("_learn_sample", None)  # it is bound to a block
        self._lock = threading.Lock()  # two threads in the kernel at once could write outside the block

    def _learn(self, rows: np.ndarray, elapsed: np.ndarray | None) -> None:
        rows = np.require(rows, rows.dtype if rows.dtype in _FLOATS else float, ("C", "A"))
        count, is_single = len(rows), rows.dtype == np.float32
        rows_address = address_of(rows, np.float32 if is_single else np.float64, (count, *self._shape))
        elapsed_address = 0 if elapsed is None else address_of(elapsed, np.float64, (count,))
        with self._lock:
            learn_rows.run(self._address, rows_address, count, is_single, elapsed_address)


def learn_timed(swarm: DSOS, samples: np.ndarray, elapsed: np.ndarray) -> None:
    """Learn samples and their durations. `elapsed` gives, for each sample, the seconds that the one before lasted."""
    swarm._learn(samples, np.require(elapsed, float, ("C", "A")))


def fade_like(swarm: DSOS, other: DSOS) -> None:
    """Give a restored swarm the half-life of one that was made with today's settings."""
    swarm._swarm["fading"] = other._swarm["fading"]
