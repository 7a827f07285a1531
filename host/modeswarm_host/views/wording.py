"""Says in words what sets each mode apart: "high amps, low flow"."""

from collections.abc import Sequence

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_host.fleet.shapes import Shape

_WORDS = ("low", "medium", "high")
_FEWEST, _MOST = 2, 3


def describe(channels: Sequence[Channel], shapes: Sequence[Shape]) -> list[str]:
    if len(shapes) < 2:
        return ["the only mode"] * len(shapes)
    centres, spreads = np.array([s.centre for s in shapes]), np.array([s.spread for s in shapes])
    reach = np.ptp(centres, axis=0) + 1e-300
    place = (centres - centres.min(axis=0)) / reach
    word = np.minimum(3 * place, 2).astype(int)
    descriptions = []
    for own in range(len(shapes)):
        gaps = np.abs(centres - centres[own]) / (spreads + spreads[own] + 0.01 * reach)
        parts = (gaps > 1) & (word != word[own])
        alike = np.arange(len(shapes)) != own
        chosen: list[int] = []
        while len(chosen) < _FEWEST or (alike.any() and len(chosen) < _MOST):
            # First the channel that parts the most modes not yet parted; then an extreme, then a clear one.
            merit = parts[alike].sum(axis=0) + np.abs(place[own] - 0.5) + 0.4 * np.tanh(gaps.mean(axis=0) / 5)
            merit = np.where(parts.any(axis=0), merit, 0)
            merit[chosen] = 0
            if not merit.any():
                break
            chosen.append(int(merit.argmax()))
            alike &= ~parts[:, chosen[-1]]
        phrases = [f"{_WORDS[word[own, c]]} {channels[c].name}" for c in chosen]
        descriptions.append(", ".join(phrases) or "set apart by no single channel")
    return descriptions
