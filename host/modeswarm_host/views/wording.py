"""Says what tells each mode from the others, as a rule in physical units: "fan under 5 %, flow 17 to 35 m³/h"."""

from collections import Counter
from collections.abc import Container, Sequence
from itertools import count

import numpy as np

from modeswarm_edge.protocol.channels import Channel
from modeswarm_edge.protocol.units import energy_unit, kilowatts_in, shown_unit
from modeswarm_host.fleet.shapes import Shape

_MOST_CONDITIONS = 3
_APART = 1.5  # of two modes' spreads together, for one limit to part them


def subject_of(channel: Channel) -> str:
    """Return the channel's name for a sentence. One that is named after its unit gives "the power", or the like."""
    if channel.name.casefold() != shown_unit(channel).casefold():
        return channel.name
    return "the energy" if energy_unit(channel) else "the power" if kilowatts_in(channel) else "the reading"


def describe(channels: Sequence[Channel], shapes: Sequence[Shape], unused: Container[str] = ()) -> list[str]:
    """Return a different description for each mode. None of them names an `unused` channel."""
    if len(shapes) < 2:
        return ["the only mode"] * len(shapes)
    places = [place for place, each in enumerate(channels) if each.name not in unused] or list(range(len(channels)))
    channels, centres = [channels[place] for place in places], np.array([shape.centre[places] for shape in shapes])
    spreads = np.array([shape.spread[places] for shape in shapes]) + 0.01 * np.ptp(centres, axis=0) + 1e-300
    descriptions = [", ".join(_conditions(channels, centres, spreads, own)) for own in range(len(shapes))]
    uses = Counter(descriptions)
    return [
        f"{text} (no. {descriptions[:n].count(text) + 1})" if uses[text] > 1 else text
        for n, text in enumerate(descriptions)
    ]


def _conditions(channels: Sequence[Channel], centres: np.ndarray, spreads: np.ndarray, own: int) -> list[str]:
    gaps = np.abs(centres - centres[own]) / (spreads + spreads[own])  # (modes, channels)
    parts = gaps > _APART
    is_alike = np.arange(len(centres)) != own  # not yet parted from this mode
    conditions: dict[int, str] = {}
    while parts[is_alike].any() and len(conditions) < _MOST_CONDITIONS:
        # The channel that parts the most; and among equals, the one that parts them most clearly.
        clarity = np.where(parts[is_alike], gaps[is_alike], np.inf).min(axis=0)
        c = int(np.argmax(parts[is_alike].sum(axis=0) * (1 + 0.1 / len(centres) * np.tanh(clarity / 20))))
        conditions[c] = _limits(channels[c], centres[:, c], spreads[:, c], own, is_alike & parts[:, c])
        is_alike &= ~parts[:, c]
    if is_alike.any():  # no limit parts these, so say where this one lies
        merit = gaps[is_alike].min(axis=0)
        merit[list(conditions)] = -1
        c = int(merit.argmax())
        margin = 0.2 * max(np.abs(centres[is_alike, c] - centres[own, c]).min(), 0.1 * spreads[own, c])
        value = _roundest(centres[own, c] - margin, centres[own, c] + margin)
        conditions[c] = f"{channels[c].name} around {value} {channels[c].unit}".rstrip()
    return list(conditions.values())


def _limits(channel: Channel, centres: np.ndarray, spreads: np.ndarray, own: int, others: np.ndarray) -> str:
    def limit(side: int) -> str | None:
        """Return the limit between this mode and the nearest of the others on that side."""
        beyond = np.flatnonzero(others & (side * (centres - centres[own]) > 0))
        if not len(beyond):
            return None
        reaches = (centres[beyond] - centres[own]) * spreads[own] / (spreads[own] + spreads[beyond])
        nearest = np.abs(reaches).argmin()
        middle = centres[own] + reaches[nearest]
        margin = 0.3 * min(abs(reaches[nearest]), abs(centres[beyond[nearest]] - middle))
        return _roundest(middle - margin, middle + margin)

    low, high = limit(-1), limit(1)
    words = f"{low} to {high}" if low and high else f"over {low}" if low else f"under {high}"
    return f"{channel.name} {words} {channel.unit}".rstrip()


def _roundest(low: float, high: float) -> str:
    """Return the number of the fewest digits between these two."""
    coarsest = int(np.ceil(np.log10(max(abs(low), abs(high), 1e-30))))
    for digits in count():
        step = 10.0 ** (coarsest - digits)
        value = round((low + high) / 2 / step) * step
        if low <= value <= high or digits > 14:
            break
    return f"{value + 0:.14g}"
