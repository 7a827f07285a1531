"""Where a mode lies, in physical units."""

from dataclasses import dataclass

import numpy as np

from modeswarm_edge.judging.recognise import unfamiliarity

_THIN_PIECE = 0.05  # of the weight of a mode's average piece


@dataclass(frozen=True)
class Outline:
    """A mode's extent as a few axis-aligned Gaussians, its pieces."""

    centres: np.ndarray
    spreads: np.ndarray
    shares: np.ndarray

    def core(self) -> "Outline":
        """Without the thin pieces that ramps and stray readings leave."""
        kept = self.shares >= _THIN_PIECE * self.shares.mean()
        return Outline(self.centres[kept], self.spreads[kept], self.shares[kept])

    def covers(self, other: "Outline") -> float:
        """The share of the other that lies within this one, with a soft edge."""
        core = self.core()
        return float(other.shares @ np.exp(-(unfamiliarity(other.centres, core.centres, core.spreads) ** 4)))


@dataclass(frozen=True)
class Shape:
    centre: np.ndarray
    spread: np.ndarray
    share: float
    outline: Outline
