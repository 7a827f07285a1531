"""Where a mode lies, in physical units."""

from dataclasses import dataclass

import numpy as np

from modeswarm_edge.judging.recognise import unfamiliarity
from modeswarm_edge.protocol.model import Pieces

_THIN_PIECE = 0.05  # of the weight of a mode's average piece


@dataclass(frozen=True)
class Outline:
    """A mode's extent as a few axis-aligned Gaussians, its pieces."""

    centres: np.ndarray
    spreads: np.ndarray
    shares: np.ndarray

    def only(self, chosen: np.ndarray) -> "Outline | None":
        return Outline(self.centres[chosen], self.spreads[chosen], self.shares[chosen]) if chosen.any() else None

    def on(self, places: list[int]) -> "Outline":
        return Outline(self.centres[:, places], self.spreads[:, places], self.shares)

    def core(self) -> "Outline":
        """Return the outline without the thin pieces that ramps and stray readings leave."""
        return self.only(self.shares >= _THIN_PIECE * self.shares.mean()) or self

    def around(self, other: "Outline") -> "Outline | None":
        """Return the pieces in which some of the other lies."""
        pieces = zip(self.centres[:, None], self.spreads[:, None], strict=True)
        return self.only(np.array([unfamiliarity(other.centres, *piece).min() <= 1 for piece in pieces]))

    def covers(self, other: "Outline") -> float:
        """Return the share of the other that lies within this one, with a soft edge."""
        core = self.core()
        return float(other.shares @ np.exp(-(unfamiliarity(other.centres, core.centres, core.spreads) ** 4)))

    def holds(self, other: "Outline") -> float:
        """Return the share of the other that lies within this one, with a hard edge."""
        return float(other.shares @ (unfamiliarity(other.centres, self.centres, self.spreads) <= 1))


def join(outlines: list[Outline | None]) -> Outline | None:
    parts = [outline for outline in outlines if outline]
    if not parts:
        return None
    centres = np.vstack([part.centres for part in parts])
    spreads = np.vstack([part.spreads for part in parts])
    shares = np.concatenate([part.shares for part in parts])
    _, distinct = np.unique(centres, axis=0, return_index=True)
    return Outline(centres[distinct], spreads[distinct], shares[distinct])


def nearest_outline(points: np.ndarray, outlines: list[Outline]) -> np.ndarray:
    """Return, for each point, the place of the nearest outline in the list."""
    return np.argmin([unfamiliarity(points, outline.centres, outline.spreads) for outline in outlines], axis=0)


@dataclass(frozen=True)
class Shape:
    centre: np.ndarray
    spread: np.ndarray
    share: float
    outline: Outline

    def on(self, places: list[int]) -> "Shape":
        return Shape(self.centre[places], self.spread[places], self.share, self.outline.on(places))


def pieces_of(outlines: dict[int, Outline], width: int) -> Pieces:
    none = np.empty((0, width))
    return Pieces(
        centres=np.vstack([none, *(outline.centres for outline in outlines.values())]),
        spreads=np.vstack([none, *(outline.spreads for outline in outlines.values())]),
        mode=np.repeat(np.array(list(outlines), int), [len(outline.shares) for outline in outlines.values()]),
    )
