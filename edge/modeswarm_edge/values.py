"""The plain values that pass between gateway and host."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Channel(NamedTuple):
    name: str
    unit: str = ""

    @property
    def key(self) -> str:
        """Letter case does not make another channel."""
        return self.name.casefold()


def order_of(wanted: Sequence[Channel], given: Sequence[Channel]) -> list[int] | None:
    """Where each wanted channel stands among the given ones; None if they are not the same channels."""
    at = {channel.key: c for c, channel in enumerate(given)}
    if set(at) != {channel.key for channel in wanted}:
        return None
    clash = any(c.unit and given[at[c.key]].unit not in ("", c.unit) for c in wanted)
    return None if clash else [at[channel.key] for channel in wanted]


class Summary(NamedTuple):
    """What the host needs of a swarm, in the input's units."""

    prototypes: np.ndarray  # (n, channels)
    spreads: np.ndarray  # (n, channels), standard deviations
    weights: np.ndarray  # (n,), in samples
    leaps: np.ndarray  # (n,), the share of each weight that arrived by a leap
    jitters: np.ndarray  # (channels,), the typical change between two samples
    steps: np.ndarray  # (channels,), differences this small mean nothing, as in a converter's flicker
    current: int  # the prototype that holds the latest sample

    def reordered(self, order: list[int]) -> "Summary":
        prototypes, spreads, weights, leaps, jitters, steps, current = self
        return Summary(prototypes[:, order], spreads[:, order], weights, leaps, jitters[order], steps[order], current)


class Pieces(NamedTuple):
    """Modes as a few axis-aligned Gaussians each."""

    centres: np.ndarray  # (n, channels)
    spreads: np.ndarray
    mode: np.ndarray  # (n,), ids


@dataclass(frozen=True)
class FleetModel:
    channels: tuple[Channel, ...]
    gains: np.ndarray  # put the channels on a common scale; 0 for a constant one
    names: dict[int, str]
    modes: Pieces  # as counted now
    baseline: Pieces  # the accepted modes, as they were when accepted
